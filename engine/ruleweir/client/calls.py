"""How an operation is written once and runs under both clients.

An operation is a generator. It yields each `Request`, and is sent the reply's body. Anything else
that it yields is an item for the caller.
"""

from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import update_wrapper
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar, overload
from urllib.parse import quote

import msgspec

P = ParamSpec("P")
T = TypeVar("T")
# The type checker tells the two clients apart by the kind of `with` that each supports.
_Sync = AbstractContextManager[Any]
_Async = AbstractAsyncContextManager[Any]


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, Any]
    body: bytes | None
    idempotency_key: str = ""


Steps = Generator[Request, bytes, T]
Items = Generator[Request | T, bytes, None]


def ask(
    kind: type[T],
    method: str,
    /,
    *path: str | int,
    body: bytes | None = None,
    key: str = "",
    **query: Any,
) -> Steps[T]:
    """Yield one request for the client to send, and return its reply decoded as `kind`."""
    # A part that is only dots would be taken for a step up. A space after a name changes nothing.
    parts = (quote(f"{part} " if part in (".", "..") else str(part), safe="") for part in path)
    given = {name: value for name, value in query.items() if value not in (None, "")}
    reply = yield Request(method, "/".join(parts), given, body, key)
    return msgspec.json.decode(reply or b"null", type=kind)


class Operation(Generic[P, T]):
    """A method that blocks on a `Client`, and is awaited on an `AsyncClient`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self.steps = steps
        self.__doc__ = steps.__doc__

    @overload
    def __get__(self, client: _Sync, owner: type) -> Callable[P, T]: ...

    @overload
    def __get__(self, client: _Async, owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...

    @overload
    def __get__(self, client: None, owner: type) -> "Operation[P, T]": ...

    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bound(client, client.perform, self.steps)


class Iteration(Generic[P, T]):
    """A method for `for` on a `Client`, and for `async for` on an `AsyncClient`."""

    def __init__(self, steps: Callable[Concatenate[Any, P], Items[T]]) -> None:
        self.steps = steps
        self.__doc__ = steps.__doc__

    @overload
    def __get__(self, client: _Sync, owner: type) -> Callable[P, Iterator[T]]: ...

    @overload
    def __get__(self, client: _Async, owner: type) -> Callable[P, AsyncIterator[T]]: ...

    @overload
    def __get__(self, client: None, owner: type) -> "Iteration[P, T]": ...

    def __get__(self, client: Any, owner: type) -> Any:
        return self if client is None else _bound(client, client.iterate, self.steps)


def _bound(client: object, drive: Callable[[Any], Any], steps: Callable[..., Any]) -> Any:
    method = steps.__get__(client)
    return update_wrapper(lambda *given, **named: drive(method(*given, **named)), method)
