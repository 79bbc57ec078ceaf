"""`ruleweir validate`."""

import sys
from pathlib import Path

import click

from ruleweir.cli.options import PATH, option
from ruleweir.cli.output import plural, printable


@click.command()
@click.argument(
    "paths", type=PATH, nargs=-1, required=True, metavar="PATH...", help="Files or directories."
)
@option(
    "--events-exchange",
    default="ruleweir.events",
    envvar="RULEWEIR_EVENTS_EXCHANGE",
    metavar="NAME",
    help="As for `run`, to find a rule that its own events would feed.",
)
def validate(paths: tuple[Path, ...], events_exchange: str) -> None:
    """Check rules, and connect to nothing. The exit code is 0 only if all are good."""
    from ruleweir.rules.files import check_paths
    from ruleweir.rules.loops import loop_faults

    definitions, faults = check_paths(paths)
    exchange = "" if events_exchange.lower() == "none" else events_exchange
    faults += loop_faults(definitions, (), exchange).values()
    for fault in faults:
        note = "note: " if fault.unset_variable else ""
        print(printable(f"{note}{fault}"), file=sys.stderr)
    for definition in definitions:
        print(printable(f"ok: {definition.source}: {definition.rule.name}"))
    if count := sum(not fault.unset_variable for fault in faults):
        print(f"{plural(count, 'fault')} found.", file=sys.stderr)
        sys.exit(1)
