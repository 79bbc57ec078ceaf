"""`EmailAction`."""

import re
import smtplib
import socket
import ssl
import time
from collections.abc import Hashable, Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, BeforeValidator, Field

from ruleweir.action import (
    Action,
    ActionSettings,
    Batch,
    Context,
    NeedsAttention,
    Result,
    RulePath,
    Unavailable,
    example,
)
from ruleweir.language.fields import Count, PositiveDuration, Templated
from ruleweir.language.json_text import write_json
from ruleweir.language.rule_model import shown
from ruleweir.language.templates import Template, as_text, in_line
from ruleweir.records.encodings import as_utf8
from ruleweir_actions.calls import Call, Caller, run_summary
from ruleweir_actions.servers import Server, server_url

_PORTS = {"smtp": 587, "smtps": 465}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MOST_LISTED = 50
_MOST_PARTLY_SENT = 1000
_LONGEST_SUBJECT = 200
_LONGEST_BODY = 100_000


def _address(text: str) -> str:
    if not text.isprintable() or not re.fullmatch(r"[^@\s{}]+@[^@\s{}]+", parseaddr(text)[1]):
        raise ValueError(f"{shown(text)} is not one address. For example, write ops@example.com.")
    return text.strip()


def _addresses(written: Any) -> Any:
    return re.split(r"[,;]", written) if isinstance(written, str) else written


Address = Annotated[str, AfterValidator(_address)]


class EmailSettings(ActionSettings):
    """Send plain-text mail, up to a limit in each period."""

    model_config = example(
        {
            "url": "smtp://localhost:587",
            "from": "ruleweir@example.com",
            "to": ["oncall@example.com"],
            "subject": "Device {body.device} is too hot",
        }
    )

    url: Annotated[str, server_url(*_PORTS)] = Field(
        description="The mail server, as smtp://user:password@host:587, or with smtps:// for TLS."
    )
    sender: Address = Field(alias="from", description="The sender's address.")
    to: Annotated[tuple[Address, ...], Field(min_length=1), BeforeValidator(_addresses)] = Field(
        description="The recipients' addresses. They cannot have placeholders."
    )
    subject: Templated = Field(
        Template("Ruleweir: {rule}"), description="A template for the subject."
    )
    body: Templated = Field(
        Template(""),
        description="A template for the text. The default is the message, or the run summary.",
    )
    limit: Count = Field(
        10, description="The most mails in each period. One further mail counts those held back."
    )
    per: PositiveDuration = Field(
        600_000, description="The length of the period, which begins with its first mail."
    )
    starttls: bool | None = Field(
        None,
        description="Whether smtp:// must use STARTTLS. By default it must, except on localhost.",
    )
    io_timeout: PositiveDuration = Field(
        30_000, description="The time limit for each answer from the server."
    )
    ca_file: RulePath | None = Field(
        None, description="The certificates to trust, in place of the usual ones."
    )


class _Period(msgspec.Struct):
    """One period of the rate limit. It is stored with these field names."""

    began: float = 0
    sent: int = 0
    held: int = 0
    subjects: dict[str, int] = {}
    served: dict[str, list[str]] = {}
    """For each mail that only some recipients took, by its key, those who did."""


class EmailAction(Action[EmailSettings]):
    Settings = EmailSettings
    splits_by_key = False

    def __init__(self, settings: EmailSettings) -> None:
        super().__init__(settings)
        self._server = Server.of(settings.url, _PORTS)
        self._caller = Caller([settings.subject, settings.body])

    @classmethod
    def target(cls, settings: EmailSettings) -> Hashable:
        return settings.url, settings.starttls, settings.ca_file, settings.sender, settings.to

    def check(self, context: Context) -> str:
        """Offer the addresses to the server, and stop before DATA, so that no mail is sent."""
        sender = parseaddr(self.settings.sender)[1]
        try:
            with self._session() as session:
                session.ehlo_or_helo_if_needed()
                code, said = session.mail(sender)
                if code != 250:
                    raise smtplib.SMTPSenderRefused(code, said, sender)
                answers = {to: session.rcpt(to) for to in self.settings.to}
                if refused := {to: one for to, one in answers.items() if one[0] not in (250, 251)}:
                    raise smtplib.SMTPRecipientsRefused(refused)
        except NeedsAttention as error:
            fix = 'Check the user, the password, "from" and "to".'
            raise NeedsAttention(f"{str(error).rstrip('.')}. {fix}") from None
        return f"{self._server} takes mail from {sender} for {', '.join(self.settings.to)}"

    def run(self, context: Context, batch: Batch) -> Result:
        with self._period(context) as period:
            return self._caller.call(
                context, batch, lambda call: self._send_or_hold(context, period, call)
            )

    def follow_up(self, context: Context) -> float | None:
        with self._period(context) as period:
            self._end_period_if_due(context, period)
            return period.began + self.settings.per / 1000 - time.time() if period.held else None

    @contextmanager
    def _period(self, context: Context) -> Iterator[_Period]:
        """The current period. It is saved before the run is, so a restart loses no held mail."""
        key = f"mail:{context.rule_key}:{','.join(sorted(self.settings.to))}"
        with context.state.lock(key, context.cancelled):
            version, stored = context.state.load(key)
            period = msgspec.convert(stored or {}, _Period)
            try:
                yield period
            finally:
                if period != msgspec.convert(stored or {}, _Period):
                    context.state.save(key, version, period)

    def _send_or_hold(self, context: Context, period: _Period, call: Call) -> str:
        subject = in_line(self.settings.subject.render(call.scope, in_line))[:_LONGEST_SUBJECT]
        self._end_period_if_due(context, period)
        if period.sent >= self.settings.limit and call.key not in period.served:
            period.held += 1
            if subject in period.subjects or len(period.subjects) < _MOST_LISTED:
                period.subjects[subject] = period.subjects.get(subject, 0) + 1
            return "held back by the rate limit"
        self._send(period, call.key, subject, self._text(call))
        period.began, period.sent = period.began if period.sent else time.time(), period.sent + 1
        return "sent"

    def _end_period_if_due(self, context: Context, period: _Period) -> None:
        if 0 <= time.time() - period.began < self.settings.per / 1000:
            return
        if period.held:
            lines = [f"{count:>6} x {subject}" for subject, count in period.subjects.items()]
            if others := period.held - sum(period.subjects.values()):
                lines.append(f"{others:>6} with other subjects")
            subject = f"{in_line(context.rule)}: {period.held} more held back by the rate limit"
            self._send(period, f"held-{period.began}", subject, "\n".join(lines))
        period.sent, period.held, period.subjects = 0, 0, {}

    def _text(self, call: Call) -> str:
        if self.settings.body:
            return self.settings.body.render(call.scope, as_text)
        if call.message:
            return as_utf8(call.message.body, call.message.envelope).decode(errors="replace")
        return msgspec.json.format(write_json(run_summary(call.scope))).decode()

    def _send(self, period: _Period, key: str, subject: str, text: str) -> None:
        """A retry goes only to the recipients who do not have the mail yet."""
        served = period.served.get(key, [])
        addresses = (parseaddr(to)[1] for to in self.settings.to)
        if missing := [address for address in addresses if address not in served]:
            mail = self._compose(key, subject, text)
            with self._session() as session:
                if refused := session.send_message(mail, to_addrs=missing):
                    period.served[key] = served + [one for one in missing if one not in refused]
                    for old in list(period.served)[:-_MOST_PARTLY_SENT]:
                        del period.served[old]
                    raise smtplib.SMTPRecipientsRefused(refused)
        period.served.pop(key, None)

    def _compose(self, key: str, subject: str, text: str) -> EmailMessage:
        settings, mail = self.settings, EmailMessage()
        mail["From"], mail["To"] = settings.sender, ", ".join(settings.to)
        mail["Date"] = formatdate()
        # The parser would decode `=?utf-8?…?=`, and with it any line break that it hides.
        mail["Subject"] = subject.replace("=?", "= ?")
        mail["Message-ID"] = f"<{key}@{parseaddr(settings.sender)[1].partition('@')[2]}>"
        mail["Auto-Submitted"] = "auto-generated"
        cut = "\n[The rest is cut.]" * (len(text) > _LONGEST_BODY)
        mail.set_content(text[:_LONGEST_BODY] + cut, cte="quoted-printable")
        return mail

    @contextmanager
    def _session(self) -> Iterator[smtplib.SMTP]:
        settings, server = self.settings, self._server
        tls = ssl.create_default_context(cafile=settings.ca_file)
        try:
            with closing(self._connect(tls)) as session:
                if server.scheme == "smtp" and (
                    server.host not in _LOOPBACK if settings.starttls is None else settings.starttls
                ):
                    session.starttls(context=tls)
                if server.user:
                    session.login(server.user, server.password)
                yield session
                with suppress(OSError):  # The mail is taken, whatever the server says to this.
                    session.quit()
        except OSError as error:
            raise _classify_error(str(server), error) from None

    def _connect(self, tls: ssl.SSLContext) -> smtplib.SMTP:
        server, seconds = self._server, self.settings.io_timeout / 1000
        if server.scheme == "smtps":
            return smtplib.SMTP_SSL(
                server.host, server.port, socket.gethostname(), timeout=seconds, context=tls
            )
        return smtplib.SMTP(server.host, server.port, socket.gethostname(), seconds)


def _classify_error(server: str, error: OSError) -> Exception:
    """The error to raise. SMTP's code decides: 4xx is an outage, and 5xx needs attention."""
    if isinstance(error, smtplib.SMTPNotSupportedError):
        return NeedsAttention(f'{server}: {error} Use another port, or set "starttls".')
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        code = max(code for code, _ in error.recipients.values())
        text = f"refused {', '.join(error.recipients)}"
    elif isinstance(error, smtplib.SMTPResponseException):
        code, text = error.smtp_code, f"answered {error.smtp_code} {error.smtp_error!r}"
    else:
        code, text = 0, f"cannot be reached: {error}"
    return (NeedsAttention if code >= 500 else Unavailable)(f"{server} {text}")
