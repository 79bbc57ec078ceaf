"""Operations on the whole: its overview, nodes, events, reports and tokens."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import msgspec
from fastapi import Header, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from msgspec import Meta

from ruleweir.api.backlog import Backlog
from ruleweir.api.router import LARGEST_ID, Name, Router, authorize
from ruleweir.api.totals import Totals, TotalsCache
from ruleweir.app import Engine
from ruleweir.errors import RuleweirError
from ruleweir.replies import Dismissed, Graph, NodeView, Overview, Role, TokenView
from ruleweir.service import Service
from ruleweir.service.tokens import Grant, digest

Report = Annotated[dict[str, Any], Meta(description='It has the "kind" status or partition.')]
_POLL_SECONDS = 0.2
_CHECK_SECONDS = 5


def add_system(
    route: Router, engine: Engine, backlog: Backlog, is_closing: Callable[[], bool]
) -> None:
    service, totals_cache = engine.service, TotalsCache(engine.service, backlog)

    @route("GET", "/overview", "read")
    def get_overview() -> Overview:
        """The store's time, the next rule due, the nodes, and what is in trouble."""
        overview = service.overview()
        overview.troubled[:] = map(backlog.added_to, overview.troubled)
        return overview

    @route("DELETE", "/notices", "admin")
    def dismiss_notices(rule: str = "", kind: str = "", subject: str = "") -> Dismissed:
        """Hide a rule's notices, or with no rule the engine's, until they are news again."""
        return service.dismiss(rule, kind=kind, subject=subject)

    @route("GET", "/totals", "read")
    def get_totals() -> Totals:
        """The message counts of all inputs. With thousands of rules, they may be seconds old."""
        return totals_cache.totals()

    @route("GET", "/graph", "read")
    def get_graph() -> Graph:
        return service.graph()

    @route("GET", "/nodes", "read")
    def list_nodes() -> list[NodeView]:
        return service.nodes()

    @route("DELETE", "/nodes/{node}", "admin")
    def forget_node(node: Name) -> None:
        """Give up on a lost node, and on the messages in its spools."""
        service.forget_node(node)

    @route("POST", "/reports", "report", takes=Report)
    async def report(body: bytes) -> bool:
        """Record an outside program's status or partition. False if it is a repeat."""
        fresh = await run_in_threadpool(service.report, body)
        engine.supervisor.nudge()
        return fresh

    @route("GET", "/events", "read")
    def stream_events(
        request: Request,
        last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None,
    ) -> Response:
        """Server-sent events from now on, or from `Last-Event-ID` as far as they are still kept."""
        after = service.store.latest()[2] if last_event_id is None else last_event_id
        check = partial(authorize, service, request, "read")
        events = _events(service, after, check, is_closing)
        return StreamingResponse(events, media_type="text/event-stream")

    @route("GET", "/token", None)
    def get_own_token(grant: Grant) -> TokenView:
        """The name and role of the token that asks."""
        return grant.view()

    @route("GET", "/tokens", "admin")
    def list_tokens() -> list[TokenView]:
        return service.tokens()

    @route("POST", "/tokens/{name}", "admin")
    def create_token(name: Name, role: Role) -> TokenView:
        """This reply is the only one that has the token itself."""
        return service.create_token(name, role)

    @route("DELETE", "/tokens/{name}", "admin")
    def revoke_token(name: Name) -> None:
        service.revoke_token(name)

    @route("POST", "/tickets", "read")
    def create_ticket(grant: Grant) -> str:
        """For one visit to /console/sign-in?ticket=…, within two minutes."""
        return service.issue_ticket(grant)

    @route("DELETE", "/session", "read")
    def end_session(request: Request) -> None:
        """Sign out the browser that asks."""
        service.end_session(digest(request.headers["authorization"].partition(" ")[2].strip()))


async def _events(
    service: Service, after: int, check: Callable[[], object], is_closing: Callable[[], bool]
) -> AsyncIterator[bytes]:
    checked_at = 0.0
    with suppress(RuleweirError):  # A revoked token, or a store that is down, ends the stream.
        while not is_closing():
            if time.monotonic() - checked_at > _CHECK_SECONDS:
                await run_in_threadpool(check)
                checked_at = time.monotonic()
                yield b"id: %d\n\n" % after
            groups = await run_in_threadpool(service.store.event_groups, after, 1000)
            for after, events in groups.items():
                public = (event.public() for event in events if event.is_public)
                texts = (b"data: " + msgspec.json.encode(event) for event in public)
                yield b"\n\n".join(texts) + b"\nid: %d\n\n" % after
            await asyncio.sleep(0 if groups else _POLL_SECONDS)
