"""What an MQTT broker will never take must not pass for an outage."""

from contextlib import ExitStack

import pytest

from ruleweir.action import NeedsAttention
from ruleweir.testing import run_action
from tests.support.sinks import Mosquitto
from tests.support.waiting import until


@pytest.fixture
def broker():
    with ExitStack() as stack:

        def start(*settings):
            stack.callback((server := Mosquitto(*settings)).remove)
            return server

        yield start


def publish(server, bodies, **parameters):
    usual = {"url": f"mqtt://localhost:{server.port}", "topic": "open/a"}
    return run_action("MqttAction", usual | parameters, bodies)


@pytest.mark.parametrize(
    ("setting", "parameters", "text"),
    [
        ("", {"topic": "closed"}, "refused: Not authorized"),
        ("", {"topic": "closed", "qos": 2}, "refused: Not authorized"),
        ("", {"topic": "open" + "/a" * 300}, "refused: "),
        ("retain_available false", {"retain": True}, 'retains no messages. Remove "retain"'),
        ("max_qos 1", {"qos": 2}, 'does not take QoS 2. Change "qos"'),
    ],
)
def test_a_refusal_of_the_rules_own_making_is_a_fault(broker, setting, parameters, text):
    with pytest.raises(NeedsAttention, match=text):
        publish(broker(setting), [b"x"], **parameters)


@pytest.mark.parametrize("qos", [1, 2])
@pytest.mark.parametrize(
    ("setting", "largest"), [("max_packet_size 1000", 986), ("message_size_limit 1000", 1000)]
)
def test_a_message_that_is_too_large_is_a_dead_letter(broker, setting, largest, qos):
    server, small = broker(setting), [b"%d" % n for n in range(200)]
    bodies = [*small[:100], bytes(largest + 1), bytes(largest), bytes(5000), *small[100:]]
    assert publish(server, bodies, qos=qos).rejected == dict.fromkeys(
        (100, 102), f"it is larger than localhost:{server.port} allows"
    )
    until(lambda: {one.payload for one in server.messages} == {*small, bytes(largest)})


@pytest.mark.parametrize("qos", [1, 2])
def test_no_more_are_in_flight_than_the_broker_allows(broker, qos):
    server, bodies = broker("max_inflight_messages 2"), [b"%d" % n for n in range(1100)]
    assert not publish(server, bodies, qos=qos).rejected
    until(lambda: [one.payload for one in server.messages] == bodies)
