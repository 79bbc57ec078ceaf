"""`ruleweir try`."""

from pathlib import Path

import click

from ruleweir.cli.notices import print_notice
from ruleweir.cli.options import PATH, option
from ruleweir.cli.output import plural, print_row, print_sample, printable


@click.command()
@click.argument("rule", type=PATH, metavar="RULE", help="A rule file.")
@click.argument("messages", type=PATH, metavar="MESSAGES", help="One message a line.")
@option("--out", type=PATH, default=Path("out"), metavar="DIR", help="Where the files go.")
@option("--name", default="", help="Which rule, if the file holds several.")
def try_rule(rule: Path, messages: Path, out: Path, name: str) -> None:
    """Run a rule over a JSON-lines file, with no broker. Only files are really written."""
    from rich.console import Console

    from ruleweir import log
    from ruleweir.local.rehearsal import STAND_IN, rehearse, with_stand_ins
    from ruleweir.rules.files import choose_rule, load_file

    log.configure("critical", as_json=False)
    definition = choose_rule(load_file(rule), name)
    document = with_stand_ins(definition, out.absolute())
    with Console(stderr=True).status("Starting") as line:
        outcome, files = rehearse(
            document,
            definition.base,
            messages,
            lambda status: line.update(f"{status.done:,} of {status.received:,} messages done"),
        )
    status = outcome.books
    for run in outcome.runs:
        print(f"Run of {plural(run.messages, 'message')}:")
        for stage in run.stages:
            label = "not performed" if stage.action == STAND_IN else stage.action
            print(" ", printable(f"{label}: {stage.result}"))
    for letter in outcome.dead_letters:
        print(printable(f"Dead letter: {messages}: line {letter.line}: {letter.reason}"))
    if more := status.dead_letters - len(outcome.dead_letters):
        print(f"… and {more:,} more.")
    for notice in status.notices:
        print_notice(notice, status.name)
    for sample in outcome.transforms:
        columns = ", ".join(f"{name} {kind}" for name, kind in sample.columns.items())
        print("\n" + printable(f"{sample.place}: {columns}"))
        for row in sample.rows[:5]:
            print_row(row, indent="  ", width=400)
    print_sample(files, outcome.rows)
    print(
        f"\n{plural(status.received, 'message')}: {status.done:,} done, "
        f"{status.filtered:,} filtered, "
        f"{plural(status.dead_letters, 'dead letter')}, {plural(status.rescued, 'rescued value')}."
    )
