"""Commands about the dataset that a rule writes."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import click

from ruleweir.cli.options import (
    AnyService,
    json_option,
    option,
    parsed,
    rule_argument,
    server_option,
    service_at,
    state_option,
    with_service,
)
from ruleweir.cli.output import (
    print_json,
    print_row,
    print_table,
    printable,
    progress_bar,
    short_time,
)
from ruleweir.errors import Refused
from ruleweir.replies import Dialect

_dataset_option = option(
    "--dataset", "name", default="", help="Which dataset, if the rule writes several."
)


@click.command()
@click.argument(
    "rule", default="", metavar="[RULE]", help="The name of a rule that the engine has loaded."
)
@option(
    "--ddl",
    type=click.Choice(get_args(Dialect), case_sensitive=False),
    help="Print the statements that define its table in this query engine.",
)
@_dataset_option
@state_option
@server_option
@json_option
def schema(
    rule: str, ddl: Dialect | None, name: str, state: Path, server: str, as_json: bool
) -> None:
    """Show a rule's columns or DDL. With no rule, print the JSON Schema of rule files."""
    if not rule:
        if ddl:
            raise Refused("--ddl describes a rule's dataset. Name the rule.")
        from ruleweir.rules.json_schema import json_schema

        return print_json(json_schema())
    with service_at(state, server) as service:
        if ddl:
            lines = service.ddl(rule, ddl, dataset=name).split("\n")
            # Piped to a file or a client, the names must stay exactly those of the columns.
            return print(*(map(printable, lines) if sys.stdout.isatty() else lines), sep="\n")
        columns = service.columns(rule, dataset=name)
    if as_json:
        return print_json(columns)
    return print_table(
        ["COLUMN", "TYPE", "SINCE (UTC)", ""],
        (
            [one.name, one.type, short_time(one.since), "partition" * one.partition]
            for one in columns
        ),
    )


@click.command()
@rule_argument
@option(
    "--count",
    "-n",
    type=click.IntRange(min=1, max=10_000),
    default=10,
    help="How many rows to show.",
)
@_dataset_option
@with_service
@json_option
def peek(rule: str, count: int, name: str, service: AnyService, as_json: bool) -> None:
    """Show the newest rows that a rule has written."""
    rows = service.peek(rule, count, dataset=name)
    if as_json:
        return print_json(rows)
    for row in rows:
        print_row(row)
    return None if rows else print("No rows have been written.")


@click.command()
@rule_argument
@option(
    "--partition",
    "partitions",
    multiple=True,
    metavar="PATH",
    help="Only this partition, such as dt=2027-01-03.",
)
@option(
    "--target-size",
    default="128MiB",
    metavar="SIZE",
    help="Merge files until they reach this size.",
)
@_dataset_option
@state_option
@server_option
def compact(
    rule: str, partitions: tuple[str, ...], target_size: str, name: str, state: Path, server: str
) -> None:
    """Merge the small files that a rule has written, whether or not the engine is up."""
    from ruleweir.language.fields import parse_size

    size = parsed("--target-size", parse_size, target_size)
    with service_at(state, server) as service, _changing_files("Compacting", server) as watching:
        text = service.compact(rule, partitions=partitions, size=size, dataset=name, **watching)
    _print_outcome(text)


@click.command()
@rule_argument
@_dataset_option
@state_option
@server_option
def repair(rule: str, name: str, state: Path, server: str) -> None:
    """Rewrite a rule's files to match its declared types, and mend its directories' names."""
    with service_at(state, server) as service, _changing_files("Rewriting", server) as watching:
        text = service.repair(rule, dataset=name, **watching)
    _print_outcome(text)


@contextmanager
def _changing_files(label: str, server: str) -> Iterator[dict[str, Any]]:
    """Gives the arguments that show progress. Any request to stop is taken as Ctrl-C."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    with progress_bar(label) as advance:
        yield {} if server else {"on_progress": advance}


def _print_outcome(text: str) -> None:
    print(printable(f"{text[:1].upper()}{text[1:]}."))
