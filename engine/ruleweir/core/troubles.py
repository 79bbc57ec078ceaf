"""What a rule's runs show to be wrong with it."""

from collections.abc import Sequence

from ruleweir.model import Run, RunStatus, to_datetime

_TICKS_HELD_UP = 3
_LONGEST_HOLD_UP = 86_400_000


def hold_up(open_runs: Sequence[Run], newest: Run | None, now: int) -> str:
    """Describe a run that goes on for so long that it keeps later ones from starting, if any does.

    One skipped tick is enough, since its work is lost. A queue is allowed a few ticks, or a day.
    """
    going = [run for run in open_runs if run.status is RunStatus.RUNNING and run.started_at]
    if not going or not newest:
        return ""
    oldest = min(going, key=lambda run: run.id)
    began = oldest.started_at or now
    behind = [
        run for run in open_runs if run.status is RunStatus.WAITING and run.created_at > began
    ]
    if newest.status is RunStatus.SKIPPED and newest.cause == "tick" and newest.created_at > began:
        effect = "ticks are being skipped"
    elif sum(run.cause == "tick" for run in behind) >= _TICKS_HELD_UP or any(
        now - run.created_at >= _LONGEST_HOLD_UP for run in behind
    ):
        effect = "later runs are piling up"
    else:
        return ""
    return (
        f"run {oldest.id} has been going since {to_datetime(began):%Y-%m-%d %H:%M:%S} UTC, and "
        f'{effect}. If it hangs, cancel it and give its action a "timeout".'
    )


def last_failure(last_outcome: Run | None, edited_at: int) -> str:
    """Why the rule's last run failed. It stands until a run completes or the rule is edited."""
    if not last_outcome or last_outcome.status is not RunStatus.FAILED:
        return ""
    return last_outcome.reason if (last_outcome.finished_at or 0) >= edited_at else ""
