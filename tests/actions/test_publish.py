"""`PublishAction`: what it hands to the broker."""

import struct

from pamqp.header import ContentHeader

from ruleweir.testing import Bodies, make_context, run_action


def test_publish_forwards_properties_but_not_those_that_steer_the_broker():
    properties = {
        "headers": {"CC": ["elsewhere"], "h": [1, {"x": 1.5}], "t": True},
        "user_id": "u",
        "priority": 3,
    }
    context = make_context()
    run_action(
        "PublishAction",
        {"exchange": "x"},
        Bodies([b"a"], routing_key="k", properties=properties),
        broker=context.broker,
        idempotency_key="key",
    )
    ((exchange, (key, body, raw)),) = context.broker.published
    header = ContentHeader()
    header.unmarshal(struct.pack(">HHQ", 60, 0, 1) + raw)
    sent = {name: value for name, value in header.properties if value}
    assert (exchange, key, body) == ("x", "k", b"a")
    assert sent == {
        "headers": {"h": [1, {"x": 1.5}], "t": True, "x-ruleweir-hops": 1},
        "priority": 3,
        "delivery_mode": 2,
        "message_id": "key-0",
    }
