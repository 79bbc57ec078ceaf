"""The keys of some messages' records, and what dropping some of those records leaves."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruleweir.core.key_index import Flags, Keys, Numbers
from ruleweir.errors import BadMessage
from ruleweir.model import Chunk
from ruleweir.model.claims import Drops
from ruleweir.records.keys import key_reader, key_text, plain_keys
from ruleweir.rules.rule import Rule


class RecordKeys(NamedTuple):
    """A key for each record that passes the rule's `when` and has one."""

    keys: Keys
    numbers: Numbers
    """For each key, the number of its message."""
    several: dict[int, list[int]]
    """For each message with several records, the positions of those with keys, in their order."""
    with_keyless: set[int]
    """The messages that have a record with no key, and so are never dropped whole."""
    unreadable: dict[int, str]

    @classmethod
    def read(cls, rule: Rule, chunk: Chunk) -> "RecordKeys":
        assert rule.dedupe
        reader, key = rule.reader().passing(rule.when), rule.dedupe.key
        numbers, times = np.array(chunk.numbers, np.int64), np.array(chunk.arrived_ms, np.int64)
        if texts := plain_keys(reader, key, chunk.envelopes, chunk.bodies):
            return cls(Keys.hashed(texts, times), numbers, {}, set(), {})
        read, texts, origins = key_reader(reader, key, chunk.envelopes), [], []
        several, with_keyless, unreadable = {}, set(), {}
        for at, number in enumerate(chunk.numbers):
            try:
                records = read(chunk.bodies[at], chunk.envelopes[at])
                keyed = {
                    n: key_text(one) for n, one in records if None not in one and "" not in one
                }
            except BadMessage as error:
                unreadable[number] = f'"dedupe" needs the body, and {error}'
                continue
            texts += keyed.values()
            origins += [at] * len(keyed)
            if len(records) > 1:
                several[number] = list(keyed)
            if len(keyed) < len(records):
                with_keyless.add(number)
        keys = Keys.hashed(texts, times[origins])
        return cls(keys, numbers[origins], several, with_keyless, unreadable)

    @classmethod
    def joined(cls, parts: Sequence["RecordKeys"]) -> "RecordKeys":
        return cls(
            Keys.joined([part.keys for part in parts]),
            np.concatenate([np.empty(0, np.int64), *(part.numbers for part in parts)]),
            {number: one for part in parts for number, one in part.several.items()},
            {number for part in parts for number in part.with_keyless},
            {number: why for part in parts for number, why in part.unreadable.items()},
        )

    def only(self, which: Flags) -> "RecordKeys":
        """Some of the keys. A message keeps all of its own or none."""
        return self._replace(keys=self.keys.only(which), numbers=self.numbers[which])

    def drops(self, repeats: Flags) -> Drops:
        (found,) = repeats.nonzero()
        numbers = self.numbers[found]
        ranks = found - self.numbers.searchsorted(numbers)
        messages, records = [], defaultdict(list)
        for number, rank in zip(numbers.tolist(), ranks.tolist(), strict=True):
            if positions := self.several.get(number):
                records[number].append(positions[rank])
                if len(records[number]) < len(positions) or number in self.with_keyless:
                    continue
                del records[number]
            messages.append(number)
        return Drops(messages, {number: tuple(some) for number, some in records.items()})
