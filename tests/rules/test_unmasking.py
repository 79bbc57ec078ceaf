"""A rule that is read with *** and sent back keeps each secret with its action and address."""

import random
from copy import deepcopy

import pytest

from ruleweir.errors import InvalidRule
from ruleweir.language.secrets import mask_definition
from ruleweir.model import StoredRule
from ruleweir.rules.from_api import load_from_api


def hook(url, key, **more):
    return {"type": "HttpAction", "parameter": {"url": url, "headers": {"X-Api-Key": key}} | more}


def in_list_form(action):
    pairs = [{"name": name, "value": value} for name, value in action["parameter"].items()]
    return action | {"parameter": pairs}


def sent_back(stored, sent, form=lambda action: action):
    """The actions that are stored after `sent` has been applied with its secrets masked."""
    rule = {"RuleName": "r", "schedule": {"trigger": "every", "every": "1h"}}
    old = StoredRule("r", "r", rule | {"actions": list(map(form, stored))}, "", 1, 0)
    document = mask_definition(rule | {"actions": list(map(form, sent))})
    (definition,) = load_from_api(document, lambda key: old, allows_code=True)
    return [{"type": one.type, "parameter": dict(one.parameter)} for one in definition.rule.actions]


A, B = hook("http://localhost:1/a", "key-a"), hook("http://localhost:2/b", "key-b")
TWIN = hook("http://localhost:1/a", "key-t")
NEIGHBOUR = hook("http://localhost:1/n", "key-n")


def changed(action, **parameters):
    return action | {"parameter": action["parameter"] | parameters}


each_form = pytest.mark.parametrize("form", [deepcopy, in_list_form])


@each_form
@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        ([A, B], [changed(B, batchSize=5)]),
        ([A, B], [changed(B, batchSize=5), changed(A, batchSize=6)]),
        ([A, B], [B, B, A]),
        ([A, B], [changed(B, url="http://localhost:2/moved")]),
        ([A, TWIN], [A, TWIN]),
        ([A, TWIN, B], [B, A, TWIN]),
        ([A, NEIGHBOUR], [changed(NEIGHBOUR, batchSize=5)]),
        ([A, changed(TWIN, method="PUT")], [A, changed(TWIN, method="PUT", batchSize=5)]),
    ],
)
def test_each_secret_stays_with_its_own_action(stored, sent, form):
    assert sent_back(stored, sent, form) == sent


@each_form
@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        ([A], [changed(A, url="http://localhost:9/a")]),
        ([A], [changed(A, url="http://localhost:1@elsewhere.invalid/a")]),
        ([A, TWIN], [TWIN]),
        ([A, TWIN], [A, changed(TWIN, batchSize=5)]),
        ([A, NEIGHBOUR], [changed(NEIGHBOUR, url="http://localhost:1/moved")]),
        ([], [A]),
    ],
)
def test_a_secret_in_doubt_or_for_another_server_is_refused(stored, sent, form):
    with pytest.raises(InvalidRule, match=r"actions\[\d\].*Write the secret"):
        sent_back(stored, sent, form)


def test_no_edit_gives_a_key_to_another_action():
    draw, accepted = random.Random(4), 0
    for _ in range(300):
        urls = [f"http://localhost:{draw.randint(1, 3)}/{draw.choice('ab')}" for _ in range(4)]
        stored = [hook(url, f"key-{at}", body=f"b{at}") for at, url in enumerate(urls)]
        kept = draw.sample(stored, draw.randint(1, 4))
        sent = [changed(one, batchSize=5) if draw.random() < 0.5 else one for one in kept]
        try:
            assert sent_back(stored, sent) == sent
            accepted += 1
        except InvalidRule:
            assert len(set(urls)) < len(urls)
    assert accepted > 100
