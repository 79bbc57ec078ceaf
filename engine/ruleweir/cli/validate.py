"""`ruleweir validate`."""

import sys
from pathlib import Path

import click

from ruleweir.cli.options import events_exchange_option, paths_argument
from ruleweir.cli.output import printable
from ruleweir.language.wording import plural


@click.command()
@paths_argument
@events_exchange_option
def validate(paths: tuple[Path, ...], events_exchange: str) -> None:
    """Check rule files, without connecting to any server. Exit with 0 only if all are valid."""
    from ruleweir.rules.files import check_paths
    from ruleweir.rules.loops import loop_faults

    definitions, faults = check_paths(paths)
    faults += loop_faults(definitions, (), events_exchange).values()
    for fault in faults:
        note = "note: " if fault.unset_variable else ""
        print(printable(f"{note}{fault}"), file=sys.stderr)
    for definition in definitions:
        print(printable(f"ok: {definition.source}: {definition.rule.name}"))
    if count := sum(not fault.unset_variable for fault in faults):
        print(f"{plural(count, 'fault')} found.", file=sys.stderr)
        sys.exit(1)
