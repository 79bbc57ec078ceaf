"""Commands about rules."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruleweir.adapters.state import StateDirectory
from ruleweir.cli.options import (
    PATH,
    cursor_option,
    json_option,
    limit_option,
    option,
    rule_argument,
    server_option,
    service_at,
    state_option,
)
from ruleweir.cli.output import (
    print_json,
    print_more,
    print_pairs,
    print_table,
    printable,
    short_time,
)
from ruleweir.cli.runs import print_run
from ruleweir.errors import Denied, Fault, InvalidRule, NotFound, Unavailable

if TYPE_CHECKING:
    from ruleweir.replies import Applied, Deleted


@click.command()
@click.argument(
    "paths", type=PATH, nargs=-1, required=True, metavar="PATH...", help="Files or directories."
)
@state_option
@server_option
@json_option
def apply(paths: tuple[Path, ...], state: Path, server: str, as_json: bool) -> None:
    """Create or update rules by name, in the store. If one has a fault, none is applied."""
    applied = _apply_there(paths, state, server) if server else _apply_here(paths, state)
    if as_json:
        return print_json(applied)
    for rule in applied:
        print(printable(f"{rule.name}: {rule.outcome}, version {rule.version}"))
    return None


@click.command()
@option("--status", default="", help="Only the rules with this status.")
@option("--search", default="", help="Only those whose definition holds this text.")
@cursor_option
@limit_option(50)
@state_option
@server_option
@json_option
def list_rules(
    status: str, search: str, cursor: str, limit: int, state: Path, server: str, as_json: bool
) -> None:
    """List rules, with their schedule, last and next run, and health."""
    with service_at(state, server) as service:
        page = service.rules(status=status, search=search, cursor=cursor, limit=limit)
    if as_json:
        return print_json(page)
    print_table(
        ["RULE", "STATUS", "FIRED", "LAST RUN (UTC)", "NEXT RUN (UTC)", "HEALTH", "SCHEDULE"],
        (
            [
                *(rule.name, rule.status, rule.fired),
                f"{short_time(last.logical_time)} {last.status}"
                if (last := rule.last_run)
                else "-",
                *(short_time(rule.next_run), rule.health, rule.schedule),
            ]
            for rule in page.items
        ),
    )
    return print_more(page.next_cursor)


@click.command()
@click.argument("name", metavar="RULE|RUN", help="A rule's name or a run's id.")
@state_option
@server_option
@json_option
def show(name: str, state: Path, server: str, as_json: bool) -> None:
    """Show one rule with its definition, or one run with its stages."""
    with service_at(state, server) as service:
        with suppress(NotFound):
            return print_json(service.run(name)) if as_json else print_run(service.run(name))
        detail = service.rule(name)
    if as_json:
        return print_json(detail)
    rule, books, last = detail.summary, detail.books, detail.summary.last_run
    print_pairs(
        [
            ("Rule", f"{rule.name}, version {rule.version}"),
            ("Status", rule.status),
            ("Defined by", rule.file or "ruleweir apply"),
            ("Schedule", rule.schedule),
            ("Fired", rule.fired),
            ("Waiting runs", rule.waiting or None),
            ("Last run", last and f"{last.id} for {last.logical_time}: {last.status}"),
            ("Next run", rule.next_run),
            (
                "Messages",
                f"{books.received:,} received, {books.pending:,} pending"
                if books.received
                else None,
            ),
            ("Problem", rule.problem),
        ]
    )
    print(flush=True)
    return print_json(detail.definition)


@click.command()
@rule_argument
@state_option
@server_option
def pause(rule: str, state: Path, server: str) -> None:
    """Stop a rule from consuming and firing. Its queue keeps collecting."""
    with service_at(state, server) as service:
        service.pause(rule)
    print("Paused.")


@click.command()
@rule_argument
@state_option
@server_option
def resume(rule: str, state: Path, server: str) -> None:
    """Undo a pause. The schedule is planned from now."""
    with service_at(state, server) as service:
        service.resume(rule)
    print("Resumed.")


@click.command()
@rule_argument
@state_option
@server_option
def archive(rule: str, state: Path, server: str) -> None:
    """Retire an applied rule. Its history stays, and what is running finishes."""
    with service_at(state, server) as service:
        service.archive(rule)
    print("Archived.")


@click.command()
@rule_argument
@state_option
@server_option
def delete(rule: str, state: Path, server: str) -> None:
    """Delete a rule that no file defines, with its history. Its queue is unbound, not deleted."""
    left = None if server else _delete_through_engine(rule, state)
    if left is None:
        with service_at(state, server) as service:
            left = service.delete(rule)
    print("Deleted.")
    queues = printable(", ".join(f'"{queue}"' for queue in left.queues))
    if left.queued:
        print(f"{left.queued:,} of its messages still wait in {queues}, which no rule reads.")
    elif left.queues and left.queued is None:
        print(f"Messages may still wait in {queues}. `ruleweir doctor` counts them.")


@click.command()
@rule_argument
@click.argument("to", metavar="NEW_NAME")
@state_option
@server_option
def rename(rule: str, to: str, state: Path, server: str) -> None:
    """Rename an applied rule. It keeps its queue, messages, history and files."""
    with service_at(state, server) as service:
        renamed = service.rename(rule, to)
    print(printable(f'Renamed to "{renamed.name}".'))


def _delete_through_engine(rule: str, state: Path) -> "Deleted | None":
    """Only the engine can ask the broker about the backlog. None if it cannot be reached."""
    home = StateDirectory(state)
    if home.engine_is_up() and home.address():
        with suppress(Unavailable, Denied), service_at(state, home.address()) as client:
            return client.delete(rule)
    return None


def _apply_here(paths: tuple[Path, ...], state: Path) -> list["Applied"]:
    from ruleweir.rules.files import check_paths
    from ruleweir.service import open_service

    definitions, faults = check_paths(paths)
    if faults:
        raise InvalidRule(faults)
    with open_service(state, create=True) as service:
        return service.apply(definitions)


def _apply_there(paths: tuple[Path, ...], state: Path, server: str) -> list["Applied"]:
    """The engine checks them, since its actions and variables may not be ours."""
    from ruleweir.client import Client
    from ruleweir.rules.files import documents_in

    documents = documents_in(paths)
    try:
        with Client(server, state=state) as client:
            return client.apply([document for document, *_ in documents])
    except InvalidRule as invalid:
        faults = []
        for fault in invalid.faults:
            if found := re.match(r"\[(\d+)\]\.?", fault.place):
                _, source, place = documents[int(found[1])]
                rest = fault.place[found.end() :]
                fault = Fault(source, ".".join(filter(None, (place, rest))), fault.text)
            faults.append(fault)
        raise InvalidRule(faults) from None
