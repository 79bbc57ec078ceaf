"""The middleware that refuses calls from other sites, and adds security headers to replies."""

import ipaddress
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ruleweir.api.problems import problem

OPEN_PATHS = ("/healthz", "/readyz", "/metrics", "/openapi.json")
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        b"frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


class RequestGuard:
    def __init__(self, app: ASGIApp, *, on_loopback: bool) -> None:
        self._app = app
        self._on_loopback = on_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        scope["path"] = scope["raw_path"].decode(errors="replace")
        refusal = self._refusal(scope)
        await (problem(*refusal) if refusal else self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        navigates = headers.get("sec-fetch-mode") == "navigate" and scope["method"] == "GET"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not navigates:
            return HTTPStatus.FORBIDDEN, "a page from another site may not call this."
        # A site can point its own name at loopback, and would then read what is open.
        is_open = scope["path"] in OPEN_PATHS
        if is_open and self._on_loopback and not _is_loopback(headers.get("host", "")):
            return HTTPStatus.FORBIDDEN, "use the host localhost or 127.0.0.1 for this request."
        if b"%00" in scope["raw_path"] or b"%00" in scope["query_string"]:
            return HTTPStatus.BAD_REQUEST, "the URL holds a NUL character. Remove it."
        return None


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or "localhost"
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
