"""The index of hashed keys, against a plain list."""

import random
from collections import defaultdict

import numpy as np
import pytest

from ruleweir.core import key_index
from ruleweir.core.key_index import KeyIndex, Keys, repeated


@pytest.fixture(autouse=True)
def small_levels(monkeypatch):
    monkeypatch.setattr(key_index, "_LEVEL_SIZES", (8, 40))


def keys_of(names, times):
    return Keys.hashed([b"%d" % name for name in names], np.array(times))


@pytest.mark.parametrize("seed", range(5))
def test_repeats_are_those_of_a_plain_dictionary(seed):
    chance, index, seen, now = random.Random(seed), KeyIndex(), defaultdict(list), 1000
    for _ in range(200):
        names = [chance.randrange(300) for _ in range(chance.randrange(30))]
        times = [now := now + chance.randrange(9) for _ in names]
        expected = []
        for name, time in zip(names, times, strict=True):
            expected.append(any(time - before < 100 for before in seen[name]))
            seen[name] += [time] * (not expected[-1])
        keys = keys_of(names, times)
        repeats = repeated(keys, 100, [index])
        assert repeats.tolist() == expected
        index.horizon = now - 100
        index.add(Keys.decoded(keys.only(~repeats).encoded()))
    assert len(index) < 200


def test_keys_that_share_64_bits_of_their_hashes_are_told_apart():
    index, keys = KeyIndex(), keys_of([1, 2, 3], [5, 5, 5])
    keys.high[:] = 7
    index.add(keys.only(np.array([0, 1, 0])))
    assert index.count(keys, 10).tolist() == [2, 1, 0]
    assert not repeated(keys, 10, []).any()


def test_past_its_limit_it_forgets_the_oldest(monkeypatch):
    monkeypatch.setattr(key_index, "_RANGES", 1)
    index = KeyIndex(most=50)
    index.add(keys := keys_of(range(80), range(80)))
    assert (index.count(keys, 1000).tolist(), index.forgotten_early) == ([0] * 30 + [1] * 50, 30)
