"""The real engine on a stream of bodies, with no broker: for `try`, `demo` and users' tests."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ruleweir.adapters.memory import MemoryBroker
from ruleweir.app import Engine, Settings, running
from ruleweir.errors import NeedsAttention
from ruleweir.language.rule_model import fold, look_up
from ruleweir.language.secrets import unseal
from ruleweir.local.chain import Followed, follow
from ruleweir.model import DeadLetter, LetterQuery, Outgoing, Run, RunStatus
from ruleweir.replies import RuleStatus, TransformSample
from ruleweir.rules.files import Definition, load_document
from ruleweir.rules.rule import Rule
from ruleweir.service import open_service

_MOST_RUNS = 10_000
_MOST_DEAD_LETTERS = 1000


@dataclass(frozen=True)
class Outcome:
    status: RuleStatus
    runs: list[Run]
    dead_letters: list[DeadLetter]
    """The first thousand dead letters."""
    published: list[tuple[str, Outgoing]]
    """What its actions published, with the exchanges."""
    transforms: list[TransformSample]
    followed: Sequence[Followed] = ()
    """What the rules did that transform its datasets."""

    @property
    def files(self) -> list[Path]:
        found = (unseal(stage.data) for run in self.runs for stage in run.stages)
        return [
            Path(path) for data in found if isinstance(data, dict) for path in data.get("files", ())
        ]


def run_offline(
    document: dict[str, Any],
    groups: Iterator[list[bytes]],
    on_progress: Callable[[RuleStatus], None],
    base: str = "",
    followers: Sequence[Definition] = (),
) -> Outcome:
    """Feed one rule all the bodies, close its last window, and wait for its runs.

    The `followers` then run, one after another, over the partitions that have been written.
    """
    schedule, given = (dict(look_up(document, key) or {}) for key in ("schedule", "input"))
    document = _without(document, "status", "schedule", "input") | {
        "schedule": _without(schedule, "starttime"),
        # Only a real stream has offsets.
        "input": {"type": "MQ", "MQName": "stream"}
        if fold(look_up(given, "type") or "") == "stream"
        else _without(given, "shards") or None,
    }
    rule = (definitions := load_document(document, "rule", base))[0].rule
    with tempfile.TemporaryDirectory(prefix="ruleweir-") as scratch:
        rules = Path(scratch, "rules")
        rules.mkdir()
        with open_service(Path(scratch, "state"), create=True) as service:
            service.apply(definitions)

        async def main() -> Outcome:
            broker = MemoryBroker(groups)
            settings = Settings(events_exchange="", reports_queue="", keeps_samples=True)
            async with running(rules, Path(scratch, "state"), broker, settings) as engine:
                outcome = await _run_to_end(engine, broker, rule, on_progress)
                return replace(outcome, followed=await follow(engine, rule, followers))

        return asyncio.run(main())


async def _run_to_end(
    engine: Engine, broker: MemoryBroker, rule: Rule, on_progress: Callable[[RuleStatus], None]
) -> Outcome:
    service, command = engine.service, None
    service.reads_spools = True
    while True:
        if failure := broker.failure or engine.services.crash:
            raise failure
        if command is None and (broker.exhausted.is_set() or not rule.input):
            command = (service.trigger if rule.plan else service.flush)(rule.name).request
            engine.supervisor.nudge()
        is_carried_out = command is not None and not service.store.has_command(command)
        status = await asyncio.to_thread(service.status, rule.name)
        on_progress(status)
        if status.problem and "is full, so messages wait" not in status.problem:
            raise NeedsAttention(status.problem)
        if is_carried_out and not status.pending:
            runs = service.store.history(rule.key, _MOST_RUNS)[::-1]
            if failed := [run.reason for run in runs if run.status is RunStatus.FAILED]:
                raise NeedsAttention(failed[0])
            if not any(run.open for run in runs):
                await asyncio.to_thread(engine.services.notices.flush)
                letters = service.store.dead_letters(LetterQuery(), _MOST_DEAD_LETTERS)
                samples = engine.services.samples or {}
                shown = [samples[place] for place in rule.transforms() if place in samples]
                return Outcome(
                    service.status(rule.name), runs, list(letters.values()), broker.published, shown
                )
        await asyncio.sleep(0.03)


def _without(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in document.items() if fold(key) not in keys}
