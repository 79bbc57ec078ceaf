"""The lock on a rule's saved state, from a call that may return `saves` until they are stored."""

import asyncio
import threading
from contextlib import ExitStack

from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.services import Services


class StateLock:
    def __init__(self, services: Services, rule: str, shard: ShardSpool) -> None:
        self._services, self._shard = services, shard
        self._key = f"state:{rule}"
        self._here = asyncio.Lock()
        self._elsewhere: ExitStack | None = None

    async def acquire(self) -> None:
        """It also keeps out the rule's other shards and nodes."""
        await self._here.acquire()
        if not self._shard.is_one_of_many:
            return
        services, stack, cancelled = self._services, ExitStack(), threading.Event()
        taking = services.in_worker(stack.enter_context, services.store.lock(self._key, cancelled))
        try:
            await asyncio.shield(taking)
        except BaseException:
            cancelled.set()
            taking.add_done_callback(lambda _: None if taking.exception() else stack.close())
            self._here.release()
            raise
        self._elsewhere = stack

    def release(self) -> None:
        if stack := self._elsewhere:
            self._elsewhere = None
            self._services.in_worker(stack.close)
        self._here.release()
