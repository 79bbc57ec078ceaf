"""`ruleweir demo --console`: the engine and its console, on a shop that is made up."""

import asyncio
import os
import shlex
import signal
import socket
import tempfile
import threading
import time
from contextlib import chdir, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from ruleweir import log
from ruleweir.adapters.memory import RoutingBroker
from ruleweir.api.server import listen, serving
from ruleweir.app import Settings, running
from ruleweir.cli.access import open_in_browser
from ruleweir.local.demo_chain import DAYS, FIRST_RULE, nightly_chain
from ruleweir.local.demo_shop import RULES, Shop
from ruleweir.rules.files import load_document
from ruleweir.runtime.runs.history import Retention
from ruleweir.service import open_service
from ruleweir.service.tokens import digest

_SETTINGS = Settings(
    spool_limit=16 * 2**20,
    dead_limit=4 * 2**20,
    events_exchange="",
    reports_queue="",
    retention=Retention(runs=200),
)
_STEP_SECONDS = 0.25
_SETTLE_SECONDS = 1.5
_WEIGH_SECONDS = 30
_MOST_BYTES = 256 * 2**20


def serve_demo(address: str) -> None:
    log.configure("critical", as_json=False)
    with (
        listen(address) as listener,
        tempfile.TemporaryDirectory(prefix="ruleweir-demo-") as scratch,
        # So that a relative path, also in a rule that a visitor writes, is cleaned up too.
        chdir(scratch),
    ):
        asyncio.run(_serve(listener, Path(scratch)))


async def _serve(listener: socket.socket, scratch: Path) -> None:
    stop, broker, state = asyncio.Event(), RoutingBroker(), scratch / "state"
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    (rules := scratch / "rules").mkdir()
    # Applied rather than put in files, so that the editor can save them.
    with open_service(state, create=True) as service:
        today = datetime.now(UTC).date()
        service.apply(load_document([*RULES, *nightly_chain(today)], ""))
    async with (
        running(rules, state, broker, _SETTINGS) as engine,
        serving(engine, listener, _SETTINGS),
    ):
        while engine.supervisor.unready() and not engine.services.crash:
            await asyncio.sleep(0.05)
        engine.services.spawn(_trade(broker, scratch))
        # Until the shop's head start is counted, a console would chart it as one huge peak.
        await asyncio.sleep(_SETTLE_SECONDS)
        service, home = engine.service, engine.service.state
        service.backfill(FIRST_RULE, str(today - timedelta(days=DAYS - 1)), str(today))
        ticket = service.issue_ticket(service.grant_of(digest(home.token())))
        link = f"{home.address()}/console/sign-in?ticket={ticket}"
        print(
            f"The demo is running. This link signs one browser in, within two minutes:\n\n"
            f"  {link}\n\n"
            f"For another: ruleweir console --state {shlex.quote(str(state))}\n"
            "Ctrl-C stops it, and removes all that it wrote.",
            flush=True,
        )
        # Opening may not return until the browser is closed.
        threading.Thread(target=open_in_browser, args=[link], daemon=True).start()
        await engine.run_until(stop)


async def _trade(broker: RoutingBroker, scratch: Path) -> None:
    shop, weighed_at = Shop(time.time()), time.monotonic()
    while True:
        for exchange, key, bodies in shop.messages_until(time.time()):
            broker.send(exchange, key, bodies)
        await asyncio.sleep(_STEP_SECONDS)
        if time.monotonic() - weighed_at > _WEIGH_SECONDS:
            # A rule clears old files away, but a visitor may pause or edit it.
            while await asyncio.to_thread(_bytes_in, scratch) > _MOST_BYTES:
                await asyncio.sleep(_WEIGH_SECONDS)
            weighed_at = time.monotonic()


def _bytes_in(directory: Path) -> int:
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total
