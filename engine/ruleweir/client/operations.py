"""Every operation of the API. The names are those of the service beneath it."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from types import NoneType
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.json import encode

from ruleweir.client.calls import Items, Iteration, Operation, Steps, ask
from ruleweir.replies import (
    ActionView,
    Applied,
    BackfillProgress,
    Checked,
    ColumnView,
    ContentsView,
    DatasetView,
    Deleted,
    Dialect,
    Dismissed,
    Forecast,
    Graph,
    Grid,
    LetterCount,
    LetterView,
    LogPage,
    NodeView,
    Overview,
    Page,
    Rates,
    Receipt,
    Rehearsal,
    Role,
    RuleDetail,
    RuleKind,
    RuleStatus,
    RuleSummary,
    RunView,
    Tail,
    TokenView,
    Watch,
)

T = TypeVar("T")
Rules = Mapping[str, Any] | Sequence[Mapping[str, Any]]
_PAGE = 500
_LONGEST_WAIT = 25


def _all_pages(page_at: Callable[[str], Steps[Page[T]]]) -> Items[T]:
    cursor: str | None = ""
    while cursor is not None:
        page = yield from page_at(cursor)
        for item in page.items:  # noqa: UP028 (a list cannot be sent a reply)
            yield item
        cursor = page.next_cursor


def _iso(moment: datetime | str) -> str:
    return moment if isinstance(moment, str) else moment.isoformat()


class Operations:
    """The methods of both clients. A list comes by `Page`, or whole from its `iter_` method."""

    url: str

    @Operation
    def overview(self) -> Steps[Overview]:
        """The store's time, the next rule due, the nodes, and what is in trouble."""
        return ask(Overview, "GET", "overview")

    @Operation
    def dismiss(self, name: str | None, *, kind: str = "", subject: str = "") -> Steps[Dismissed]:
        """Hide a rule's notices, or with no name the engine's, until they are raised anew."""
        chosen: dict[str, Any] = {"rule": name, "kind": kind, "subject": subject}
        return ask(Dismissed, "DELETE", "notices", **chosen)

    @Operation
    def graph(self) -> Steps[Graph]:
        return ask(Graph, "GET", "graph")

    @Operation
    def rates(self, name: str = "") -> Steps[Rates]:
        """The last 24 hours' rates and lag: of one rule, or else of all together."""
        return ask(Rates, "GET", "rates", rule=name)

    @Operation
    def nodes(self) -> Steps[list[NodeView]]:
        return ask(list[NodeView], "GET", "nodes")

    @Operation
    def forget_node(self, node: str) -> Steps[None]:
        return ask(NoneType, "DELETE", "nodes", node)

    @Operation
    def actions(self) -> Steps[list[ActionView]]:
        return ask(list[ActionView], "GET", "actions")

    # Rules

    @Operation
    def apply(
        self, rules: Rules, *, version: int | Sequence[int] = (), revive: bool = False
    ) -> Steps[list[Applied]]:
        """Create or update rules by name: all of them, or none. They are in the rule format.

        `version` is each rule's version as last read, or 0 for a new rule. With it, `Conflict` is
        raised for a rule that has changed or gone, and for an archived one unless `revive` is set.
        """
        versions = [version] if isinstance(version, int) else list(version)
        body = encode(rules)
        return ask(list[Applied], "POST", "rules", body=body, version=versions, revive=revive)

    @Operation
    def check(self, rules: Rules) -> Steps[Checked]:
        return ask(Checked, "POST", "check", body=encode(rules))

    @Operation
    def try_rule(self, rule: Mapping[str, Any], messages: Sequence[Any]) -> Steps[Rehearsal]:
        """Run a rule over JSON values. Its files are thrown away, and nothing else is performed."""
        lines = b"\n".join(map(encode, messages)).decode()
        body = encode({"rule": encode(rule).decode(), "messages": lines})
        return ask(Rehearsal, "POST", "try", body=body)

    @Operation
    def rules(
        self,
        *,
        status: str = "",
        search: str = "",
        kind: RuleKind | None = None,
        cursor: str = "",
        limit: int = 50,
    ) -> Steps[Page[RuleSummary]]:
        chosen: dict[str, Any] = {"status": status, "search": search, "kind": kind}
        return ask(Page[RuleSummary], "GET", "rules", cursor=cursor, limit=limit, **chosen)

    @Iteration
    def iter_rules(
        self, *, status: str = "", search: str = "", kind: RuleKind | None = None
    ) -> Items[RuleSummary]:
        page = Operations.rules.steps
        return _all_pages(
            lambda at: page(self, status=status, search=search, kind=kind, cursor=at, limit=_PAGE)
        )

    @Iteration
    def statuses(self) -> Items[RuleStatus]:
        """Every rule's status and message counts."""
        return _all_pages(lambda at: ask(Page[RuleStatus], "GET", "books", cursor=at, limit=_PAGE))

    @Operation
    def rule(self, name: str) -> Steps[RuleDetail]:
        return ask(RuleDetail, "GET", "rules", name)

    @Operation
    def forecast(self, name: str, *, count: int = 5, after: datetime | str = "") -> Steps[Forecast]:
        return ask(Forecast, "GET", "rules", name, "next", count=count, after=_iso(after))

    @Operation
    def pause(self, name: str) -> Steps[None]:
        return ask(NoneType, "POST", "rules", name, "pause")

    @Operation
    def resume(self, name: str) -> Steps[None]:
        return ask(NoneType, "POST", "rules", name, "resume")

    @Operation
    def archive(self, name: str) -> Steps[None]:
        return ask(NoneType, "POST", "rules", name, "archive")

    @Operation
    def delete(self, name: str) -> Steps[Deleted]:
        """Delete a rule. The reply names the queues that stay behind, and counts their messages."""
        return ask(Deleted, "DELETE", "rules", name)

    @Operation
    def rename(self, name: str, to: str) -> Steps[Applied]:
        """Rename a rule. It keeps its queue, pending messages, history, dead letters and files."""
        return ask(Applied, "POST", "rules", name, "rename", to=to)

    # Runs

    @Operation
    def history(
        self,
        name: str | None = None,
        *,
        status: str | None = None,
        first: datetime | str = "",
        last: datetime | str = "",
        cursor: str = "",
        limit: int = 20,
    ) -> Steps[Page[RunView]]:
        """A page of runs, newest first. `first` and `last` bound their logical times."""
        query: dict[str, Any] = {"first": _iso(first), "last": _iso(last), "cursor": cursor}
        status = status and status.upper()
        return ask(Page[RunView], "GET", "runs", rule=name, status=status, limit=limit, **query)

    @Iteration
    def iter_history(
        self,
        name: str | None = None,
        *,
        status: str | None = None,
        first: datetime | str = "",
        last: datetime | str = "",
    ) -> Items[RunView]:
        page = Operations.history.steps
        return _all_pages(
            lambda at: page(
                self, name, status=status, first=first, last=last, cursor=at, limit=_PAGE
            )
        )

    @Operation
    def run(self, run_id: str) -> Steps[RunView]:
        return ask(RunView, "GET", "runs", run_id)

    @Operation
    def logs(self, run_id: str, *, cursor: int = 0) -> Steps[LogPage]:
        """What a run's commands and functions printed. Pass the page's `cursor` for more."""
        return ask(LogPage, "GET", "runs", run_id, "logs", cursor=cursor)

    @Operation
    def trigger(
        self,
        name: str,
        payload: Any = UNSET,
        *,
        logical_time: datetime | str = "",
        idempotency_key: str = "",
    ) -> Steps[Receipt]:
        """Start a run at once, whatever the policies say. The receipt's `run` is its id."""
        body = None if payload is UNSET else encode(payload)
        return ask(
            Receipt,
            "POST",
            "rules",
            name,
            "trigger",
            body=body,
            key=idempotency_key,
            logical_time=_iso(logical_time),
        )

    @Operation
    def backfill(
        self,
        name: str,
        first: datetime | str,
        last: datetime | str,
        *,
        rerun: bool = False,
        idempotency_key: str = "",
    ) -> Steps[Receipt]:
        path = ("rules", name, "backfill")
        return ask(
            Receipt,
            "POST",
            *path,
            first=_iso(first),
            last=_iso(last),
            rerun=rerun,
            key=idempotency_key,
        )

    @Operation
    def backfill_progress(self, name: str, cursor: str = "") -> Steps[BackfillProgress]:
        """Count a rule's backfill runs: those since a receipt's `cursor`, or else all."""
        return ask(BackfillProgress, "GET", "rules", name, "backfill", cursor=cursor)

    @Operation
    def grid(self, name: str, *, last: date | None = None, days: int = 14) -> Steps[Grid]:
        """Count the runs of a rule's chain on each date up to `last`, which is by default today."""
        return ask(Grid, "GET", "rules", name, "grid", last=last and last.isoformat(), days=days)

    @Operation
    def flush(self, name: str) -> Steps[Receipt]:
        return ask(Receipt, "POST", "rules", name, "flush")

    @Operation
    def cancel(self, run_id: str) -> Steps[Receipt]:
        return ask(Receipt, "POST", "runs", run_id, "cancel")

    @Operation
    def retry(self, name_or_run: str, *, idempotency_key: str = "") -> Steps[Receipt]:
        """Resume a failed run. Given a rule, resume its parked batches, or else its last run."""
        return ask(Receipt, "POST", "retries", name_or_run, key=idempotency_key)

    @Operation
    def await_request(self, request: int, seconds: float) -> Steps[bool]:
        """Whether the engine has carried it out within that time, of up to 25 seconds."""
        wait = min(seconds, _LONGEST_WAIT)
        return (yield from ask(Receipt, "GET", "requests", request, wait=wait)).done

    @Operation
    def wait(self, name_or_run: str, seconds: float | None = None) -> Steps[RunView | None]:
        """A run once it has ended, or None if time runs out.

        For a rule it is the oldest run that has not ended, or else the next.
        """
        deadline, cursor = time.monotonic() + (float("inf") if seconds is None else seconds), ""
        while True:
            wait = round(min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT), 3)
            found = yield from ask(Watch, "GET", "watches", name_or_run, cursor=cursor, wait=wait)
            if found.run or wait < _LONGEST_WAIT:
                return found.run
            cursor = found.cursor

    @Operation
    def report(self, report: Mapping[str, Any] | bytes) -> Steps[bool]:
        """Record a status or a partition. False if it is a repeat."""
        body = report if isinstance(report, bytes) else encode(report)
        return ask(bool, "POST", "reports", body=body)

    @Operation
    def tail(self, name: str, *, cursor: str = "", limit: int = 100) -> Steps[Tail]:
        """A rule's newest messages, decoded. With the last reply's cursor, only newer ones."""
        return ask(Tail, "GET", "rules", name, "messages", cursor=cursor, limit=limit)

    # Dead letters

    @Operation
    def dead_letters(
        self,
        name: str | None = None,
        *,
        run: str = "",
        ids: Sequence[int] = (),
        whole: bool = False,
        cursor: str = "",
        limit: int = 20,
    ) -> Steps[Page[LetterView]]:
        """A page of dead letters, oldest first. A body is cut short unless `whole` is set."""
        chosen: dict[str, Any] = {"rule": name, "run": run, "id": list(ids), "whole": whole}
        return ask(Page[LetterView], "GET", "dead-letters", cursor=cursor, limit=limit, **chosen)

    @Iteration
    def iter_dead_letters(
        self, name: str | None = None, *, run: str = "", ids: Sequence[int] = ()
    ) -> Items[LetterView]:
        """Every dead letter that matches, with its whole body."""
        page = Operations.dead_letters.steps
        return _all_pages(
            lambda at: page(self, name, run=run, ids=ids, whole=True, cursor=at, limit=_PAGE)
        )

    @Operation
    def dead_letter(self, letter_id: int) -> Steps[LetterView]:
        return ask(LetterView, "GET", "dead-letters", letter_id)

    @Operation
    def count_letters(
        self, name: str | None, *, run: str = "", ids: Sequence[int] = (), last: int = 0
    ) -> Steps[LetterCount]:
        return ask(
            LetterCount, "GET", "dead-letter-count", rule=name, run=run, id=list(ids), last=last
        )

    @Operation
    def replay(
        self,
        name: str,
        *,
        run: str = "",
        ids: Sequence[int] = (),
        last: int = 0,
        idempotency_key: str = "",
    ) -> Steps[Receipt]:
        """Hand dead letters to the rule again, by default all of them."""
        path = ("rules", name, "dead-letters", "replay")
        return ask(Receipt, "POST", *path, run=run, id=list(ids), last=last, key=idempotency_key)

    @Operation
    def purge(
        self, name: str, *, run: str = "", ids: Sequence[int] = (), last: int = 0
    ) -> Steps[int]:
        """Delete dead letters, by default all of the rule's, and return how many."""
        return ask(int, "DELETE", "rules", name, "dead-letters", run=run, id=list(ids), last=last)

    # Datasets

    @Operation
    def datasets(self, name: str) -> Steps[list[DatasetView]]:
        return ask(list[DatasetView], "GET", "rules", name, "datasets")

    @Operation
    def contents(self, name: str, *, dataset: str = "") -> Steps[ContentsView]:
        return ask(ContentsView, "GET", "rules", name, "contents", dataset=dataset)

    @Operation
    def columns(self, name: str, *, dataset: str = "") -> Steps[list[ColumnView]]:
        return ask(list[ColumnView], "GET", "rules", name, "columns", dataset=dataset)

    @Operation
    def ddl(self, name: str, dialect: Dialect, *, dataset: str = "") -> Steps[str]:
        return ask(str, "GET", "rules", name, "ddl", dialect=dialect, dataset=dataset)

    @Operation
    def peek(self, name: str, count: int = 10, *, dataset: str = "") -> Steps[list[dict[str, Any]]]:
        return ask(list[dict[str, Any]], "GET", "rules", name, "rows", count=count, dataset=dataset)

    @Operation
    def compact(
        self,
        name: str,
        *,
        partitions: Sequence[str] = (),
        size: int = 128 * 2**20,
        dataset: str = "",
    ) -> Steps[str]:
        path = ("rules", name, "compact")
        return ask(str, "POST", *path, partition=list(partitions), size=size, dataset=dataset)

    @Operation
    def repair(self, name: str, *, dataset: str = "") -> Steps[str]:
        return ask(str, "POST", "rules", name, "repair", dataset=dataset)

    # Tokens

    @Operation
    def tokens(self) -> Steps[list[TokenView]]:
        return ask(list[TokenView], "GET", "tokens")

    @Operation
    def create_token(self, name: str, role: Role) -> Steps[TokenView]:
        return ask(TokenView, "POST", "tokens", name, role=role)

    @Operation
    def revoke_token(self, name: str) -> Steps[None]:
        return ask(NoneType, "DELETE", "tokens", name)

    @Operation
    def console_link(self) -> Steps[str]:
        """A link that signs one browser in, if it is opened within two minutes."""
        ticket = yield from ask(str, "POST", "tickets")
        return f"{self.url}/console/sign-in?ticket={ticket}"
