"""Queries about runs."""

from collections.abc import Sequence

import msgspec

from ruleweir.adapters.store.connection import Connection, Row, all_of
from ruleweir.adapters.store.database import Queries
from ruleweir.adapters.store.tables import IS_OPEN, IS_UNUSUAL
from ruleweir.model import Run, RunInput, RunStatus
from ruleweir.model.rates import steps_of_day

decode_run = msgspec.json.Decoder(Run).decode
_run_input = msgspec.json.Decoder(RunInput).decode
_WITH_INPUTS = "SELECT runs.record, run_inputs.record FROM runs LEFT JOIN run_inputs ON run = id"
_FORGOTTEN_AT_ONCE = 1000


def open_runs(
    connection: Connection, rules: Sequence[str], *, with_inputs: bool = False
) -> list[Run]:
    """Return the runs of these rules that are unfinished or parked, oldest first."""
    query = _WITH_INPUTS if with_inputs else "SELECT record FROM runs"
    rows = connection.rows(f"{query} WHERE {IS_OPEN} AND rule IN ?", rules)
    # Sorted here: with ORDER BY, SQLite walks the whole history instead of the open runs.
    return sorted(map(_run, rows), key=lambda run: (run.first, run.id))


def _run(row: Row) -> Run:
    run = decode_run(row[0])
    return msgspec.structs.replace(run, input=_run_input(row[1])) if row[1:] and row[1] else run


class RunQueries(Queries):
    def run(self, run_id: str) -> Run | None:
        rows = self._rows(f"{_WITH_INPUTS} WHERE id = ?", run_id)
        return _run(rows[0]) if rows else None

    def newest_run_id(self) -> str:
        return self._value("SELECT max(id) FROM runs") or ""

    def run_after(self, rule: str, run_id: str) -> str:
        """The id of the rule's next run; empty if there is none yet."""
        query = "SELECT id FROM runs WHERE rule = ? AND id > ? ORDER BY id LIMIT 1"
        return self._value(query, rule, run_id) or ""

    def history(
        self,
        rule: str | None,
        limit: int,
        *,
        status: RunStatus | None = None,
        before: str = "",
        first: int | None = None,
        last: int | None = None,
    ) -> list[Run]:
        """List runs, newest first. `first` and `last` bound their logical times, inclusively.

        The other filters use an index, so a page is quick at any size.
        """
        where, values = all_of(
            {"rule = ?": rule, "id < ?": before or None, "status = ?": status and status.value}
            | {"logical_time >= ?": first, "logical_time <= ?": last}
        )
        if status is RunStatus.RUNNING:
            where += f" AND id IN (SELECT id FROM runs WHERE {IS_OPEN})"
        elif status not in (None, RunStatus.COMPLETED):
            where += f" AND {IS_UNUSUAL}"
        query = f"SELECT record FROM runs WHERE {where} ORDER BY id DESC LIMIT ?"
        return list(map(decode_run, self._column(query, *values, limit)))

    def chain(self, run_id: str, limit: int) -> tuple[list[Run], list[Run]]:
        """The runs whose events fired this one, and those that its own events fired."""
        query = """
            SELECT record FROM runs WHERE id IN (SELECT {} FROM run_links WHERE {} = ?)
            ORDER BY id LIMIT ?
        """
        with self.database.reading() as connection:
            before = connection.column(query.format("upstream", "run"), run_id, limit)
            after = connection.column(query.format("run", "upstream"), run_id, limit)
        return list(map(decode_run, before)), list(map(decode_run, after))

    def covered_times(self, rule: str, first: int, last: int) -> set[int]:
        """The logical times in a range that have a run which completed or is still open."""
        query = """
            SELECT logical_time FROM runs
            WHERE rule = ? AND logical_time BETWEEN ? AND ? AND (open OR status = 'COMPLETED')
        """
        return set(self._column(query, rule, first, last))

    def count_runs_by_time(self, rule: str, first: int, end: int) -> list[tuple[int, str, int]]:
        """Count a range's runs by the quarter of an hour of their logical time, and by status.

        A day is made of whole quarters in every time zone.
        """
        query = """
            SELECT (logical_time - ?) / 900000, status, count(*) FROM runs
            WHERE rule = ? AND logical_time >= ? AND logical_time < ? GROUP BY 1, 2
        """
        rows = self._rows(query, first, rule, first, end)
        return [(first + quarter * 900_000, status, count) for quarter, status, count in rows]

    def forget_runs(
        self, rules: list[str] | None, before: str, at_least: int, at_most: int
    ) -> None:
        if rules is None:
            overgrown = """
                SELECT rule FROM runs GROUP BY rule
                HAVING count(*) > ? OR count(*) > ? AND min(id) < ?
            """
            rules = self._column(overgrown, at_most, at_least, before)
        newest = "SELECT id FROM runs WHERE rule = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        for rule in rules:
            with self.database.reading() as connection:
                if not (spared := connection.value(newest, rule, min(at_least, at_most) - 1)):
                    continue
                last_allowed = connection.value(newest, rule, at_most - 1) or ""
            self._delete_runs(rule, max(min(before, spared), last_allowed))

    def forget_rule(self, rule: str) -> None:
        """Delete a rule's history. Its message totals stay, since they number its spool."""
        self._delete_runs(rule, "g")  # Ids are hexadecimal.
        steps = steps_of_day(self.database.clock())
        with self.database.writing() as connection:
            connection.run("UPDATE progress SET runs = 0 WHERE rule = ?", rule)
            connection.run("DELETE FROM rates WHERE step IN ? AND rule = ?", steps, rule)

    def _delete_runs(self, rule: str, before: str) -> None:
        """Delete ended runs in short transactions, so that new runs are recorded in between."""
        old = "SELECT id FROM runs WHERE rule = ? AND id < ? AND NOT open LIMIT ?"
        while True:
            ids = self._column(old, rule, before, _FORGOTTEN_AT_ONCE)
            if not ids:
                return
            with self.database.writing() as connection:
                for table in ("run_inputs", "run_logs", "run_links"):
                    connection.run(f"DELETE FROM {table} WHERE run IN ?", ids)
                connection.run("DELETE FROM runs WHERE id IN ?", ids)
