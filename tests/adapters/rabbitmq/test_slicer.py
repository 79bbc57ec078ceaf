"""Our frame parser against pamqp's."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pamqp import body, commands, frame, heartbeat

from ruleweir.adapters.rabbitmq.slicer import BadFrame, Slicer
from ruleweir.model import envelope

words = st.text(min_size=1, max_size=12)
properties = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(["content_type", "content_encoding", "correlation_id", "reply_to"], words),
        **dict.fromkeys(["expiration", "message_id", "app_id"], words),
        "headers": st.dictionaries(words, words | st.integers(-5, 5), min_size=1, max_size=3),
        "delivery_mode": st.sampled_from([1, 2]),
        "priority": st.integers(0, 9),
        "timestamp": st.just(datetime(2027, 1, 1, tzinfo=UTC)),
    },
)
OTHERS = [
    frame.marshal(heartbeat.Heartbeat(), 0),
    frame.marshal(commands.Basic.Cancel("r"), 1),
    frame.marshal(commands.Connection.Unblocked(), 0),
]
messages = st.tuples(
    st.binary(max_size=60),
    properties,
    words,
    st.booleans(),
    st.integers(1, 80),
    st.sampled_from([b"", *OTHERS]),
)


@given(st.lists(messages, max_size=8), st.lists(st.integers(1, 300), min_size=1))
def test_any_split_of_the_stream_gives_the_same_messages_and_other_frames(sent, steps):
    stream, others = b"", b""
    for tag, (data, props, key, again, frame_size, other) in enumerate(sent, 1):
        stream += envelope.pack(
            len(data), exchange="x", routing_key=key, properties=props, tag=tag, redelivered=again
        )
        stream, others = stream + other, others + other
        for start in range(0, len(data), frame_size):
            stream += frame.marshal(body.ContentBody(data[start : start + frame_size]), 1)
    slicer, passed, at = Slicer(), b"", 0
    while at < len(stream):
        steps.append(step := steps.pop(0))
        passed += b"".join(slicer.feed(stream[at : at + step]))
        at += step
    envelopes, bodies = slicer.take()
    assert passed == others
    assert bodies == [message[0] for message in sent]
    stamps = [{"timestamp": 1798761600} if "timestamp" in message[1] else {} for message in sent]
    assert list(map(envelope.properties, envelopes)) == [
        m[1] | s for m, s in zip(sent, stamps, strict=True)
    ]
    assert [envelope.routing_key(one) for one in envelopes] == [message[2] for message in sent]
    assert [envelope.delivery_tag(one) for one in envelopes] == list(range(1, len(sent) + 1))
    assert envelope.redelivered(envelopes) == [at for at, message in enumerate(sent) if message[3]]


@given(properties, st.binary(max_size=20))
def test_an_identity_depends_on_the_id_and_the_body_alone(props, data):
    def identity(props, data):
        return envelope.identities([envelope.pack(properties=props)], [data])[0]

    if "message_id" not in props:
        assert identity(props, data) == 0
        return
    assert identity(props, data) == identity({"message_id": props["message_id"]}, data) != 0
    assert identity(props, data) != identity(props, data + b"!")
    assert identity(props, data) != identity(
        props | {"message_id": props["message_id"] + "!"}, data
    )


@pytest.mark.parametrize(
    "stream", [b"HTTP/1.1 400 Bad Request\r\n", OTHERS[0][:-1] + b"\0", envelope.pack(5) * 2]
)
def test_a_stream_that_is_not_amqp_is_refused(stream):
    with pytest.raises(BadFrame):
        Slicer().feed(stream)
