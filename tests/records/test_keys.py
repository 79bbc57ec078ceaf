"""The two ways of reading keys agree."""

import json
import random

from ruleweir.language.expressions import Expression
from ruleweir.model import envelope
from ruleweir.records.keys import key_reader, key_text, plain_keys
from ruleweir.records.messages import RecordReader

VALUES = ["a", "é\n", "1", 1, -5, 2**63, 10**30, 1.0, True, None, "", [1], {"b": 1}, {"b": "x"}]


def test_the_quick_way_gives_the_same_keys_or_none():
    chance, reader, wrapping, quick = random.Random(1), RecordReader(), envelope.pack(), 0
    for _ in range(2000):
        paths = chance.sample(["body.a", "body.a.b", "body.c"], chance.choice([1, 2]))
        key = list(map(Expression, paths))
        body = json.dumps({name: chance.choice(VALUES) for name in "ac"}).encode()
        if texts := plain_keys(reader, key, [wrapping], [body]):
            ((_, parts),) = key_reader(reader, key, [wrapping])(body, wrapping)
            assert (texts, None in parts or "" in parts) == ([key_text(parts)], False)
            quick += 1
    assert quick > 300
