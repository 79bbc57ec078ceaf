"""Commands about rules."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruleweir.adapters.state import StateDirectory
from ruleweir.cli.options import (
    AnyService,
    cursor_option,
    json_option,
    limit_option,
    option,
    paths_argument,
    rule_argument,
    rule_or_run_argument,
    server_option,
    service_at,
    state_option,
    with_service,
)
from ruleweir.cli.output import (
    print_json,
    print_more,
    print_pairs,
    print_table,
    printable,
    short_time,
)
from ruleweir.cli.run_details import print_run
from ruleweir.errors import Denied, Fault, InvalidRule, NotFound, Unavailable

if TYPE_CHECKING:
    from ruleweir.replies import Applied, Deleted


@click.command()
@paths_argument
@state_option
@server_option
@json_option
def apply(paths: tuple[Path, ...], state: Path, server: str, as_json: bool) -> None:
    """Create or update rules by name, in the store. If one is invalid, none is applied."""
    applied = _apply_there(paths, state, server) if server else _apply_here(paths, state)
    if as_json:
        return print_json(applied)
    for rule in applied:
        print(printable(f"{rule.name}: {rule.outcome}, version {rule.version}"))
    return None


@click.command()
@option("--status", default="", help="List only the rules with this status.")
@option("--search", default="", help="List only the rules whose definition contains this text.")
@cursor_option
@limit_option(50)
@with_service
@json_option
def list_rules(
    status: str, search: str, cursor: str, limit: int, service: AnyService, as_json: bool
) -> None:
    """List rules, with their schedule, last and next run, and health."""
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
@rule_or_run_argument
@with_service
@json_option
def show(name: str, service: AnyService, as_json: bool) -> None:
    """Show one rule with its definition, or one run with its input, attempts and chain."""
    with suppress(NotFound):
        return print_json(service.run(name)) if as_json else print_run(service.run(name))
    detail = service.rule(name)
    if as_json:
        return print_json(detail)
    rule, counts, last = detail.summary, detail.books, detail.summary.last_run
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
                f"{counts.received:,} received, {counts.pending:,} pending"
                if counts.received
                else None,
            ),
            ("Problem", rule.problem),
        ]
    )
    print(flush=True)
    return print_json(detail.definition)


@click.command()
@rule_argument
@with_service
def pause(rule: str, service: AnyService) -> None:
    """Stop a rule from taking messages and starting runs.

    New messages wait in its queue until you resume it.
    """
    service.pause(rule)
    print("Paused.")


@click.command()
@rule_argument
@with_service
def resume(rule: str, service: AnyService) -> None:
    """Start a paused rule again.

    Its schedule goes on from now, so the times that passed during the pause get no run.
    """
    service.resume(rule)
    print("Resumed.")


@click.command()
@rule_argument
@with_service
def archive(rule: str, service: AnyService) -> None:
    """Retire a rule that was added with `apply`.

    Its history is kept, and runs that are under way finish.
    """
    service.archive(rule)
    print("Archived.")


@click.command()
@rule_argument
@state_option
@server_option
def delete(rule: str, state: Path, server: str) -> None:
    """Delete a rule and its history.

    If a file defines the rule, remove it from that file first. Its queue stays in RabbitMQ with the
    messages that it holds, but is no longer bound.
    """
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
@with_service
def rename(rule: str, to: str, service: AnyService) -> None:
    """Rename a rule that was added with `apply`.

    It keeps its queue, messages, history and files. To rename a rule in a file, edit the file.
    """
    renamed = service.rename(rule, to)
    print(printable(f'Renamed to "{renamed.name}".'))


def _delete_through_engine(rule: str, state: Path) -> "Deleted | None":
    """Delete through the engine, which can count the backlog. Return None if it is down."""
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
    """Send the rules unchecked, since the engine's actions and variables may not be ours."""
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
