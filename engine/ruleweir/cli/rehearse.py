"""`ruleweir try`."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruleweir.cli.notices import print_notice
from ruleweir.cli.options import PATH, option
from ruleweir.cli.output import print_row, print_sample, printable
from ruleweir.language.wording import plural

if TYPE_CHECKING:
    from ruleweir.replies import TransformSample


@click.command()
@click.argument("rule", type=PATH, metavar="RULE", help="A rule file.")
@click.argument(
    "messages", type=PATH, metavar="MESSAGES", help="A file with one message on each line."
)
@option(
    "--out",
    type=PATH,
    default=Path("out"),
    metavar="DIR",
    help="The directory to write the files to.",
)
@option("--name", default="", help="The rule to use, if the file holds several.")
def try_rule(rule: Path, messages: Path, out: Path, name: str) -> None:
    """Run a rule over a file of messages, with no broker.

    Only files are really written, in --out. Nothing is sent to a server.
    """
    from rich.console import Console

    from ruleweir import log
    from ruleweir.local.chain import followers_of
    from ruleweir.local.rehearsal import as_follower, rehearse, with_stand_ins
    from ruleweir.rules.files import choose_receiver, load_file

    log.configure("critical", as_json=False)
    definitions = load_file(rule)
    definition = choose_receiver(definitions, name)
    followers, out = followers_of(definition, definitions), out.absolute()
    if followers:
        # A follower reads all that a partition holds, which must not include an earlier trial's.
        out = next(path for n in count(1) if not (path := out / f"trial-{n}").exists())
    document = with_stand_ins(definition, out, apart=bool(followers))
    with Console(stderr=True).status("Starting") as line:
        outcome, whole = rehearse(
            document,
            definition.base,
            messages,
            lambda status: line.update(f"{status.done:,} of {status.received:,} messages done"),
            [as_follower(one, out) for one in followers],
        )
    status = outcome.books
    for run in outcome.runs:
        print(f"Run of {plural(run.messages, 'message')}:")
        _print_stages((stage.action, stage.result) for stage in run.stages)
    for letter in outcome.dead_letters:
        print(printable(f"Dead letter: {messages}: line {letter.line}: {letter.reason}"))
    if more := status.dead_letters - len(outcome.dead_letters):
        print(f"… and {more:,} more.")
    for notice in status.notices:
        print_notice(notice, status.name)
    _print_transforms(outcome.transforms, len(outcome.runs))
    print_sample(whole.files, outcome.rows)
    for followed in whole.followed:
        print("\n" + printable(f"{followed.status.name}, in {plural(len(followed.runs), 'run')}:"))
        _print_stages((stage.type, stage.text) for run in followed.runs for stage in run.stages)
        for notice in followed.status.notices:
            print_notice(notice, followed.status.name)
        _print_transforms(followed.transforms, len(followed.runs))
    repeats = f"{plural(status.duplicates, 'duplicate')}, " if status.duplicates else ""
    print(
        f"\n{plural(status.received, 'message')}: {status.done:,} done, "
        f"{status.filtered:,} filtered, {repeats}"
        f"{plural(status.dead_letters, 'dead letter')}, {plural(status.rescued, 'rescued value')}."
    )


def _print_stages(results: Iterable[tuple[str, str]]) -> None:
    from ruleweir.local.rehearsal import STAND_IN

    for action, result in results:
        print(" ", printable(f"{'not performed' if action == STAND_IN else action}: {result}"))


def _print_transforms(samples: "list[TransformSample]", runs: int) -> None:
    for sample in samples:
        columns = ", ".join(f"{name} {kind}" for name, kind in sample.columns.items())
        print("\n" + printable(f"{sample.place}: {columns}"))
        for row in sample.rows[:5]:
            print_row(row, indent="  ", width=400)
        if runs > 1:
            print(f"  These rows are from one of the {runs:,} runs.")
