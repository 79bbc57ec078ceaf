"""Runs: starting them by hand, following them, and stopping them."""

import secrets
import time
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import UNSET

from ruleweir.core.placement import nodes_with
from ruleweir.core.retries import can_be_retried
from ruleweir.errors import NotFound, Refused
from ruleweir.model import Command, Run, RunIds, RunStatus, ShardId
from ruleweir.replies import LogPage, LogPart, Page, Receipt, RunView, Watch
from ruleweir.service.base import ServiceBase, page_size
from ruleweir.service.run_views import MOST_SHOWN, attempt_view, detailed_view, run_view

_LOG_CHUNKS_IN_A_PAGE = 100
_AFTER = ">"


def _checked_time(written: str) -> str:
    """The engine reads it, since that knows the zone of the rule and of those before it."""
    from ruleweir.language.fields import parse_time

    try:
        parse_time(written)
    except ValueError as error:
        raise Refused(str(error)) from None
    return written


class RunService(ServiceBase):
    def history(
        self,
        name: str | None = None,
        *,
        status: str | None = None,
        first: str = "",
        last: str = "",
        cursor: str = "",
        limit: int = 20,
    ) -> Page[RunView]:
        """List runs, newest first. `first` and `last` bound their logical times, inclusively."""
        snapshot, start, end = None if name is None else self._find(name), None, None
        if first or last:
            from ruleweir.rules.forecast import logical_range

            # A rule that follows others has their zone, which only its runs know.
            latest = snapshot.last_run if snapshot else None
            start, end = logical_range(first, last, latest.timezone if latest else "")
        if status and status.upper() not in RunStatus.__members__:
            raise Refused(f'"{status}" is not a status. Use one of: {", ".join(RunStatus)}.')
        wanted = RunStatus(status.upper()) if status else None
        runs = self.store.history(
            snapshot.rule.key if snapshot else None,
            page_size(limit) + 1,
            status=wanted,
            before=cursor,
            first=start,
            last=end,
        )
        names = self.store.rule_names({run.rule for run in runs})
        views = [run_view(run, names[run.rule]) for run in runs[:limit]]
        return Page(views, views[-1].id if runs[limit:] else None)

    def run(self, run_id: str) -> RunView:
        run = self._run(run_id)
        before, after = self.store.chain(run.id, MOST_SHOWN)
        names = self.store.rule_names({one.rule for one in (run, *before, *after)})
        return detailed_view(run, before, after, names)

    def logs(self, run_id: str, *, cursor: int = 0) -> LogPage:
        """What a run's commands and functions have printed, from a cursor on."""
        run = self._run(run_id)  # First, since a run's end is stored after all of its log.
        found = list(self.store.logs(run.id, cursor, _LOG_CHUNKS_IN_A_PAGE + 1).items())
        chunks = dict(found[:_LOG_CHUNKS_IN_A_PAGE])
        parts = [
            LogPart(attempt_view(attempt), "".join(chunk.text for chunk in same))
            for attempt, same in groupby(chunks.values(), attrgetter("attempt"))
        ]
        has_more = len(found) > len(chunks)
        return LogPage(parts, max(chunks, default=cursor), has_more, run.finished_at is not None)

    def flush(self, name: str) -> Receipt:
        """Close the rule's open windows, on every node that is running."""
        snapshot = self._find(name)
        if not snapshot.rule.has_spool:
            raise Refused(f'"{snapshot.rule.name}" has no input, so no window. Trigger it instead.')
        self._require(snapshot, "Running", "Removed", "Archived", to="close its window")
        nodes = nodes_with(snapshot.rule.key, self._living(self.store.roster()[1]))
        return self._send(
            *(
                Command(snapshot.rule.key, "flush", {}, node, shard)
                for node in nodes or {self.store.node}
                for shard in range(snapshot.rule.shards)
            )
        )

    def retry(self, name_or_run: str) -> Receipt:
        """Resume a failed run at its failed action, with its own events, payload and time.

        Given a rule, it resumes all its parked batches or, if it has none, its last run.
        """
        if not (run := self.store.run(name_or_run.strip().lower())):
            snapshot = self._find(name_or_run)
            rule, run = snapshot.rule, snapshot.last_run
            if shards := {ShardId(one.node, one.shard) for one in snapshot.open_runs if one.parked}:
                return self._send(*(Command(rule.key, "retry", {}, *shard) for shard in shards))
            if not run or not can_be_retried(run):
                raise Refused(
                    f'"{rule.name}" has no parked batch, and its last run has not failed. '
                    "To retry an earlier run, give its id."
                )
        if not can_be_retried(run):
            state = f"is {run.status}" if run.started_at or run.open else "never started"
            raise Refused(
                f"run {run.id} {state}. Only one that failed or was cancelled can resume."
            )
        command = Command(run.rule, "retry", {"run": run.id}, run.node, run.shard)
        return Receipt(self.store.send([command]), run=run.id)

    def trigger(self, name: str, payload: Any = UNSET, *, logical_time: str = "") -> Receipt:
        """Start a run at once, whatever the policies say. The schedule does not move."""
        snapshot = self._find(name)
        self._require(snapshot, "Running", "Paused", "Stopped", to="be triggered")
        promised = (command.arguments.get("run", "") for command in self.store.commands())
        run_id = RunIds(max([*promised, self.store.newest_run_id()])).new(self.clock())
        arguments = {"run": run_id} | ({} if payload is UNSET else {"payload": payload})
        if logical_time:
            arguments["for"] = _checked_time(logical_time)
        return Receipt(
            self.store.send([Command(snapshot.rule.key, "trigger", arguments)]), run=run_id
        )

    def cancel(self, run_id: str) -> Receipt:
        """End a run. If it has a batch of messages, that is parked and never lost."""
        run = self._run(run_id)
        if run.finished_at is not None:
            raise Refused(f"run {run.id} has ended already, as {run.status}.")
        return self._send(Command(run.rule, "cancel", {"run": run.id}, run.node, run.shard))

    def wait(self, name_or_run: str, seconds: float | None = None) -> RunView | None:
        """Wait for a run to end and return it, or None if time runs out.

        Given a rule, it waits for the oldest run that has not ended, or else for the next.
        """
        deadline, cursor = None if seconds is None else time.monotonic() + seconds, ""
        while not (found := self.watch(name_or_run, cursor)).run:
            if deadline is not None and time.monotonic() >= deadline:
                break
            cursor = found.cursor
            time.sleep(0.05)
        return found.run

    def watch(self, name_or_run: str, cursor: str = "") -> Watch:
        """Poll once for `wait`. The cursor names the run or, until it exists, the one before."""
        if not cursor:
            # Commands are read first, or a trigger that just became a run would be missed.
            promised = [command.arguments.get("run") for command in self.store.commands()]
            cursor = name_or_run
            if name_or_run not in promised and not self.store.run(name_or_run):
                snapshot = self._find(name_or_run)
                going = (run.id for run in snapshot.open_runs if not run.parked)
                newest = snapshot.newest_run.id if snapshot.newest_run else ""
                cursor = min(going, default=_AFTER + newest)
        if cursor.startswith(_AFTER):
            rule = self.store.rule_named(name_or_run, or_formerly=True)
            cursor = (rule and self.store.run_after(rule.key, cursor[1:])) or cursor
        run = self.store.run(cursor)
        return Watch(self.run(cursor) if run and run.finished_at is not None else None, cursor)

    def report(self, data: bytes) -> bool:
        """Record an outside program's report. False if it is a repeat."""
        from ruleweir.rules.reports import read_report

        return self.store.report(read_report(data, secrets.token_hex(12), self.clock()))

    def _send(self, *commands: Command) -> Receipt:
        return Receipt(self.store.send(commands))

    def _run(self, run_id: str) -> Run:
        if run := self.store.run(run_id.strip().lower()):
            return run
        raise NotFound(f'"{run_id[:60]}" is not the id of a run. `ruleweir history` lists them.')
