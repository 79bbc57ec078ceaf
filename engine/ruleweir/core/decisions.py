"""The runs that an agenda has made or changed since they were last stored."""

from collections.abc import Callable

from ruleweir.model import Run, RunInput, RunStatus, RunTime


class Decisions:
    """The new and changed runs that must be stored together with the trigger's state."""

    def __init__(self, rule: str, new_id: Callable[[], str]) -> None:
        self.made: dict[str, Run] = {}
        self.changed: dict[str, Run] = {}
        self._rule, self._new_id = rule, new_id

    def make(self, cause: str, time: RunTime, now: int, inputs: RunInput, run_id: str = "") -> Run:
        run = Run(
            run_id or self._new_id(),
            self._rule,
            cause,
            time.logical,
            RunStatus.WAITING,
            now,
            input=inputs,
            period=(time.start, time.end),
            timezone=time.zone,
        )
        self.made[run.id] = run
        return run

    def record(self, run: Run) -> Run:
        (self.made if run.id in self.made else self.changed)[run.id] = run
        return run
