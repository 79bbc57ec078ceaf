"""`ruleweir status`."""

import click

from ruleweir.cli.notices import print_notice
from ruleweir.cli.options import AnyService, json_option, with_service
from ruleweir.cli.output import print_json, print_table, printable

_COUNTS = ("received", "done", "filtered", "duplicates", "dead_letters", "pending")


@click.command()
@with_service
@json_option
def status(service: AnyService, as_json: bool) -> None:
    """Show each rule's state and message counts, whether or not the engine is up."""
    statuses = list(service.statuses())
    if as_json:
        print_json(statuses)
        return
    overview = service.overview()
    faults = overview.refused_files
    print_table(
        ["RULE", "STATUS", *(name.replace("_", " ").upper() for name in _COUNTS)],
        ([rule.name, rule.status, *(getattr(rule, name) for name in _COUNTS)] for rule in statuses),
    )
    notes = [f"{rule.name}: {rule.problem}" for rule in statuses if rule.problem]
    notes += [
        f"{rule.name}: {rule.parked:,} of its pending messages are parked, because their run "
        "failed or was cancelled. Correct the rule, or run `ruleweir retry` on it."
        for rule in statuses
        if rule.parked
    ]
    notes += [text for text in faults.values() if not any(text in note for note in notes)]
    if len(overview.nodes) > 1:
        notes += [
            f"Node {node.id} on {node.host} is {node.state}, with {node.pending:,} pending."
            for node in overview.nodes
            if node.state != "running"
        ]
    if not any(node.processes for node in overview.nodes):
        notes.append("The engine is not running.")
    if notes:
        print("", *(printable(line) for note in notes for line in note.splitlines()), sep="\n")
    notices = [(notice, "") for notice in overview.notices]
    if notices := notices + [(one, rule.name) for rule in statuses for one in rule.notices]:
        print()
        for notice, name in notices:
            print_notice(notice, name)
