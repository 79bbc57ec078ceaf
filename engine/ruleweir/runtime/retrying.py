"""The retry loop of the engine's background work."""

import asyncio
from collections.abc import Awaitable, Callable

from ruleweir.core.retries import backoff
from ruleweir.errors import LeaseLost, RuleweirError
from ruleweir.runtime.services import pause


class RetryLoop:
    """Repeats a step, and waits longer after each failure in a row, up to `longest` seconds.

    `on_failure` is called with each error of the type `errors`. Any other error ends the loop, and
    so does the loss of this worker's leases.
    """

    def __init__(
        self,
        on_failure: Callable[[Exception], None],
        longest: float = 5,
        errors: type[Exception] = RuleweirError,
    ) -> None:
        self.failures = 0
        """How many steps in a row have failed. `on_failure` sees 1 at the first."""
        self._on_failure = on_failure
        self._longest = longest
        self._errors = errors

    def succeeded(self) -> None:
        """Start the count again. A step that lasts, such as a subscription, calls this itself."""
        self.failures = 0

    async def run(
        self, step: Callable[[], Awaitable[bool]], stop: asyncio.Event | None = None
    ) -> None:
        """Return once a step returns False, or `stop` is set."""
        stop = stop or asyncio.Event()
        while not stop.is_set():
            try:
                if not await step():
                    return
                self.succeeded()
            except LeaseLost:
                raise
            except self._errors as error:
                self.failures += 1
                self._on_failure(error)
                await pause(stop, backoff(self.failures, self._longest))
