"""The order in which one shard's runs of a rule go through their actions."""

from collections.abc import Callable, Collection, Iterable, Iterator

from ruleweir.model import Run

GROUP_BATCHES, GROUP_MESSAGES = 64, 16_000
"""A group of batches that share their calls ends with the one that reaches either limit."""
GROUPS_AT_ONCE = 2


def ahead_in_groups(messages: int) -> int:
    """How many batches of this size keep the groups full, while one more group commits."""
    return (GROUPS_AT_ONCE + 1) * min(GROUP_BATCHES, GROUP_MESSAGES // max(messages, 1))


class RunOrder:
    """A shard's open runs. It admits `instances` batches at once, in the order they were started.

    With order by key it admits one, oldest messages first, and none while a batch is parked.
    `on_admit` is called with the id of each run that is admitted.
    """

    def __init__(self, on_admit: Callable[[str], None], instances: int, by_key: bool) -> None:
        self.started: dict[str, Run] = {}
        self.parked: dict[str, Run] = {}
        self.failing: set[str] = set()
        """The started runs whose last attempt failed."""
        self._due: list[Run] = []
        """The runs that are stored as running, and wait for room to resume."""
        self.carried: set[str] = set()
        """The waiting runs that an admitted one is committing too. None of them is admitted."""
        self._waiting: dict[str, Run] = {}
        self._admitted: set[str] = set()
        self._on_admit = on_admit
        self.configure(instances, by_key)

    def configure(self, instances: int, by_key: bool) -> None:
        self._instances, self._by_key = instances, by_key
        self._admit()

    def running(self) -> list[Run]:
        return [*self.started.values(), *self._due]

    def first_unparked(self) -> int | None:
        """The first message that a running run still needs."""
        return min((run.first for run in self.running() if run.messages), default=None)

    def needed_ranges(self) -> list[tuple[int, int]]:
        """The ranges of the spool that open runs still need."""
        runs = (*self.running(), *self.parked.values())
        return [(run.first, run.first + run.messages) for run in runs if run.messages]

    def is_behind(self, run: Run, group: Collection[str] = ()) -> bool:
        """Whether a batch of older messages has yet to finish the action that this run is at.

        The runs in its own `group` do not count.
        """
        return any(
            one.messages and one.first < run.first and _actions_done(one) <= _actions_done(run)
            for one in (*self.running(), *self.parked.values())
            if one.id not in group
        )

    def next_in_line(self) -> Iterator[str]:
        """The runs that would be admitted next, in that order."""
        return (run_id for run_id in self._waiting if run_id not in self.carried)

    def carry(self, run_ids: Iterable[str]) -> None:
        self.carried.update(run_ids)

    def put_down(self, run_ids: Iterable[str]) -> None:
        """These are no longer carried. Those that have not finished keep their place in line."""
        for run_id in run_ids:
            self.carried.discard(run_id)
            if self.started[run_id].finished_at is not None:
                del self._waiting[run_id]
        self._admit()

    def prepared_after(self, run: Run) -> tuple[object, ...]:
        """The data of the later batches whose work for the same action is prepared and stored."""
        if not (own := run.prepared):
            return ()
        return tuple(
            stage.data
            for one in self.started.values()
            if one.first > run.first and one.messages and one.id not in self.failing
            if (stage := one.prepared) and stage.digest == own.digest
        )

    def room(self, ahead: int) -> int:
        """How many new batches may start, if `ahead` may prepare before they are admitted."""
        return 0 if self._due else self._vacancies(ahead)

    def adopt(self, runs: Iterable[Run]) -> None:
        """Take open runs as they are in the store: at a start, with a lease, or after a retry."""
        for run in runs:
            if run.parked:
                self.parked[run.id] = run
            else:
                self.parked.pop(run.id, None)
                self._due.append(run)
        self._due.sort(key=lambda run: run.first)
        self._admit()

    def disown(self) -> bool:
        """Forget the runs that go with the rule's lease, unless one of them is running."""
        if not all(run.node for run in self.running()):
            return False
        self.parked = {id_: run for id_, run in self.parked.items() if run.node}
        return True

    def next_to_resume(self, ahead: int) -> Run | None:
        if not self._due:
            return None
        run = self._due[0]
        # Under order by key, the started runs may all be waiting for this one.
        is_awaited = self._by_key and any(run.first < one.first for one in self.started.values())
        return run if not run.messages or is_awaited or self._vacancies(ahead) else None

    def start(self, run: Run) -> None:
        """A run with no messages has no order to keep, and is admitted at once."""
        self._due = [one for one in self._due if one.id != run.id]
        self.started[run.id] = run
        if not run.messages:
            return self._on_admit(run.id)
        self._waiting[run.id] = run
        return self._admit()

    def let_next_in(self, run_id: str) -> None:
        self._admitted.discard(run_id)
        self._waiting.pop(run_id, None)
        self._admit()

    def finish(self, run: Run) -> None:
        del self.started[run.id]
        self.failing.discard(run.id)
        if run.parked:
            self.parked[run.id] = run
        self.let_next_in(run.id)

    def _width(self) -> int:
        if not self._by_key:
            return self._instances
        return 0 if any(run.messages for run in self.parked.values()) else 1

    def _vacancies(self, ahead: int) -> int:
        ahead = 0 if self.failing or self._by_key else ahead
        return max(self._width() + ahead - len(self.started), 0)

    def _admit(self) -> None:
        if self._by_key:
            self._waiting = dict(sorted(self._waiting.items(), key=lambda item: item[1].first))
        while len(self._admitted) < self._width() and (run_id := next(self.next_in_line(), None)):
            if self._by_key and self._due and self._due[0].first < self._waiting[run_id].first:
                return
            del self._waiting[run_id]
            self._admitted.add(run_id)
            self._on_admit(run_id)


def _actions_done(run: Run) -> int:
    return len(run.stages) - bool(run.prepared)
