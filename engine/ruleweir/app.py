"""The one place that wires the engine together."""

import asyncio
import secrets
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ruleweir.adapters.spool.gaps import describe_missing, skip_missing
from ruleweir.adapters.spool.spool import SEGMENT_BYTES, DiskSpool
from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.store import open_store
from ruleweir.core.routing import EVENTS_EXCHANGE
from ruleweir.model import Node, Share, Worker
from ruleweir.model.ports import Broker, Clock
from ruleweir.replies import TransformSample
from ruleweir.rules.loops import save_events_exchange
from ruleweir.runtime.cluster.directory import RulesDirectory
from ruleweir.runtime.cluster.leftovers import Leftovers
from ruleweir.runtime.rates import RateRecorder, record_rates
from ruleweir.runtime.runs.history import Retention, forget_old_history
from ruleweir.runtime.scheduling.event_feed import Listeners
from ruleweir.runtime.scheduling.outbox import relay_events
from ruleweir.runtime.scheduling.report_queue import take_reports
from ruleweir.runtime.services import Services
from ruleweir.runtime.supervisor import Supervisor
from ruleweir.service import Service

_USUAL_LIMIT = 4 * 2**30


@dataclass(frozen=True)
class Settings:
    spool_limit: int | None = None
    dead_limit: int | None = None
    """By default, each is a share of the state directory's disk, up to 4 GiB."""
    events_exchange: str | None = EVENTS_EXCHANGE
    reports_queue: str = "ruleweir-reports"
    """Either may be empty, to do without. With no exchange at all, events are left to others."""
    retention: Retention = field(default_factory=Retention)
    allows_api_code: bool = False
    store: str = ""
    """A PostgreSQL URL. By default, the store that the state directory belongs to."""
    keeps_samples: bool = False
    """Whether to keep some rows of each transform, for a trial to show."""


@dataclass(frozen=True)
class Engine:
    service: Service
    supervisor: Supervisor
    services: Services
    rules: Path | None
    """The rules directory, if this process was given it."""

    async def run_until(self, stop: asyncio.Event) -> None:
        """Raises what made the engine crash, if that comes first."""
        waits = [asyncio.ensure_future(event.wait()) for event in (stop, self.services.crashed)]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if self.services.crash:
            raise self.services.crash


def _limits(settings: Settings, home: StateDirectory) -> tuple[int, int]:
    """With the default limits, a rule whose whole spool turns into dead letters leaves room for
    the others."""
    disk = shutil.disk_usage(home.path).total or 8 * _USUAL_LIMIT
    spool, dead = settings.spool_limit, settings.dead_limit
    return (
        min(_USUAL_LIMIT, disk // 4) if spool is None else spool,
        min(_USUAL_LIMIT, disk // 8) if dead is None else dead,
    )


@asynccontextmanager
async def running(
    rules: Path | None,
    state: Path,
    broker: Broker,
    settings: Settings,
    clock: Clock | None = None,
    share: Share | None = None,
) -> AsyncIterator[Engine]:
    """The engine runs inside this block. With a `share`, the caller has locked the state."""
    home = StateDirectory(state.absolute())

    def open_spool(key: str, shard: int, batched: int) -> DiskSpool:
        path, known = home.spool_of(key, shard), store.own_gauge(key, shard)

        def report_missing(waiting: int = 0) -> None:
            services.notices.report(key, "spool-missing", describe_missing(path, waiting), count=1)
            services.notices.flush()  # The next start would find nothing amiss.

        if (found := skip_missing(path, known)) < max(known.spooled, batched):
            report_missing(waiting=known.spooled - max(found, batched))
        # Space is freed a segment at a time, so a small limit needs small segments.
        return DiskSpool(path, batched, min(SEGMENT_BYTES, limits[0] // 8), report_missing)

    async with AsyncExitStack() as stack:
        if share is None:
            stack.enter_context(home.locked())
        store = open_store(home, settings.store)
        stack.callback(store.close)
        clock = clock or store.database.clock
        worker = Worker(secrets.token_hex(8), store.node, share or Share())
        store.join(Node(store.node, socket.gethostname(), str(home.path)), worker)
        limits = _limits(settings, home)
        listeners = Listeners()
        samples = dict[str, TransformSample]() if settings.keeps_samples else None
        services = Services(store, broker, clock, *limits, worker, listeners.on_events, samples)
        stack.callback(services.workers.shutdown, wait=False, cancel_futures=True)
        stack.push_async_callback(broker.close)
        supervisor = Supervisor(services, listeners, open_spool, home.drain_file.exists)
        is_first = worker.share.number == 0
        # This runs after the others below, since nothing can be recorded once it has.
        stack.push_async_callback(supervisor.membership.leave)
        stack.callback(services.notices.close)
        stack.push_async_callback(services.cancel_all, 1)
        stack.push_async_callback(supervisor.stop)
        if settings.events_exchange is not None:
            await services.in_worker(save_events_exchange, store, settings.events_exchange)
        directory = RulesDirectory(services, rules) if rules and is_first else None
        if directory:
            stack.callback(directory.stop)
            await services.in_worker(directory.sync)
        if is_first:
            recorder = await services.in_worker(RateRecorder, store, clock)
            services.spawn(record_rates(services, recorder))
        await supervisor.start()
        if directory:
            services.spawn(directory.watch(supervisor.nudge))
            services.spawn(Leftovers(services).watch())
        if rules:
            services.spawn(forget_old_history(services, settings.retention))
        if settings.events_exchange is not None:
            has_lease, news = supervisor.leases.has_outbox, listeners.any_recorded
            services.spawn(relay_events(services, settings.events_exchange, has_lease, news))
        if settings.reports_queue and is_first:
            services.spawn(take_reports(services, settings.reports_queue))
        nudge = partial(asyncio.get_running_loop().call_soon_threadsafe, supervisor.nudge)
        yield Engine(Service(home, store, clock, nudge=nudge), supervisor, services, rules)
