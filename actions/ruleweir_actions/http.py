"""`HttpAction`."""

import html
import os
import re
import socket
import ssl
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import islice
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from pydantic import Field

from ruleweir.action import (
    Action,
    ActionSettings,
    BadMessage,
    Batch,
    Context,
    NeedsAttention,
    Result,
    RulePath,
    Unavailable,
    example,
)
from ruleweir.language.fields import Count, PositiveDuration, Templated, choice
from ruleweir.language.json_text import write_json
from ruleweir.language.rule_model import fault
from ruleweir.language.secrets import mask
from ruleweir.language.templates import Template, as_text, in_json, in_line, in_url
from ruleweir_actions.calls import Call, Caller, no_message_to_blame, run_scope, run_summary
from ruleweir_actions.json_lines import json_lines
from ruleweir_actions.servers import Server

_METHODS = ("POST", "PUT", "PATCH", "GET", "DELETE")
_PORTS = {"http": 80, "https": 443}
_OUTAGE_STATUSES = (408, 425, 429, 502, 503, 504)
_BAD_MESSAGE_STATUSES = (400, 413, 414, 415, 422, 431)
_PIECES, _PIECE_BYTES = 8, 500
_REPLY_CHARACTERS = 500
_JSON = "application/json"


class HttpSettings(ActionSettings):
    """Send each message, a window's messages, or the run summary to a URL."""

    model_config = example(
        {
            "url": "http://localhost:8080/orders/{body.id}",
            "method": "PUT",
            "headers": {"Authorization": "Bearer ${env:API_TOKEN}"},
        }
    )

    url: Templated = Field(description="The URL. Its path and query can have placeholders.")
    method: Annotated[
        Literal["POST", "PUT", "PATCH", "GET", "DELETE"], choice("a method", *_METHODS)
    ] = "POST"
    headers: dict[str, Templated] = Field(
        {}, description="An object of headers. Their values can have placeholders."
    )
    body: Templated = Field(
        Template(""), description="A template to send in place of the message or the run summary."
    )
    batch_size: Count = Field(1000, description="The most messages in one request.")
    io_timeout: PositiveDuration = Field(
        30_000, description="The time limit for connecting, and for each read."
    )
    ca_file: RulePath | None = Field(
        None, description="The certificates to trust, in place of those that the environment names."
    )

    def contradictions(self) -> list[Any]:
        start = self.url.literals[0]
        host = r"https?://[^/?#\s]+" + ("[/?]" if self.url.placeholders else "")
        text = "write http://host/… or https://host/…, with no placeholder in the host."
        faults = [] if re.match(host, start, re.IGNORECASE) else [fault(("url",), text)]
        return faults + [
            fault(("headers", name), "this cannot be a header. Remove the odd characters.")
            for name, value in self.headers.items()
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)
            or not value.text.isprintable()
        ]


class HttpAction(Action[HttpSettings]):
    Settings = HttpSettings

    def __init__(self, settings: HttpSettings) -> None:
        import requests

        super().__init__(settings)
        self._caller = Caller([settings.url, settings.body, *settings.headers.values()])
        self._host = urlsplit(settings.url.literals[0]).netloc.rpartition("@")[2]
        self._session = requests.Session()
        for protocol in ("http://", "https://"):
            self._session.mount(protocol, requests.adapters.HTTPAdapter(pool_maxsize=256))
        if "@" not in urlsplit(settings.url.literals[0]).netloc:
            self._session.auth = lambda request: request  # Or a .netrc file would be sent.

    def close(self) -> None:
        self._session.close()

    @classmethod
    def target(cls, settings: HttpSettings) -> Hashable:
        return urlsplit(settings.url.literals[0])[:2], settings.ca_file

    def check(self, context: Context) -> str:
        """Only connect, since any request could have an effect."""
        import requests

        url, ca_file = self.settings.url.literals[0], self.settings.ca_file
        environment = self._session.merge_environment_settings(
            url, {}, None, str(ca_file) if ca_file else True, None
        )
        proxy = requests.utils.select_proxy(url, environment["proxies"])
        try:
            server = Server.of(
                requests.utils.prepend_scheme_if_needed(proxy, "http") if proxy else url, _PORTS
            )
        except (ValueError, KeyError):
            whose = "the proxy's URL" if proxy else f"the URL for {self._host}"
            raise NeedsAttention(f"{whose} is not valid. Correct it.") from None
        where = f"the proxy {server} for {self._host}" if proxy else str(server)
        verify = environment["verify"]
        trusted = verify if isinstance(verify, str) else requests.utils.DEFAULT_CA_BUNDLE_PATH
        tls = _tls_context(trusted) if server.scheme == "https" else None
        try:
            seconds = self.settings.io_timeout / 1000
            with socket.create_connection((server.host, server.port), seconds) as connection:
                if tls:
                    tls.wrap_socket(connection, server_hostname=server.host).close()
        except ssl.SSLError as error:
            reason = getattr(error, "verify_message", error.reason)
            raise NeedsAttention(
                f'{where}: TLS failed: {reason}. Check the host, the port and "caFile".'
            ) from None
        except OSError as error:
            raise Unavailable(f"{where} cannot be reached: {error.strerror or error}") from None
        return f"{where} takes connections" + ", and its certificate is trusted" * bool(tls)

    def run(self, context: Context, batch: Batch) -> Result:
        bodiless = self.settings.method in ("GET", "DELETE")
        if self._caller.is_per_message(batch) or self.settings.body or bodiless or not len(batch):
            return self._caller.call(context, batch, self._send)
        scope, size = run_scope(context, batch), self.settings.batch_size
        with self._caller.resumable.progress(context) as progress:
            for numbers, lines in json_lines(batch, progress.rejected):
                for at in range(0, len(lines), size):
                    if numbers[at] > progress.through:
                        call = Call(scope, f"{context.idempotency_key}-{numbers[at]}", None)
                        with no_message_to_blame():
                            text = self._send(call, b"[" + b",".join(lines[at : at + size]) + b"]")
                        progress.advance(context, numbers[at : at + size][-1], text)
            return progress.result()

    def _send(self, call: Call, body: bytes | None = None) -> str:
        import requests

        settings = self.settings
        headers = requests.structures.CaseInsensitiveDict[str | bytes]()
        headers["Idempotency-Key"] = call.key
        given = {
            name: value.render(call.scope, in_line).strip()
            for name, value in settings.headers.items()
        }
        headers.update({name: value.encode() for name, value in given.items()})
        url = settings.url.render(call.scope, in_url)
        if body is None and settings.method not in ("GET", "DELETE"):
            body = self._body(call, headers)
        if body is not None:
            headers.setdefault("Content-Type", _JSON)
        try:
            with self._session.request(
                settings.method,
                url,
                data=body,
                headers=headers,
                timeout=settings.io_timeout / 1000,
                verify=str(settings.ca_file) if settings.ca_file else True,
                allow_redirects=False,
                stream=True,
            ) as response:
                reply = b""
                with suppress(requests.RequestException):  # The status has said what happened.
                    reply = b"".join(islice(response.iter_content(_PIECE_BYTES), _PIECES))
        except ValueError:
            raise NeedsAttention(f"the URL for {self._host} is not valid. Correct it.") from None
        except requests.RequestException as error:
            # The error's own text holds the whole URL, which may be the secret.
            raise Unavailable(f"{self._host} cannot be reached ({type(error).__name__})") from None
        # Masked before it is cut, which could leave a piece of a secret that is not recognised.
        said = mask(reply.decode(errors="replace"), given | {"": url})[:_REPLY_CHARACTERS]
        return self._text_or_error(
            response.status_code, response.headers.get("Retry-After", ""), said
        )

    def _body(self, call: Call, headers: Any) -> bytes:
        if self.settings.body:
            kind = headers.get("Content-Type", _JSON.encode()).lower()
            return self.settings.body.render(call.scope, _escape_for(kind)).encode()
        if call.message is None:
            return write_json(run_summary(call.scope))
        return call.message.body

    def _text_or_error(self, status: int, retry_after: str, reply: str) -> str:
        text = f"{self._host} answered {status} {in_line(reply)}".strip()
        if 200 <= status < 300:
            return text
        if status in _OUTAGE_STATUSES:
            raise Unavailable(text, retry_after=_retry_after_seconds(retry_after))
        if status in _BAD_MESSAGE_STATUSES:
            raise BadMessage(text)
        if 300 <= status < 400:
            raise NeedsAttention(
                f"{self._host} answered {status}. A redirect is never followed: give the final URL."
            )
        raise NeedsAttention(text, retry_after=_retry_after_seconds(retry_after))


def _tls_context(path: str) -> ssl.SSLContext:
    try:
        if os.path.isdir(path):
            return ssl.create_default_context(capath=path)
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise NeedsAttention(f'{path}: {error.strerror}. Give "caFile" a PEM file.') from None


def _escape_for(content_type: bytes) -> Any:
    if b"json" in content_type:
        return in_json
    if b"urlencoded" in content_type:
        return lambda value, _: quote(as_text(value), safe="")
    if b"xml" in content_type or b"html" in content_type:
        return lambda value, _: html.escape(as_text(value))
    return as_text


def _retry_after_seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]{1,9}", retry_after.strip()):
        return int(retry_after)
    try:
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return None
