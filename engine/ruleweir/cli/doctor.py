"""`ruleweir doctor`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruleweir.cli.options import (
    broker_option,
    events_exchange_option,
    json_option,
    option,
    parsed,
    reports_queue_option,
    rules_argument,
    state_option,
    store_option,
)
from ruleweir.cli.output import print_json, printable
from ruleweir.errors import Refused
from ruleweir.language.wording import plural

if TYPE_CHECKING:
    from ruleweir.doctor.findings import Finding

_MOST_NAMED = 3


@click.command()
@rules_argument(
    "The directory of rule files. Without it, the stored rules are checked.",
    required=False,
    metavar="[RULES_DIR]",
)
@broker_option
@state_option
@store_option
@events_exchange_option
@reports_queue_option
@option(
    "--min-free",
    default="1GiB",
    metavar="SIZE",
    help="Fail if the state directory's disk has less free space than this.",
)
@option("--timeout", default="20s", metavar="DURATION", help="How long each check may take.")
@json_option
def doctor(
    rules: Path | None,
    broker: tuple[str, ...],
    state: Path,
    store: str,
    events_exchange: str,
    reports_queue: str,
    min_free: str,
    timeout: str,
    as_json: bool,
) -> None:
    """Check the broker, the store, the disk and each rule's targets.

    Give it the options that you give `run`. The exit code is 0 only if every check passes.
    """
    import asyncio

    from ruleweir import log
    from ruleweir.adapters.rabbitmq.broker import parse_addresses
    from ruleweir.doctor import Setup, examine
    from ruleweir.language.fields import parse_duration, parse_size

    log.configure("error", as_json=False)
    setup = Setup(
        rules,
        state,
        parse_addresses(list(broker)),
        events_exchange,
        reports_queue,
        parsed("--min-free", parse_size, min_free),
        store.strip(),
    )
    if not (millis := parsed("--timeout", parse_duration, timeout)):
        raise Refused("--timeout leaves no time for a check. Give a longer one, such as 20s.")

    async def main() -> None:
        findings = await examine(setup, millis / 1000)
        (print_json if as_json else _print_findings)(findings)
        sys.stdout.flush()
        # A check that ran out of time may hang in a call that cannot be interrupted.
        os._exit(not all(finding.ok for finding in findings))

    asyncio.run(main())


def _print_findings(findings: list["Finding"]) -> None:
    for finding in findings:
        names = ", ".join(f'"{name}"' for name in finding.rules[:_MOST_NAMED])
        if more := len(finding.rules[_MOST_NAMED:]):
            names += f" and {more:,} more"
        subject = f"{finding.check} of {names}" if names else finding.check
        verdict = "LOOK" if finding.check == "notice" else "ok" if finding.ok else "FAIL"
        print(printable(f"{verdict:<4}  {subject}: {finding.text}"))
    notices = sum(finding.check == "notice" for finding in findings)
    failed = sum(not finding.ok for finding in findings)
    checks = plural(len(findings) - notices, "check")
    print(f"\n{failed:,} of {checks} failed." if failed else f"\nAll {checks} passed.")
    if notices:
        print(f"Look at the {plural(notices, 'notice')} above.")
