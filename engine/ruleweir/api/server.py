"""Serving HTTP on the engine's own loop."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache

import uvicorn
from fastapi import FastAPI

from ruleweir.api.backlog import Backlog
from ruleweir.api.console import add_console
from ruleweir.api.data import add_datasets, add_letters
from ruleweir.api.guard import RequestGuard
from ruleweir.api.health import add_health
from ruleweir.api.history import add_history
from ruleweir.api.problems import explain_errors
from ruleweir.api.router import Router
from ruleweir.api.rules import add_rules
from ruleweir.api.runs import add_runs
from ruleweir.api.system import add_system
from ruleweir.app import Engine, Settings
from ruleweir.errors import Refused

# Longer than clients and load balancers keep an idle connection, so that they close it first.
# Otherwise a request can cross the closing, and fail.
IDLE_SECONDS = 75


def listen(address: str) -> socket.socket:
    host, _, port = address.strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise Refused(f'--listen "{address}" is not HOST:PORT. Write it as 127.0.0.1:8642.')
    host = host.strip("[]") or "127.0.0.1"
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, int(port)), family=family)
        # Connections inherit it. Without it, a reply's body waits 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise Refused(
            f"cannot listen on {address}: {reason}. Choose another with --listen."
        ) from None


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the engine's.


def build_app(engine: Engine, settings: Settings, is_closing: Callable[[], bool]) -> FastAPI:
    app = FastAPI(title="Ruleweir", version="1", docs_url=None, redoc_url=None)
    route, backlog = Router(app, engine.service), Backlog(engine.services)
    engine.services.spawn(backlog.run())
    explain_errors(app)
    add_health(app, engine)
    add_rules(route, engine.service, backlog, engine.rules, allows_code=settings.allows_api_code)
    add_runs(route, engine)
    add_history(route, engine.service)
    add_letters(route, engine)
    add_datasets(route, engine)
    add_system(route, engine, backlog, is_closing)
    add_console(app, engine.service)
    vars(app)["openapi"] = cache(route.openapi)
    return app


@asynccontextmanager
async def serving(
    engine: Engine, listener: socket.socket, settings: Settings
) -> AsyncIterator[None]:
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    reached = ("::1" if address.version == 6 else "127.0.0.1") if address.is_unspecified else host
    engine.service.ensure_own_token()
    engine.service.state.save_address(
        f"http://{f'[{reached}]' if ':' in reached else reached}:{port}"
    )
    app = build_app(engine, settings, lambda: server.should_exit)
    config = uvicorn.Config(
        RequestGuard(app, on_loopback=address.is_loopback),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=1,
    )
    server: _Server = _Server(config)
    task = engine.services.spawn(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await asyncio.wait([task], timeout=1.5)
