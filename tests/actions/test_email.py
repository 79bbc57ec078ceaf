"""`EmailAction`: logging in, refusals of a mail or of some recipients, and the rate limit."""

import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import Bodies, MemoryState, make_context, run_action
from tests.support.actions import built
from tests.support.rules import rule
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


@pytest.mark.parametrize(
    ("reply", "kind"), [("451 Later", Unavailable), ("550 Never", NeedsAttention)]
)
def test_mail_goes_by_smtps_own_word(smtp, reply, kind):
    smtp.reply = reply
    with pytest.raises(kind, match=reply[4:]):
        run_action(
            "EmailAction",
            {"url": f"smtp://localhost:{smtp.port}", "from": "a@localhost", "to": "b@localhost"},
        )


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_mail_logs_in_over_starttls(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    smtp = Smtp(
        tls_context=tls,
        auth_required=True,
        authenticator=lambda *a: AuthResult(success=a[-1].password == b"p@ss"),
    )
    try:
        parameters = {
            "url": f"smtp://me:p%40ss@localhost:{smtp.port}",
            "from": "A <a@localhost>",
            "to": "b@localhost, c@localhost",
        }
        run_action(
            "EmailAction", parameters | {"starttls": True, "caFile": str(tmp_path / "ca.pem")}
        )
    finally:
        smtp.stop()
    assert smtp.mails[0].recipients == ["b@localhost", "c@localhost"]


def test_mail_that_is_held_back_is_summed_up_even_after_a_restart(engine, rabbit, name, smtp):
    parameter = {"url": f"smtp://localhost:{smtp.port}", "from": "a@localhost", "to": "b@localhost"}
    engine.put(
        rule(
            name,
            {
                "type": "EmailAction",
                "parameter": parameter | {"subject": "{body}", "limit": 2, "per": "8s"},
            },
        )
    )
    engine.start()
    rabbit.publish("tests", name, [b'"a"', b'"b"', b'"c"', b'"c"', b'"d"'])
    engine.until_books(name, done=5)
    engine.kill()
    engine.start().until(lambda: len(smtp.mails) == 3)
    assert [mail["Subject"] for mail in smtp.mails] == [
        "a",
        "b",
        f"{name}: 3 more held back by the rate limit",
    ]
    assert smtp.mails[2].get_content().split() == ["2", "x", "c", "1", "x", "d"]
