"""`ruleweir demo`."""

import json
import random
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ruleweir.cli.options import PATH, option
from ruleweir.cli.output import print_sample, print_table
from ruleweir.errors import Refused
from ruleweir.language.wording import plural

if TYPE_CHECKING:
    from ruleweir.replies import RuleStatus

_GROUP = 1000
_WINDOWS = 8
_MESSAGES = 200_000


@click.command()
@option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="Where the files go.  [default: a new temporary directory]",
)
@option(
    "--messages",
    type=click.IntRange(min=1, max=10**8),
    default=_MESSAGES,
    help="How many messages to generate.",
)
@option("--console", is_flag=True, help="Keep running until Ctrl-C, and open the web console.")
@option(
    "--listen",
    default="",
    metavar="HOST:PORT",
    help="Where --console is served.  [default: a free port on loopback]",
)
def demo(out: Path | None, messages: int, console: bool, listen: str) -> None:
    """Run the real engine on generated messages, with no server to install."""
    if console and (out or messages != _MESSAGES):
        raise Refused("--console runs until Ctrl-C and keeps no file. Drop --out and --messages.")
    if listen and not console:
        raise Refused("--listen is where the console is served. Add --console.")
    if console:
        from ruleweir.cli.live_demo import serve_demo

        return serve_demo(listen or "127.0.0.1:0")
    return _write_files(out, messages)


def _write_files(out: Path | None, messages: int) -> None:
    import tempfile

    from rich.progress import MofNCompleteColumn, Progress

    from ruleweir import log
    from ruleweir.local.offline import run_offline
    from ruleweir.local.rehearsal import first_rows

    log.configure("critical", as_json=False)
    directory = (out or Path(tempfile.mkdtemp(prefix="ruleweir-demo-"))).absolute()
    rule = {
        "RuleName": "Meter readings",
        "input": {"type": "Direct", "exchange": "meters", "topic": "north"},
        "schedule": {
            "trigger": "periodic",
            "window": "count",
            "countsize": -(-messages // _WINDOWS),
        },
        "actions": [
            {
                "type": "ParquetAction",
                "parameter": {"url": str(directory), "fileName": "readings_{epoc}"},
            }
        ],
    }
    print(f"The rule:\n{json.dumps(rule, indent=2)}\n")
    print("Generated readings stand in for RabbitMQ. A few are garbled, and a few drift.\n")
    began = time.perf_counter()
    with Progress(*Progress.get_default_columns()[:2], MofNCompleteColumn()) as bars:
        spooled, written = (bars.add_task(name, total=messages) for name in ("Spooled", "Handled"))

        def show(status: "RuleStatus") -> None:
            bars.update(spooled, completed=status.received)
            bars.update(written, completed=status.done + status.dead_letters)

        outcome = run_offline(rule, _readings(messages), show)
    seconds, status = time.perf_counter() - began, outcome.status
    print(f"\nGZIP Parquet in {directory}:")
    print_table(["FILE", "BYTES"], ([path.name, path.stat().st_size] for path in outcome.files))
    print_sample(outcome.files, first_rows(outcome.files))
    print(
        f"\n{plural(status.received, 'message')} in {seconds:.1f} s: {status.done:,} written, "
        f"{plural(status.dead_letters, 'dead letter')}, "
        f"{plural(status.rescued, 'value')} kept in _rescued."
    )
    for letter in outcome.dead_letters[:1]:
        print(f"The first dead letter, {letter.body.decode()!r}: {letter.reason}")


def _readings(count: int) -> Iterator[list[bytes]]:
    draw = random.Random(1)
    for start in range(0, count, _GROUP):
        yield [_reading(number, draw) for number in range(start, min(start + _GROUP, count))]


def _reading(number: int, draw: random.Random) -> bytes:
    if number % 50_000 == 777:
        return b"meter offline"
    kwh = '"n/a"' if number % 20_000 == 3 else f"{draw.random() * 9:.3f}"
    site = f'{{"region":"north","feeder":{draw.randrange(40)}}}'
    meter = f"m-{draw.randrange(10_000):04}"
    return f'{{"seq":{number},"meter":"{meter}","kwh":{kwh},"site":{site}}}'.encode()
