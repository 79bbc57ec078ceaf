"""One run in full: what `show` prints of it, and its log."""

import sys
import time
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ruleweir.cli.options import AnyService, json_option, option, with_service
from ruleweir.cli.output import print_json, print_pairs, printable

if TYPE_CHECKING:
    from ruleweir.replies import AttemptView, RunLink, RunView

_FOLLOW_SECONDS = 0.5
_LONGEST_PAYLOAD = 2000


@click.command()
@click.argument("run", metavar="RUN")
@option("--follow", is_flag=True, help="Keep printing new output until the run ends.")
@with_service
@json_option
def logs(run: str, follow: bool, service: AnyService, as_json: bool) -> None:
    """Print all that a run's commands and functions printed, attempt by attempt."""
    cursor, attempt, text = 0, None, "\n"
    while True:
        page = service.logs(run, cursor=cursor)
        for part in page.parts:
            if as_json:
                print_json(part, one_line=True)
                continue
            if part.attempt != attempt:
                gap = "" if text.endswith("\n") else "\n"
                print(f"{gap}--- {_name(part.attempt)}, from {part.attempt.started_at}")
            attempt, text = part.attempt, part.text
            sys.stdout.write(_for_a_terminal(text) if sys.stdout.isatty() else text)
        sys.stdout.flush()
        cursor = page.cursor
        if not page.has_more:
            if page.is_finished or not follow:
                break
            time.sleep(_FOLLOW_SECONDS)
    if not cursor and not as_json:
        print("The run has printed nothing.", file=sys.stderr)


def print_run(run: "RunView") -> None:
    has_period = run.period_start != run.period_end
    is_eventful = any(one.error for one in run.attempts)
    payload = "" if run.payload is None else msgspec.json.encode(run.payload).decode()
    unshown = run.event_count - len(run.events)
    print_pairs(
        [
            ("Run", run.id),
            ("Rule", run.rule),
            ("Status", f"{run.status}, parked" if run.parked else run.status),
            ("Reason", run.reason),
            ("Failed at", run.failed_action and _name(run.failed_action)),
            ("For", f"{run.logical_time} ({run.cause})"),
            ("Period", f"{run.period_start} to {run.period_end}" if has_period else None),
            ("Time zone", run.timezone if run.timezone != "UTC" else None),
            ("Payload", payload[:_LONGEST_PAYLOAD] + "…" * (len(payload) > _LONGEST_PAYLOAD)),
            *(("Fired by", _event(event)) for event in run.events),
            ("Fired by", f"{unshown:,} more events" if unshown else None),
            ("Started", run.started_at),
            ("Ended", run.finished_at),
            ("Messages", run.messages or None),
            ("Dead letters", run.dead_letters or None),
            ("Earlier batches", run.earlier_batches),
            *(
                (stage.action, f"{stage.result or stage.state} ({stage.seconds} s)")
                for stage in run.stages
            ),
            *(("Attempt", _attempt(one)) for one in run.attempts if is_eventful),
            *(("Failover", said) for said in run.failover),
            *(("Run before", _link(one)) for one in run.before),
            *(("Run after", _link(one)) for one in run.after),
        ]
    )


def _name(attempt: "AttemptView") -> str:
    place = f"{'failover' if attempt.failover else 'actions'}[{attempt.position}]"
    batch = f", batch {attempt.batch + 1}" if attempt.batch else ""
    return f"{place} {attempt.action}{batch}, attempt {attempt.number}"


def _attempt(one: "AttemptView") -> str:
    outcome = one.error.removeprefix(f"{one.action}: ").replace("\n", " ") or "done"
    return f"{_name(one)}, from {one.started_at} for {one.seconds} s: {outcome}"


def _event(event: dict[str, Any]) -> str:
    if event["kind"] == "partition":
        return f"partition {event.get('partition', '')} of {event.get('dataset', '')}"
    return f"{event.get('program', '')} {event.get('status', event['kind'])} at {event['at']}"


def _link(link: "RunLink") -> str:
    return f"{link.id} of {link.rule} for {link.logical_time}: {link.status}"


def _for_a_terminal(text: str) -> str:
    """A program may print what a message holds, and that must not steer the terminal."""
    lines = click.unstyle(text).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return "\n".join(printable(line.expandtabs()) for line in lines)
