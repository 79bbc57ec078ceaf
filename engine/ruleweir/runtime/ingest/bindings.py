"""A rule's queue and bindings on the broker: making them, and making them again."""

import asyncio
from contextlib import suppress

import msgspec
from xxhash import xxh3_64_hexdigest

from ruleweir import log
from ruleweir.errors import RuleweirError
from ruleweir.language.secrets import UnsetVariable, seal, unseal
from ruleweir.model import Binding, Lifecycle, Topology, to_iso
from ruleweir.model.ports import Session
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.health import Health
from ruleweir.runtime.services import Services

_MARKER = "ruleweir.marker."
_CLOSE_SECONDS = 1


class Bindings:
    """The bindings that one version of a rule wants. With no topology, it wants none.

    AMQP cannot tell whether a binding exists. So a marker is bound to the input's exchange: an
    empty exchange that the broker deletes with it, and whose absence then shows the gap.
    """

    def __init__(
        self, services: Services, current: CurrentRule, health: Health, topology: Topology | None
    ) -> None:
        self._services, self._health, self._topology = services, health, topology
        self._rule = current.rule.key
        key = f"{self._rule}\n{current.shard}" if current.shard else self._rule
        self._key = f"bindings:{key}"
        self._wanted = list(topology.bindings) if topology else []
        self.exchange = next((b.exchange for b in self._wanted if b.kind in ("", "onward")), "")
        name = xxh3_64_hexdigest(f"{key}\n{topology and topology.queue}\n{self.exchange}".encode())
        self._marker = Binding(self.exchange, _MARKER + name, kind="onward")
        self._may_mark = bool(self.exchange) and not self.exchange.startswith("amq.")
        self.is_marked = False
        self.intact_at: int | None = None
        self._is_closed = False
        self._changing = asyncio.Lock()

    async def need_the_broker(self) -> bool:
        return bool(self._topology or (await self._load())[1])

    async def make(self, session: Session) -> None:
        """Bindings are recorded before they are made, and the new are made before the old go."""
        async with self._changing:
            version, bound = await self._load()
            self.is_marked = self._marker in bound
            wanted = self._wanted + [self._marker] * self.is_marked
            stale = [binding for binding in bound if binding not in wanted]
            if any(binding not in bound for binding in wanted):
                await self._save(version, wanted + stale)
                version += 1
            await self._unbind(session, [one for one in stale if one.kind == "shard"])
            await self._declare(session)
            await self._unbind(session, [one for one in stale[::-1] if one.kind != "shard"])
            if self._topology:
                await session.declare_shards(self._topology)
            # The marker is recorded after it is made, so that only a real gap finds it missing.
            if (made := self._wanted + [self._marker] * self.is_marked) != wanted or stale:
                await self._save(version, made)
        if self.exchange and not self._is_closed:
            self._services.binding_watch.add(self)

    async def look(self, session: Session) -> int | None:
        now = self._services.clock()
        name = self._marker.exchange if self.is_marked else self.exchange
        return now if await session.has_exchange(name) else None

    async def restore(self, session: Session) -> None:
        """Make again what is gone, unless the rule has been removed or changed elsewhere."""
        services = self._services
        async with self._changing:
            stored = await services.in_worker(services.store.rule, self._rule)
            version, bound = await self._load()
            recorded = [one for one in bound if one != self._marker]
            is_current = len(recorded) == len(self._wanted) and all(
                one in recorded for one in self._wanted
            )
            is_active = stored is not None and stored.lifecycle is Lifecycle.ACTIVE
            if self._is_closed or not (self._topology and is_current and is_active):
                return
            try:
                await self._declare(session)
                await session.declare_shards(self._topology)
            except RuleweirError as error:
                session.check()
                if not self._is_closed:
                    self._health.report("bindings", str(error))
                return
            newest, bound = await self._load()
            if newest != version:
                # Another node has applied an edit meanwhile. Ours will unbind what is on record.
                await self._save(newest, bound + [one for one in self._wanted if one not in bound])

    async def close(self) -> None:
        """Wait for a restoration that is under way, which could undo the next version's work."""
        self._is_closed = True
        self._services.binding_watch.remove(self)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS), self._changing:
                pass
        self._health.clear("bindings")

    async def _declare(self, session: Session) -> None:
        if not self._topology:
            return
        had_marker, now = self.is_marked, self._services.clock()
        gone = []
        if had_marker and not await session.has_exchange(self._marker.exchange):
            gone.append(f'the exchange "{self.exchange}"')
        gone += await session.declare(self._topology)
        if had_marker or self.intact_at:
            for what in dict.fromkeys(gone):
                self._report_gap(what)
        if self._may_mark:
            self.is_marked = self._may_mark = await session.declare_marker(self._marker)
        self.intact_at = now
        self._health.clear("bindings")

    def _report_gap(self, what: str) -> None:
        now = to_iso(self._services.clock())
        when = f"between {to_iso(self.intact_at)} and {now}" if self.intact_at else f"before {now}"
        self._services.notices.report(
            self._rule,
            "input-gap",
            f"{what} was deleted {when}, and the rule's input has been restored. Messages that "
            "were in it or sent to it meanwhile did not reach the rule. Publish them again.",
            subject=what,
            count=1,
        )

    async def _unbind(self, session: Session, bindings: list[Binding]) -> None:
        for binding in bindings:
            await session.unbind(binding)
            if not binding.exchange.startswith(_MARKER):
                rule = self._health.name
                log.info("intake.unbound", rule=rule, queue=binding.queue, key=binding.key)

    async def _load(self) -> tuple[int, list[Binding]]:
        version, stored = await self._services.in_worker(self._services.store.load, self._key)
        bindings = []
        for entry in stored or ():
            try:
                bindings.append(msgspec.convert(unseal(entry), Binding))
            except UnsetVariable as error:
                log.warning("intake.binding_left", rule=self._health.name, reason=error)
        return version, bindings

    async def _save(self, version: int, bindings: list[Binding]) -> None:
        value = seal(msgspec.to_builtins(bindings))
        await self._services.in_worker(self._services.store.save, self._key, version, value)
