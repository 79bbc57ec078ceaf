"""How much the connections of a process may read ahead of their spools."""

from unittest.mock import Mock

from pamqp import body, frame

from ruleweir.adapters.rabbitmq.wire import Wire
from ruleweir.model import envelope

MEGABYTE = envelope.pack(2**20) + frame.marshal(body.ContentBody(bytes(2**20)), 1)


def connected():
    wire = Wire()
    wire._socket = Mock(is_closing=lambda: False)
    return wire


def is_reading(wire):
    calls = [name for name, *_ in wire._socket.method_calls]
    return calls[-1:] != ["pause_reading"]


async def test_one_connection_reads_on_while_its_last_group_is_spooled():
    wire = connected()
    wire.data_received(MEGABYTE)
    assert len(wire.take().bodies) == 1
    assert is_reading(wire)
    wire.release()


async def test_in_a_crowd_a_connection_holds_one_group_at_a_time():
    crowd = [connected() for _ in range(50)]
    for wire in crowd:
        wire.data_received(MEGABYTE)
    for wire in crowd[::-1]:
        wire.take()
    assert not any(map(is_reading, crowd[20:]))
    for wire in crowd:
        wire.release()
    assert all(map(is_reading, crowd))
