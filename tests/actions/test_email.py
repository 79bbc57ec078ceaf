"""`EmailAction` when a server takes a mail for only some of its recipients."""

import pytest

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import Bodies, MemoryState, make_context
from tests.support.actions import built
from tests.support.sinks import Smtp


class Choosy(Smtp):
    refusal, farewell = "", "221 Bye"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusal and address == "b@localhost":
            return self.refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_QUIT(self, server, session, envelope):
        return self.farewell


@pytest.fixture
def server():
    smtp = Choosy()
    yield smtp
    smtp.stop()


def send(server, state):
    """With a new action each time, as after a restart."""
    addresses = {"from": "x@localhost", "to": "a@localhost, B <b@localhost>, c@localhost"}
    with built("EmailAction", url=f"smtp://localhost:{server.port}", limit=1, **addresses) as mail:
        return mail.run(make_context(state=state, idempotency_key="run-0"), Bodies([])).text


@pytest.mark.parametrize(
    ("refusal", "error"), [("450 Full", Unavailable), ("550 No", NeedsAttention)]
)
def test_a_retry_goes_only_to_those_who_lack_the_mail(server, refusal, error):
    state, server.refusal = MemoryState(), refusal
    for _ in range(3):
        with pytest.raises(error, match="refused b@localhost"):
            send(server, state)
    server.refusal = ""
    assert send(server, state) == "sent"
    got = [mail.recipients for mail in server.mails]
    assert got == [["a@localhost", "c@localhost"], ["b@localhost"]]
    assert len({(mail["To"], mail["Message-ID"]) for mail in server.mails}) == 1


def test_a_mail_that_was_taken_is_sent_however_the_session_ends(server):
    server.farewell = "421 Shutting down"
    assert send(server, MemoryState()) == "sent"
    assert len(server.mails) == 1
