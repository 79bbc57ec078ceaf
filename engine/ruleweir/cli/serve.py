"""The engine as a process: its signals, its limits and its exit."""

import asyncio
import math
import os
import signal
import socket
import threading
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

from ruleweir import log
from ruleweir.adapters.rabbitmq.broker import RabbitBroker, parse_addresses
from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.store import open_store
from ruleweir.api.server import listen, serving
from ruleweir.app import Settings, running
from ruleweir.cli.processes import keep_running, try_in_subprocess
from ruleweir.cli.tuning import return_free_memory, tune_process
from ruleweir.errors import LeaseLost, NotFound, RuleweirError, describe
from ruleweir.model import Share
from ruleweir.service import open_service
from ruleweir.service.status import NodeBacklog

_STOP_SECONDS = 9


def serve(
    rules: Path, brokers: list[str], state: Path, address: str, processes: int, settings: Settings
) -> None:
    # Service managers send it to ask for a reload, and the rules are watched anyway. Commands
    # would inherit SIG_IGN.
    signal.signal(signal.SIGHUP, lambda *_: None)
    broker, home = RabbitBroker(parse_addresses(brokers)), StateDirectory(state)
    if not rules.is_dir():
        raise NotFound(f"{rules} is not a directory. Give the directory that holds the rule files.")
    # Before the port is tried: if both are taken, the second engine is the mistake to name.
    home.require_unused()
    with listen(address) as listener, home.locked():
        home.drain_file.unlink(missing_ok=True)
        # A migration's libraries would stay in the engine's memory for as long as it runs.
        try_in_subprocess(lambda: open_store(home, settings.store).close())
        with closing(open_store(home, settings.store)) as store:
            may_lose_lease = store.is_shared
        tune_process()

        def work(share: Share) -> None:
            asyncio.run(_serve(rules, broker, state, listener, settings, share))

        keep_running(processes, work) if may_lose_lease or processes > 1 else work(Share())


def drain_node(state: Path, brokers: list[str], seconds: float | None) -> NodeBacklog:
    """Empty a node's spools, and return what it still holds."""
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)

    async def main() -> NodeBacklog:
        async with AsyncExitStack() as stack:
            service, engine = stack.enter_context(open_service(state)), None
            service.state.drain_file.touch()
            while True:
                if engine is None and not service.state.engine_is_up():
                    own = running(
                        None,
                        state,
                        RabbitBroker(parse_addresses(brokers)),
                        Settings(events_exchange=None, reports_queue=""),
                    )
                    engine = await stack.enter_async_context(own)
                if engine and engine.services.crash:
                    raise engine.services.crash
                await asyncio.sleep(0.2)
                backlog = await asyncio.to_thread(service.node_backlog)
                if backlog.is_at_rest or time.monotonic() > deadline:
                    return backlog

    return asyncio.run(main())


async def _serve(
    rules: Path,
    broker: RabbitBroker,
    state: Path,
    listener: socket.socket,
    settings: Settings,
    share: Share,
) -> None:
    stop, code = asyncio.Event(), 0
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(
            running(rules, state, broker, settings, share=share)
        )
        engine.services.spawn(return_free_memory())
        if share.number == 0:
            await stack.enter_async_context(serving(engine, listener, settings))
        host, port = listener.getsockname()[:2]
        log.info(
            "engine.started",
            rules=rules,
            state=state,
            listen=f"{host}:{port}",
            node=engine.service.store.node,
            process=share.number,
            pid=os.getpid(),
        )
        try:
            await engine.run_until(stop)
        except LeaseLost as error:
            log.warning("engine.superseded", reason=error)
            log.flush()
            os._exit(1)  # At once: others may be running what this process still has in hand.
        except Exception as error:
            cause = None if isinstance(error, RuleweirError) else error
            log.error("engine.crashed", reason=describe(error), cause=cause)
            code = 1
        log.info("engine.stopping")
        # Everything is durable at every moment, so an exit that cannot wait loses nothing.
        deadline = threading.Timer(_STOP_SECONDS, os._exit, [code])
        deadline.daemon = True
        deadline.start()
    log.info("engine.stopped")
    log.flush()
    os._exit(code)  # A worker may hang in a call that cannot be interrupted.
