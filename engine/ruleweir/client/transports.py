"""The two clients. They differ only in how they wait."""

import os
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlsplit

import httpx
import msgspec

from ruleweir.adapters.state import StateDirectory
from ruleweir.client.builder import ScheduleBuilder
from ruleweir.client.calls import Items, Request, Steps
from ruleweir.client.operations import Operations
from ruleweir.errors import PROBLEMS, Denied, Fault, InvalidRule, Refused, Unavailable
from ruleweir.replies import Applied, Problem

T = TypeVar("T")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_DATA = "data: "


class _BaseClient(Operations):
    _http_class: type[httpx.Client | httpx.AsyncClient]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        state: Path | str | None = None,
        timeout: float | None = 60,
        **http: Any,
    ) -> None:
        """What is not given comes from RULEWEIR_SERVER and RULEWEIR_TOKEN, or else from the state
        directory of an engine on this machine. Other options go to httpx, such as `verify`.
        """
        directory = StateDirectory(Path(state or os.environ.get("RULEWEIR_STATE") or ".ruleweir"))
        url = url or os.environ.get("RULEWEIR_SERVER")
        token = token or os.environ.get("RULEWEIR_TOKEN")
        own = "" if url and token else directory.address()
        url = (url or own).strip()
        if not url:
            fix = "Give the engine's state directory, or its URL."
            raise Refused(f"no engine has run on {directory.path}. {fix}")
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        host, port = _host_and_port(self.url)
        # The local token goes to no other server than the one that it belongs to.
        if not token and own and _host_and_port(own) == (host, port):
            token = directory.token()
        if not token or not (token.strip().isascii() and token.strip().isprintable()):
            raise Denied(f"{self.url} needs a token. Set RULEWEIR_TOKEN to one.")
        local: dict[str, Any] = {"trust_env": False} if host == "localhost" else {}
        if self.url.startswith("http://"):
            local["verify"] = False  # There is no certificate to check, and loading CAs is slow.
        options: dict[str, Any] = local | http | {"base_url": f"{self.url}/api/v1/"}
        options["timeout"] = httpx.Timeout(timeout, connect=5)
        options["headers"] = {"Authorization": f"Bearer {token.strip()}"}
        self._http = self._http_class(**options)

    def _http_request(self, request: Request) -> httpx.Request:
        method, path, query, body, key = request
        headers = {"Content-Type": "application/json"} if body else {}
        if key:
            headers["Idempotency-Key"] = quote(key)
        return self._http.build_request(method, path, params=query, content=body, headers=headers)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            text = f"{self.url} does not answer: {str(error) or 'timed out'}"
            raise Unavailable(f"{text}. Check that its engine is running.") from error


class Client(_BaseClient):
    """A blocking client. It raises the errors of `ruleweir.errors`, and repeats no request."""

    _http: httpx.Client
    _http_class = httpx.Client

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def schedule(self, name: str, **keys: Any) -> ScheduleBuilder[Applied]:
        return ScheduleBuilder(name, lambda rule: self.apply(rule)[0], keys)

    def events(self) -> Iterator[dict[str, Any]]:
        """Each event from now on, until the engine stops."""
        with self._translating_errors(), self._http.stream("GET", "events") as response:
            if response.is_error:
                _checked_body(response, response.read())
            for line in response.iter_lines():
                if line.startswith(_DATA):
                    yield msgspec.json.decode(line.removeprefix(_DATA))

    def perform(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                request = steps.send(self._send(request))
        except StopIteration as done:
            result: T = done.value
            return result

    def iterate(self, steps: Items[T]) -> Iterator[T]:
        with suppress(StopIteration):
            step = next(steps)
            while True:
                if isinstance(step, Request):
                    step = steps.send(self._send(step))
                else:
                    yield step
                    step = next(steps)

    def _send(self, request: Request) -> bytes:
        with self._translating_errors():
            response = self._http.send(self._http_request(request))
        return _checked_body(response, response.content)


class AsyncClient(_BaseClient):
    """A client with the methods of `Client`, for `await` and `async for`."""

    _http: httpx.AsyncClient
    _http_class = httpx.AsyncClient

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    def schedule(self, name: str, **keys: Any) -> ScheduleBuilder[Coroutine[Any, Any, Applied]]:
        async def send(rule: dict[str, Any]) -> Applied:
            return (await self.apply(rule))[0]

        return ScheduleBuilder(name, send, keys)

    async def events(self) -> AsyncIterator[dict[str, Any]]:
        with self._translating_errors():
            async with self._http.stream("GET", "events") as response:
                if response.is_error:
                    _checked_body(response, await response.aread())
                async for line in response.aiter_lines():
                    if line.startswith(_DATA):
                        yield msgspec.json.decode(line.removeprefix(_DATA))

    async def perform(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                request = steps.send(await self._send(request))
        except StopIteration as done:
            result: T = done.value
            return result

    async def iterate(self, steps: Items[T]) -> AsyncIterator[T]:
        with suppress(StopIteration):
            step = next(steps)
            while True:
                if isinstance(step, Request):
                    step = steps.send(await self._send(step))
                else:
                    yield step
                    step = next(steps)

    async def _send(self, request: Request) -> bytes:
        with self._translating_errors():
            response = await self._http.send(self._http_request(request))
        return _checked_body(response, response.content)


def _host_and_port(url: str) -> tuple[str, int | None]:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and "@" not in parts.netloc:
            return "localhost" if parts.hostname in _LOOPBACK else parts.hostname, parts.port
    raise Refused("the server's address is not a URL. Write it as http://localhost:8642.")


def _checked_body(response: httpx.Response, content: bytes) -> bytes:
    is_ours = "json" in response.headers.get("content-type", "")
    if response.is_success and (is_ours or not content):
        return content
    try:
        problem = msgspec.json.decode(content, type=Problem)
    except msgspec.DecodeError:
        url = response.url.copy_with(query=None)
        text = f"{url} answered {response.status_code}, and not as Ruleweir does."
        raise (Unavailable if response.is_server_error else Refused)(text) from None
    kind = PROBLEMS.get(problem.type.removeprefix("urn:ruleweir:"), (Refused,))[0]
    if kind is InvalidRule:
        raise InvalidRule([Fault("", fault.place, fault.text) for fault in problem.faults])
    raise kind(problem.detail)
