"""Operations on rules."""

from pathlib import Path
from typing import Annotated, Any

from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct
from pydantic import Field

from ruleweir.api.backlog import Backlog
from ruleweir.api.problems import fault_views
from ruleweir.api.router import Limit, Name, Router
from ruleweir.errors import InvalidRule, Refused
from ruleweir.local.rehearsal import rehearse_in_subprocess
from ruleweir.model import StoredRule
from ruleweir.replies import (
    ActionView,
    Applied,
    Checked,
    Deleted,
    FaultView,
    Forecast,
    Page,
    Rehearsal,
    RuleDetail,
    RuleKind,
    RuleStatus,
    RuleSummary,
)
from ruleweir.rules import forecast, reference
from ruleweir.rules.catalog import action_names
from ruleweir.rules.files import Definition, choose_rule, parse_json
from ruleweir.rules.from_api import load_from_api
from ruleweir.rules.json_schema import json_schema
from ruleweir.service import Service

RuleText = Annotated[
    dict[str, Any] | list[dict[str, Any]],
    Meta(description="A rule, or a list of them, as in a file. /api/v1/schema has the schema."),
]
ScheduleText = Annotated[dict[str, Any], Meta(description="A rule's `schedule` object.")]
Count = Annotated[int, Query(ge=1, le=10_000)]
Versions = Annotated[
    tuple[Annotated[int, Field(ge=0)], ...],
    Query(alias="version", description="For each rule, its version as last read, or 0 if new."),
]


class Trial(Struct, forbid_unknown_fields=True):
    """`rule` is the text of a rule file, and `messages` has one message a line."""

    rule: str
    messages: str
    name: str = ""
    renames: str = ""


def add_rules(
    route: Router, service: Service, backlog: Backlog, directory: Path | None, *, allows_code: bool
) -> None:
    def load(text: bytes, renames: str = "") -> list[Definition]:
        def stored(name: str) -> StoredRule | None:
            return service.store.rule_named(renames or name)

        return load_from_api(
            parse_json(text, ""), stored, allows_code=allows_code, directory=directory
        )

    @route("GET", "/rules", "read")
    def list_rules(
        status: str = "",
        search: str = "",
        kind: RuleKind | None = None,
        cursor: str = "",
        limit: Limit = 50,
    ) -> Page[RuleSummary]:
        """In the order of their names. `search` looks in their values and timing.

        Besides a status, `status` may be "Failing" or "Ended".
        """
        page = service.rules(status=status, search=search, kind=kind, cursor=cursor, limit=limit)
        return Page(list(map(backlog.added_to, page.items)), page.next_cursor)

    @route("GET", "/books", "read")
    def list_books(cursor: str = "", limit: Limit = 50) -> Page[RuleStatus]:
        return service.status_page(cursor=cursor, limit=limit)

    @route("POST", "/rules", "admin", takes=RuleText)
    def apply_rules(
        body: bytes, renames: str = "", versions: Versions = (), revive: bool = False
    ) -> list[Applied]:
        """Create or update rules: all of them, or none. With `renames`, the one rule that is sent
        becomes the text, and the name, of the rule that has that name now. With `version`, a rule
        that has changed or gone is refused with 412, as is an archived one without `revive`."""
        definitions = load(body, renames)
        return service.apply(definitions, renames=renames, versions=versions, revive=revive)

    @route("POST", "/rules/{name}/rename", "admin")
    def rename_rule(name: Name, to: str) -> Applied:
        """It keeps its queue, pending messages, history, dead letters and files."""
        return service.rename(name, to)

    @route("GET", "/rules/{name}", "read")
    def get_rule(name: Name) -> RuleDetail:
        """`definition` is the rule as written, with *** for secrets. Sent back, those are kept."""
        found = service.rule(name)
        summary = backlog.added_to(found.summary)
        return RuleDetail(summary, found.books, found.definition, found.datasets)

    @route("DELETE", "/rules/{name}", "admin")
    async def delete_rule(name: Name) -> Deleted:
        """Its queues are unbound and stay. The answer says how many messages wait in them."""
        queues = (await run_in_threadpool(service.delete, name)).queues
        return Deleted(queues, await backlog.count_now(queues))

    @route("POST", "/rules/{name}/pause", "admin")
    def pause_rule(name: Name) -> None:
        service.pause(name)

    @route("POST", "/rules/{name}/resume", "admin")
    def resume_rule(name: Name) -> None:
        service.resume(name)

    @route("POST", "/rules/{name}/archive", "admin")
    def archive_rule(name: Name) -> None:
        service.archive(name)

    @route("GET", "/rules/{name}/next", "read")
    def forecast_rule(name: Name, count: Count = 5, after: str = "") -> Forecast:
        return service.forecast(name, count=count, after=after)

    @route("POST", "/forecast", "read", takes=ScheduleText)
    def forecast_schedule(body: bytes, count: Count = 5, after: str = "") -> Forecast:
        """A schedule in words, and its coming times."""
        schedule = forecast.read_sent_schedule(parse_json(body, ""))
        return forecast.forecast(schedule, count, after, service.clock())

    @route("POST", "/check", "admin", takes=RuleText)
    def check_rules(body: bytes, renames: str = "", in_file: bool = False) -> Checked:
        """Every fault that applying it would meet. With `in_file`, the text is meant for the file
        of the rule `renames`."""
        try:
            definitions = load(body, renames)
            replaces = service.check(definitions, renames=renames, in_file=in_file)
        except InvalidRule as invalid:
            return Checked(fault_views(invalid), {})
        except Refused as refusal:
            return Checked([FaultView("RuleName", str(refusal))], {})
        schedules = {one.rule.name: one.rule.schedule.describe() for one in definitions}
        return Checked([], schedules, replaces)

    @route("POST", "/try", "admin")
    def try_rule(body: Trial) -> Rehearsal:
        """Run a rule over messages. Its files are thrown away, and nothing else is performed."""
        return rehearse_in_subprocess(
            choose_rule(load(body.rule.encode(), body.renames), body.name), body.messages
        )

    @route("GET", "/actions", "read")
    def list_actions() -> list[ActionView]:
        return list(map(reference.view, action_names()))

    @route("GET", "/schema", "read")
    def get_schema() -> dict[str, Any]:
        """The JSON Schema of rule files."""
        return json_schema()
