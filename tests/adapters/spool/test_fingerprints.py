"""Which redeliveries of messages without a `message_id` are dropped."""

import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.adapters.spool.spool import DiskSpool
from ruleweir.errors import Unavailable
from ruleweir.model import Group, envelope
from tests.model.test_headers import field, sized, with_table


class Feed:
    """Each letter of a text is one message's body."""

    def __init__(self, directory):
        self.directory, self.spool = directory, DiskSpool(directory, 0)

    def send(self, text, *, again=False, **properties):
        wrapping = envelope.pack(1, properties=properties, redelivered=again)
        return self.spool.append(Group([wrapping] * len(text), [c.encode() for c in text]), 1)

    def confirm(self):
        self.spool.confirm(self.spool.totals.spooled)

    def reconnect(self):
        self.spool.begin_subscription()

    def restart(self):
        self.spool.close()
        self.spool = DiskSpool(self.directory, 0)

    def restart_in_a_new_segment(self):
        self.spool.release(self.spool.totals.spooled, [], idle=True)
        self.restart()

    def kept(self, first):
        chunks = self.spool.read(first, self.spool.totals.spooled)
        return b"".join(body for chunk in chunks for body in chunk.bodies).decode()


@pytest.fixture(params=["reconnect", "restart", "restart_in_a_new_segment"])
def feed(request, tmp_path):
    made = Feed(tmp_path)
    made.cut = getattr(made, request.param)
    yield made
    made.spool.close()


def test_a_copy_is_dropped_however_often_it_comes(feed):
    feed.send("abc")
    feed.cut()
    assert feed.send("bcd", again=True) == 0
    assert feed.kept(3) == "d"
    feed.cut()
    assert feed.send("cde", again=True) == 0
    assert (feed.kept(4), feed.spool.totals.duplicates) == ("e", 4)


def test_a_first_delivery_and_other_properties_are_never_copies(feed):
    feed.send("ab", headers={"n": 1})
    feed.cut()
    feed.send("a", again=True, headers={"n": 2})
    feed.send("a", again=True, headers={"n": 1}, app_id="other")
    feed.send("b", headers={"n": 1})
    assert feed.kept(2) == "aab"


def test_a_message_whose_acknowledgement_arrived_has_no_copy(feed):
    feed.send("a")
    feed.confirm()
    feed.send("b")
    feed.cut()
    feed.send("x")
    feed.confirm()
    assert feed.send("ba", again=True) == 0
    assert feed.kept(3) == "a"


def test_a_feed_that_repeats_itself_keeps_every_copy(feed):
    feed.send("aa")
    feed.confirm()
    feed.send("bc")
    feed.cut()
    assert feed.send("bcd", again=True) == 2
    assert feed.kept(4) == "bcd"


@pytest.mark.parametrize(("groups", "kept"), [(["aa"], "aa"), (["a", "a", "b"], "ab")])
def test_two_equal_redeliveries_show_that_a_feed_repeats_itself(feed, groups, kept):
    feed.send("ab")
    feed.cut()
    assert sum(feed.send(text, again=True) for text in groups) == 2
    assert feed.kept(2) == kept


def test_a_failed_write_changes_no_verdict_and_is_tried_at_its_size(feed, monkeypatch):
    feed.send("a")
    feed.cut()
    write = os.pwrite

    def nearly_full(descriptor, data, offset):
        if len(data) > 200:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data, offset)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", nearly_full)
        for attempt in (lambda: feed.send("abcdef", again=True), feed.spool.check_writable):
            with pytest.raises(Unavailable, match="No space"):
                attempt()
    feed.spool.check_writable()
    assert feed.send("abcdef", again=True) == 0
    feed.restart()
    assert feed.kept(1) == "bcdef"


def test_a_queues_own_changes_to_the_headers_leave_the_fingerprint():
    a, b = field(b"a", b"t\x01"), field(b"z", b"S" + sized(b"text"))
    count = field(b"x-delivery-count", b"l" + bytes(8))
    wrappings = [with_table(b + a), with_table(a + count + b), with_table(count), envelope.pack()]
    prints = envelope.fingerprints(wrappings, [b""] * 4)
    assert prints[0] == prints[1] != prints[2] == prints[3]


words = st.text("ab", min_size=1, max_size=2)
messages = st.tuples(
    words,
    words,
    st.fixed_dictionaries(
        {},
        optional=dict.fromkeys(["content_type", "content_encoding", "reply_to", "app_id"], words)
        | {"headers": st.dictionaries(words, words | st.integers(0, 2), min_size=1, max_size=2)},
    ),
)


@given(st.lists(messages, min_size=1, max_size=20))
def test_fingerprints_are_equal_only_for_equal_messages_in_any_company(sent):
    bodies = [body.encode() for body, _, _ in sent]
    wrappings = [
        envelope.pack(len(body), routing_key=key, properties=properties, tag=tag)
        for tag, (body, key, properties) in enumerate(sent)
    ]
    prints = envelope.fingerprints(wrappings, bodies)
    alone = [envelope.fingerprints([w], [b])[0] for w, b in zip(wrappings, bodies, strict=True)]
    assert prints == alone
    assert list(map(prints.index, prints)) == list(map(sent.index, sent))
