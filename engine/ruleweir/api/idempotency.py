"""Carrying out a command once, however often it is sent with the same `Idempotency-Key`."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable

import msgspec
from fastapi import Response
from fastapi.concurrency import run_in_threadpool

from ruleweir.errors import InvalidRule, NotFound, Refused
from ruleweir.service import Service

_PREFIX = "idempotency:"
_KEPT_MS = 3_600_000
_SWEEP_MS = 300_000
_PATIENCE_SECONDS = 35


class _Record(msgspec.Struct, frozen=True):
    """A key's first request and, once it has one, its reply."""

    request: str
    at: int
    status: int = 0
    reply: bytes = b""


class IdempotencyKeys:
    """The keys are in the store, so a repeat may reach another node, or come after a restart."""

    def __init__(self, service: Service) -> None:
        self._store, self._clock = service.store, service.clock
        self._swept_at = 0

    async def once(
        self, key: str, request: bytes, carry_out: Callable[[], Awaitable[Response]]
    ) -> Response:
        """Carry out a request, or else return the reply to the first one with this key."""
        name, digest = _PREFIX + _digest(key.encode()), _digest(request)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while first := await run_in_threadpool(self._claim, name, digest):
            if first.request != digest:
                raise Refused("this idempotency key was used for another request. Use a new one.")
            if first.status:
                return Response(first.reply, first.status, media_type="application/json")
            if time.monotonic() > deadline:
                raise Refused(
                    "the first request with this idempotency key has no reply yet, and may never "
                    "get one. Check whether it was carried out before you use a new key."
                )
            await asyncio.sleep(0.05)
        try:
            response = await carry_out()
        except (InvalidRule, NotFound, Refused):  # Only these show that nothing was changed.
            await run_in_threadpool(self._store.remove, name)
            raise
        await run_in_threadpool(self._keep_reply, name, digest, response)
        return response

    def _claim(self, name: str, request: str) -> _Record | None:
        """Take the key, or else return the record of the request that has it."""
        now = self._clock()
        if now - self._swept_at > _SWEEP_MS:
            self._forget_old(now)
        while (first := self._store.load(name)[1]) is None:
            if self._store.save(name, 0, _Record(request, now)):
                return None
        return msgspec.convert(first, _Record)

    def _keep_reply(self, name: str, request: str, response: Response) -> None:
        done = _Record(request, self._clock(), response.status_code, bytes(response.body))
        self._store.save(name, self._store.load(name)[0], done)

    def _forget_old(self, now: int) -> None:
        self._swept_at = now
        for name, record in self._store.load_all(_PREFIX).items():
            if record["at"] < now - _KEPT_MS:
                self._store.remove(_PREFIX + name)


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()
