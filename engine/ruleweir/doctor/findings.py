"""Running one check within its time, and putting its outcome into words."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from ruleweir.errors import RuleweirError, Unavailable, describe
from ruleweir.language.secrets import mask

T = TypeVar("T")
_AT_ONCE = 16


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: str
    """What was looked at: a part of the setup, or an action's type."""
    ok: bool
    text: str
    """What works; or what does not, and the fix."""
    rules: Sequence[str] = ()
    """The names of the rules that depend on what was checked."""


class CheckRunner:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._slots = asyncio.Semaphore(_AT_ONCE)

    async def run(
        self, name: str, check: Callable[[], Awaitable[str]], fix: str, rules: Sequence[str] = ()
    ) -> Finding:
        """Run a check. `fix` is added to an outage or unforeseen error, which has no advice."""
        limit = None
        try:
            async with self._slots, asyncio.timeout(self._seconds) as limit:
                return Finding(name, True, mask(await check()), rules)
        except Exception as error:
            text = describe(error)
            if limit and limit.expired():
                text = f"no answer in {self._seconds:g} s"
            if isinstance(error, Unavailable) or not isinstance(error, RuleweirError):
                text = f"{text.rstrip('.')}. {fix}"
            return Finding(name, False, mask(text), rules)


def in_thread(function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
    """Call a function in a thread of its own, since calls that hang would use up a pool."""
    call: Future[T] = Future()
    call.set_running_or_notify_cancel()

    def work() -> None:
        try:
            call.set_result(function(*arguments))
        except Exception as error:
            call.set_exception(error)

    threading.Thread(target=work, name="doctor", daemon=True).start()
    return asyncio.wrap_future(call)
