"""`ruleweir dead`."""

import sys

import click

from ruleweir.cli.group import CommandGroup
from ruleweir.cli.options import (
    AnyService,
    any_rule_argument,
    cursor_option,
    json_option,
    limit_option,
    option,
    rule_argument,
    with_service,
)
from ruleweir.cli.output import (
    print_json,
    print_more,
    print_table,
    progress_bar,
    short_time,
)
from ruleweir.cli.runs import REQUEST_IS_KEPT
from ruleweir.errors import Refused
from ruleweir.language.wording import plural
from ruleweir.replies import LetterView

group = CommandGroup(
    help="List, replay or purge dead letters: the messages that a rule could not handle."
)

_run_option = option(
    "--run", default="", metavar="RUN", help="Take only the dead letters of this run."
)
_ids_option = option(
    "--id",
    "ids",
    type=click.IntRange(min=1, max=2**62),
    multiple=True,
    help="Only the letter with this id. You can repeat it.",
)


def _refuser(letter: LetterView) -> str:
    place = "" if letter.action_index is None else f"actions[{letter.action_index}] "
    return place + (letter.action or "")


@group.command("list")
@any_rule_argument
@_run_option
@cursor_option
@limit_option(20)
@with_service
@json_option
def list_letters(
    rule: str | None, run: str, cursor: str, limit: int, service: AnyService, as_json: bool
) -> None:
    """List dead letters, oldest first."""
    page = service.dead_letters(rule, run=run, cursor=cursor, limit=limit)
    if as_json:
        return print_json(page)
    print_table(
        ["ID", "RULE", "ARRIVED (UTC)", "REFUSED BY", "REASON", "BODY"],
        (
            [
                str(one.id),
                one.rule,
                short_time(one.arrived_at),
                _refuser(one),
                one.reason[:100],
                one.body[:60],
            ]
            for one in page.items
        ),
    )
    return print_more(page.next_cursor)


@group.command()
@click.argument("letter_id", type=click.IntRange(min=1, max=2**62), metavar="ID")
@with_service
def show(letter_id: int, service: AnyService) -> None:
    """Print one dead letter whole, as JSON."""
    print_json(service.dead_letter(letter_id))


@group.command()
@any_rule_argument
@_run_option
@_ids_option
@with_service
def export(rule: str | None, run: str, ids: tuple[int, ...], service: AnyService) -> None:
    """Print dead letters as JSON lines, each with its body, properties and reason."""
    count = service.count_letters(rule, run=run, ids=ids).count
    letters = service.iter_dead_letters(rule, run=run, ids=ids)
    with progress_bar("Exporting", quiet=sys.stdout.isatty()) as advance:
        for done, letter in enumerate(letters, 1):
            print_json(letter, one_line=True)
            advance(done, count)


@group.command()
@rule_argument
@_run_option
@_ids_option
@with_service
def replay(rule: str, run: str, ids: tuple[int, ...], service: AnyService) -> None:
    """Put dead letters back into the open window. Actions that had finished are skipped."""
    chosen = service.count_letters(rule, run=run, ids=ids)
    receipt = service.replay(rule, run=run, ids=ids, last=chosen.last)
    count, left, stalled, done = receipt.count, receipt.count, 0, False
    with progress_bar("Replaying") as advance:
        while not done and stalled < 10:
            done, before = service.await_request(receipt.request, 1), left
            left = service.count_letters(rule, run=run, ids=ids, last=chosen.last).count
            stalled = stalled + 1 if left == before else 0
            advance(count - left, count)
    if not done:
        print(REQUEST_IS_KEPT, file=sys.stderr)
    print(f"{plural(count - left, 'dead letter')} replayed, {left:,} left.")


@group.command()
@rule_argument
@_run_option
@_ids_option
@option("--yes", is_flag=True, help="Do not ask for confirmation.")
@with_service
def purge(rule: str, run: str, ids: tuple[int, ...], yes: bool, service: AnyService) -> None:
    """Delete dead letters for good."""
    chosen = service.count_letters(rule, run=run, ids=ids)
    count = chosen.count
    if count and not yes:
        if not sys.stdin.isatty():
            raise Refused(f"this would delete {plural(count, 'dead letter')} for good. Add --yes.")
        click.confirm(f"Delete {plural(count, 'dead letter')} for good?", abort=True)
    with progress_bar("Purging"):
        purged = (count or ids) and service.purge(rule, run=run, ids=ids, last=chosen.last)
    print(f"{plural(purged or 0, 'dead letter')} purged.")
