"""Operations on runs, and the requests that wait for the engine."""

import asyncio
import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Path, Query
from fastapi.concurrency import run_in_threadpool
from msgspec import UNSET, Meta
from msgspec.structs import replace

from ruleweir.api.router import LARGEST_ID, Limit, Name, Router, Wait
from ruleweir.app import Engine
from ruleweir.model import RunStatus
from ruleweir.replies import BackfillProgress, LogPage, Page, Receipt, RunView, Watch
from ruleweir.rules.files import parse_json

Payload = Annotated[Any, Meta(description="In place of the schedule's. The body may be empty.")]
PATIENCE = 5


async def carried_out(engine: Engine, send: Callable[[], Receipt], seconds: float) -> Receipt:
    receipt, deadline = await run_in_threadpool(send), time.monotonic() + seconds
    engine.supervisor.nudge()
    wait = 0.002
    while await run_in_threadpool(engine.service.store.has_command, receipt.request):
        if time.monotonic() >= deadline:
            return receipt
        await asyncio.sleep(wait := min(2 * wait, 0.1))
    return replace(receipt, done=True)


def add_runs(route: Router, engine: Engine) -> None:
    service = engine.service

    @route("GET", "/runs", "read")
    def list_runs(
        rule: str | None = None,
        status: RunStatus | None = None,
        first: str = "",
        last: str = "",
        cursor: str = "",
        limit: Limit = 20,
    ) -> Page[RunView]:
        """List runs, newest first. `first` and `last` bound their logical times, inclusively."""
        return service.history(
            rule, status=status, first=first, last=last, cursor=cursor, limit=limit
        )

    @route("GET", "/runs/{run}", "read")
    def get_run(run: Name) -> RunView:
        """Show a run with its payload, events, attempts and neighbours in its chain."""
        return service.run(run)

    @route("GET", "/runs/{run}/logs", "read")
    def get_logs(run: Name, cursor: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0) -> LogPage:
        """Read what a run's commands and functions printed. Ask again to follow it."""
        return service.logs(run, cursor=cursor)

    @route("POST", "/runs/{run}/cancel", "admin")
    async def cancel_run(run: Name, wait: Wait = PATIENCE) -> Receipt:
        """End a run. Its messages are parked, never lost."""
        return await carried_out(engine, lambda: service.cancel(run), wait)

    @route("POST", "/rules/{name}/trigger", "admin", takes=Payload)
    async def trigger_rule(
        name: Name, body: bytes, logical_time: str = "", wait: Wait = PATIENCE
    ) -> Receipt:
        """Start a run at once, whatever the policies say, for a logical time or else for now."""

        def send() -> Receipt:
            payload = parse_json(body, "payload") if body else UNSET
            return service.trigger(name, payload, logical_time=logical_time)

        return await carried_out(engine, send, wait)

    @route("POST", "/rules/{name}/backfill", "admin")
    async def backfill_rule(
        name: Name, first: str, last: str, rerun: bool = False, wait: Wait = PATIENCE
    ) -> Receipt:
        """Queue a run for each past tick, or partition, from one time to another, both included."""
        return await carried_out(
            engine, lambda: service.backfill(name, first, last, rerun=rerun), wait
        )

    @route("GET", "/rules/{name}/backfill", "read")
    def get_backfill_progress(name: Name, cursor: str = "") -> BackfillProgress:
        """Count a rule's backfill runs: those since a receipt's `cursor`, or else all."""
        return service.backfill_progress(name, cursor)

    @route("POST", "/rules/{name}/flush", "admin")
    async def flush_rule(name: Name, wait: Wait = PATIENCE) -> Receipt:
        """Close a rule's open windows."""
        return await carried_out(engine, lambda: service.flush(name), wait)

    @route("POST", "/retries/{name_or_run}", "admin")
    async def retry(name_or_run: Name, wait: Wait = PATIENCE) -> Receipt:
        """Resume a failed run. Given a rule, resume its parked batches, or else its last run."""
        return await carried_out(engine, lambda: service.retry(name_or_run), wait)

    @route("GET", "/requests/{number}", "read")
    async def get_request(
        number: Annotated[int, Path(ge=0, le=LARGEST_ID)], wait: Wait = 0
    ) -> Receipt:
        """Say whether the engine has carried out a request."""
        return await carried_out(engine, lambda: Receipt(number), wait)

    @route("GET", "/watches/{name_or_run}", "read")
    async def watch(name_or_run: Name, cursor: str = "", wait: Wait = 0) -> Watch:
        """Wait for a run to end. For a rule, that is its oldest unfinished run, or its next."""
        deadline = time.monotonic() + wait
        while True:
            found = await run_in_threadpool(service.watch, name_or_run, cursor)
            if found.run or time.monotonic() >= deadline:
                return found
            cursor = found.cursor
            await asyncio.sleep(0.05)
