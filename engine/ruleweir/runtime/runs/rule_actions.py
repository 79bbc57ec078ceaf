"""A rule's action objects, and what they are told about a run."""

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable, Iterable, Sequence
from copy import deepcopy
from datetime import UTC
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from ruleweir import log
from ruleweir.action import Action, Context, Failure, Result
from ruleweir.errors import describe
from ruleweir.language.secrets import unseal
from ruleweir.model import Event, Run, Stage, to_datetime
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class
from ruleweir.rules.datasets import open_dataset
from ruleweir.runtime.batching.shard_spool import ShardSpool
from ruleweir.runtime.current_rule import CurrentRule
from ruleweir.runtime.runs.announcer import Announcer
from ruleweir.runtime.runs.state_lock import StateLock
from ruleweir.runtime.runs.transformers import Transformers
from ruleweir.runtime.services import Services


class RuleActions:
    """Builds each action at its first use, and closes it once no attempt needs it."""

    def __init__(self, services: Services, current: CurrentRule, shard: ShardSpool) -> None:
        self.announcer = Announcer(services, current, shard.hops)
        self.state_lock = StateLock(services, current.rule.key, shard)
        self.transformers = Transformers(services.store, current, services.samples)
        self._services, self._current, self._shard = services, current, shard
        self._built: dict[str, Action[Any]] = {}
        self._users: Counter[str] = Counter()
        self._wanted = {spec.digest for spec in (*current.rule.actions, *current.rule.failover)}
        self._building = asyncio.Lock()

    @property
    def any_to_close(self) -> bool:
        return any(map(_needs_closing, self._built.values()))

    def peek(self, spec: ActionSpec) -> Action[Any] | None:
        return self._built.get(spec.digest)

    def using(self, spec: ActionSpec) -> "_Use":
        """`async with` this gives the action, and keeps it open."""
        return _Use(self, spec)

    async def take(self, spec: ActionSpec) -> Action[Any]:
        digest = spec.digest
        self._users[digest] += 1
        if digest not in self._built:
            try:
                async with self._building:
                    if digest not in self._built:
                        self._built[digest] = await self._services.in_worker(_build, spec)
            except BaseException:
                self.give_back(spec)
                raise
        return self._built[digest]

    def give_back(self, spec: ActionSpec) -> None:
        self._users[spec.digest] -= 1
        if spec.digest not in self._wanted:
            self._close_unused()

    def keep(self, specs: Iterable[ActionSpec]) -> list[asyncio.Future[None]]:
        """Close the others. Returns the closings that begin now."""
        self._wanted = {spec.digest for spec in specs}
        self.transformers.forget()
        return self._close_unused()

    def context(
        self,
        run: Run,
        *,
        repeated: bool,
        failure: Failure | None = None,
        step: str = "",
        behind: bool = False,
        earlier: Sequence[Stage] | None = None,
        **more: Any,
    ) -> Context:
        """`earlier` has the stages of the earlier actions, by default all that are done.

        `more` has further fields of the context.
        """
        done = [stage for stage in run.stages if stage.state == "done"] if run.stages else []
        services, given, rule = self._services, run.input, self._current.rule
        cancelled, payload = threading.Event(), given.part(run.part)
        earlier = done if earlier is None else earlier
        return Context(
            rule=rule.name,
            stored_as=rule.key,
            clock=services.clock,
            run_id=run.id,
            idempotency_key=f"{run.id}-{step or len(done)}" + (f"-{run.part}" if run.part else ""),
            logical_time=to_datetime(run.logical_time),
            period=run.period and (to_datetime(run.period[0]), to_datetime(run.period[1])),
            timezone=ZoneInfo(run.timezone) if run.timezone else UTC,
            state=services.store,
            broker=services.broker,
            # Copies, since the rule's next run is given the same objects.
            payload=payload if payload is None else deepcopy(payload),
            properties=deepcopy(given.properties) if given.properties else {},
            events=tuple(map(_unsealed, given.events)),
            owner=rule.owner,
            callback_reference=rule.callback_reference,
            results=tuple(map(_result_of, earlier)),
            failure=failure,
            open_dataset=partial(open_dataset, services.store, services.notices, cancelled),
            behind=behind,
            hops=self.announcer.hops_of(run),
            settled_until=self._shard.settled_until,
            repeated=repeated,
            cancelled=cancelled,
            notices=services.notices.of(run.rule),
            **more,
        )

    def _close_unused(self) -> list[asyncio.Future[None]]:
        unused = [key for key in self._built if key not in self._wanted and not self._users[key]]
        actions = [self._built.pop(key) for key in unused]
        return [self._services.in_worker(_close, one) for one in actions if _needs_closing(one)]


class _Use:
    """A class, since the loop registers each asynchronous generator, and every step needs one."""

    def __init__(self, actions: RuleActions, spec: ActionSpec) -> None:
        self._actions, self._spec = actions, spec

    def __aenter__(self) -> Awaitable[Action[Any]]:
        return self._actions.take(self._spec)

    async def __aexit__(self, *_: object) -> None:
        self._actions.give_back(self._spec)


def _unsealed(event: Event) -> Event:
    """An outside program's name for a partition is stored as it came, so it must stay text."""
    partition = event.partition if event.reported else unseal(event.partition)
    return replace(event, path=unseal(event.path), partition=partition)


def _result_of(stage: Stage) -> Result:
    return Result(stage.text, data=unseal(stage.data), hands_on=stage.hands_on)


def _build(spec: ActionSpec) -> Action[Any]:
    return action_class(spec.type)(spec.settings())


def _needs_closing(action: Action[Any]) -> bool:
    return type(action).close is not Action.close


def _close(action: Action[Any]) -> None:
    try:
        action.close()
    except Exception as error:
        log.warning("action.close_failed", action=type(action).__name__, reason=describe(error))
