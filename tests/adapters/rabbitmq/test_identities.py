"""The identities of a group, whose quick ways must agree with a look at each message."""

import random

from ruleweir.model import envelope


def test_a_message_has_the_same_identity_in_any_group():
    draw = random.Random(1)
    kinds = [
        envelope.pack(routing_key=key, properties=labels | named)
        for key in ("", "orders")
        for labels in ({}, {"content_type": "application/json"})
        for named in ({}, {"message_id": "a"}, {"message_id": "bc"})
    ]
    for _ in range(300):
        group = draw.choices(draw.sample(kinds, draw.randint(1, 2)), k=4)
        alone = [envelope.identities([one], [b"{}"])[0] for one in group]
        assert envelope.identities(group, [b"{}"] * 4) == alone
    assert sum(envelope.identities([one], [b"{}"]) != [0] for one in kinds) == 8
