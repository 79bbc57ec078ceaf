"""Runs as users are shown them."""

from collections.abc import Mapping

from msgspec.structs import replace

from ruleweir.core.retries import can_be_retried
from ruleweir.language.secrets import mask, mask_definition
from ruleweir.model import Attempt, Run, RunStatus, Stage, to_iso
from ruleweir.replies import AttemptView, RunLink, RunView, StageView

MOST_SHOWN = 100
"""The limit on each of a run's lists of files, events and neighbours."""


def iso(millis: int | None) -> str | None:
    return None if millis is None else to_iso(millis)


def run_view(run: Run, name: str) -> RunView:
    time, has_failed = run.time, run.status is RunStatus.FAILED and run.failed_attempts
    return RunView(
        run.id,
        name,
        run.status.value,
        run.cause,
        to_iso(run.logical_time),
        iso(run.through),
        to_iso(run.created_at),
        iso(run.started_at),
        iso(run.finished_at),
        run.messages,
        run.dead_letters,
        run.parked,
        run.reason,
        list(map(_stage_view, run.stages)),
        run.earlier,
        run.failover,
        period_start=to_iso(time.start),
        period_end=to_iso(time.end),
        timezone=time.zone or "UTC",
        failed_action=attempt_view(run.failed_attempts[-1]) if has_failed else None,
        can_retry=can_be_retried(run),
    )


def _stage_view(stage: Stage) -> StageView:
    files = stage.data.get("files") if isinstance(stage.data, dict) else None
    urls = [mask(str(url)) for url in files[:MOST_SHOWN]] if isinstance(files, list) else []
    return StageView(stage.type, stage.state, stage.text, stage.seconds, urls)


def detailed_view(
    run: Run, before: list[Run], after: list[Run], names: Mapping[str, str]
) -> RunView:
    """A run with its attempts, its input and its neighbours. `names` has all their rules."""

    def link(one: Run) -> RunLink:
        return RunLink(one.id, names[one.rule], one.status.value, to_iso(one.logical_time))

    successes = [
        Attempt(one.type, at, one.attempt, one.started_at or 0, run.part, seconds=one.seconds)
        for at, one in enumerate(run.stages)
        if one.state == "done"
    ]
    attempts = sorted(
        (*run.failed_attempts, *successes), key=lambda one: (one.part, one.position, one.number)
    )
    return replace(
        run_view(run, names[run.rule]),
        attempts=list(map(attempt_view, attempts)),
        payload=mask_definition(run.input.payload),
        events=[mask_definition(event.public()) for event in run.input.events[:MOST_SHOWN]],
        event_count=len(run.input.events),
        before=list(map(link, before)),
        after=list(map(link, after)),
    )


def attempt_view(one: Attempt) -> AttemptView:
    return AttemptView(
        *(one.action, one.position, one.number, iso(one.started_at or None)),
        *(one.part, one.failover, one.seconds, one.error),
    )
