"""Commands about runs."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ruleweir.cli.options import (
    TIMED_OUT,
    AnyService,
    any_rule_argument,
    cursor_option,
    json_option,
    limit_option,
    option,
    rule_argument,
    rule_or_run_argument,
    seconds_in,
    timeout_option,
    with_service,
)
from ruleweir.cli.output import (
    print_json,
    print_more,
    print_table,
    progress_bar,
    short_time,
)
from ruleweir.cli.run_details import print_run
from ruleweir.language.wording import plural

if TYPE_CHECKING:
    from ruleweir.replies import Receipt, RunView

REQUEST_IS_KEPT = "The engine is down or busy. The request is kept until it can act."
_CONFIRM_SECONDS = 10


@click.command()
@any_rule_argument
@option("--status", default="", help="List only the runs with this status.")
@option(
    "--from", "first", default="", metavar="TIME", help="List only the runs for this time or later."
)
@option(
    "--to", "last", default="", metavar="TIME", help="List only the runs for this time or earlier."
)
@cursor_option
@limit_option(20)
@with_service
@json_option
def history(
    rule: str | None,
    status: str,
    first: str,
    last: str,
    cursor: str,
    limit: int,
    service: AnyService,
    as_json: bool,
) -> None:
    """List runs, newest first. A run that waits or was skipped shows its reason."""
    page = service.history(rule, status=status, first=first, last=last, cursor=cursor, limit=limit)
    if as_json:
        return print_json(page)
    print_table(
        ["RUN", "RULE", "FOR (UTC)", "CAUSE", "STATUS", "MESSAGES", "RESULT"],
        (
            [
                *(run.id, run.rule, short_time(run.logical_time)),
                *(run.cause, run.status, run.messages),
                (run.reason or "".join(stage.result for stage in run.stages[-1:]))[:200],
            ]
            for run in page.items
        ),
    )
    return print_more(page.next_cursor)


@click.command()
@rule_argument
@option(
    "--payload",
    default="",
    metavar="JSON|@FILE",
    help="Give the actions this payload in place of the schedule's.",
)
@option(
    "--for",
    "logical_time",
    default="",
    metavar="TIME",
    help="The run's logical time. A date means that day's first tick.",
)
@option("--wait", "then_wait", is_flag=True, help="Wait for the run to end.")
@timeout_option
@with_service
@json_option
def trigger(
    rule: str,
    payload: str,
    logical_time: str,
    then_wait: bool,
    timeout: str,
    service: AnyService,
    as_json: bool,
) -> None:
    """Run a rule now, ignoring its overlap and constraints, and print the run's id."""
    seconds = seconds_in(timeout)
    receipt = service.trigger(
        rule, *([_payload(payload)] if payload else []), logical_time=logical_time
    )
    run_id = receipt.run
    _confirm(service, receipt)
    if then_wait:
        return _finish(service.wait(run_id, seconds), as_json)
    return print_json({"run": run_id}) if as_json else print(run_id)


@click.command()
@rule_argument
@option("--from", "first", required=True, metavar="TIME", help="The earliest time to run for.")
@option(
    "--to",
    "last",
    required=True,
    metavar="TIME",
    help="The latest time to run for. A date includes its whole day.",
)
@option("--rerun", is_flag=True, help="Also run the times that already have a run.")
@option(
    "--wait",
    "then_wait",
    is_flag=True,
    help="Show progress until the runs end. The exit code is 0 only if all of them complete.",
)
@with_service
def backfill(
    rule: str, first: str, last: str, rerun: bool, then_wait: bool, service: AnyService
) -> None:
    """Run a rule for each past tick or existing partition between two times, oldest first."""
    receipt = service.backfill(rule, first, last, rerun=rerun)
    _confirm(service, receipt)
    left_out = f" {plural(receipt.covered, 'time')} had a run already: --rerun repeats those."
    print(f"{plural(receipt.count, 'run')} queued.{left_out if receipt.covered else ''}")
    if then_wait and receipt.count:
        _follow_backfill(service, rule, receipt)


def _follow_backfill(service: AnyService, rule: str, receipt: "Receipt") -> None:
    while not service.await_request(receipt.request, _CONFIRM_SECONDS):
        pass
    with progress_bar("Backfilling") as show:
        while (now := service.backfill_progress(rule, receipt.cursor)).waiting or now.running:
            show(now.completed + now.failed, receipt.count)
            time.sleep(0.5)
    print(f"{plural(now.completed, 'run')} completed.")
    if now.failed:
        sys.exit(f"{plural(now.failed, 'run')} did not complete. `ruleweir history` says why.")


@click.command()
@rule_argument
@with_service
def flush(rule: str, service: AnyService) -> None:
    """Close a rule's open window now, so that its actions get the waiting messages."""
    _confirm(service, service.flush(rule), "The window is closed.")


@click.command()
@rule_or_run_argument
@timeout_option
@with_service
@json_option
def wait(name: str, timeout: str, service: AnyService, as_json: bool) -> None:
    """Wait for a run to end.

    Given a rule, wait for its current run, or else its next one. The exit code is 0 only if the
    run completed.
    """
    _finish(service.wait(name, seconds_in(timeout)), as_json)


@click.command()
@click.argument("run", metavar="RUN")
@with_service
def cancel(run: str, service: AnyService) -> None:
    """Stop a run that is waiting or under way.

    Its messages are parked: they stay on disk until you retry the run.
    """
    if _confirm(service, service.cancel(run)):
        print(f"The run is {service.run(run).status}.")


@click.command()
@rule_or_run_argument
@with_service
def retry(name: str, service: AnyService) -> None:
    """Resume a failed run. Given a rule, resume its parked batches, or else its last run."""
    _confirm(service, service.retry(name), "Running again.")


def _payload(written: str) -> Any:
    from ruleweir.rules.files import LARGEST_FILE, parse_json

    if not written.startswith("@"):
        return parse_json(written.encode(errors="surrogateescape"), "--payload")
    with Path(written[1:]).open("rb") as file:
        return parse_json(file.read(LARGEST_FILE + 1), written[1:])


def _confirm(service: AnyService, receipt: "Receipt", text: str = "") -> bool:
    if not (done := receipt.done or service.await_request(receipt.request, _CONFIRM_SECONDS)):
        print(REQUEST_IS_KEPT, file=sys.stderr)
    elif text:
        print(text)
    return done


def _finish(run: "RunView | None", as_json: bool) -> None:
    if run is None:
        print("The run has not ended yet.", file=sys.stderr)
        sys.exit(TIMED_OUT)
    (print_json if as_json else print_run)(run)
    sys.exit(0 if run.status == "COMPLETED" else 1)
