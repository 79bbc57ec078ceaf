"""`ruleweir actions` and `ruleweir init`."""

import shlex
from pathlib import Path

import click

from ruleweir.cli.options import PATH, json_option, option, parsed
from ruleweir.cli.output import print_json, print_table
from ruleweir.errors import Refused

_SCHEMA_FILE = ".schema.json"
_STARTERS = {
    "orders.json": {
        "$schema": _SCHEMA_FILE,
        "RuleName": "Orders",
        "input": {"type": "Topic", "exchange": "shop", "topic": "order.#"},
        "when": "body.total > `0`",
        "schedule": {"trigger": "periodic", "window": "count", "countsize": 10000, "maxWait": "1m"},
        "actions": [{"type": "ParquetAction", "parameter": {"url": "out/orders"}}],
    },
    "nightly.json": {
        "$schema": _SCHEMA_FILE,
        "RuleName": "Compact orders",
        "schedule": {"trigger": "cron", "cron": "0 2 * * *"},
        "actions": [{"type": "CompactAction", "parameter": {"rule": "Orders"}}],
    },
}
_SAMPLE = "".join(f'{{"id": {n}, "total": {total}}}\n' for n, total in enumerate((12.5, 0, 99), 1))


@click.command()
@click.argument("name", default="", metavar="[ACTION]", help="Show this action's parameters.")
@option("--markdown", is_flag=True, help="Print the reference page in Markdown.")
@json_option
def actions(name: str, markdown: bool, as_json: bool) -> None:
    """List the installed actions, or the parameters of one."""
    from ruleweir.rules import reference
    from ruleweir.rules.catalog import action_class, action_name, action_names

    names = [parsed("actions", action_name, name)] if name else action_names()
    for one in names:
        parsed("actions", action_class, one)
    if markdown:
        print(reference.markdown(names))
    elif as_json:
        print_json(list(map(reference.view, names)))
    elif name:
        print(reference.summary(names[0]), end="\n\n")
        print_table(
            ["PARAMETER", "DEFAULT", "MEANING"],
            ([one.name, one.default, one.description] for one in reference.parameters(names[0])),
        )
        if sample := reference.example(names[0]):
            print(f"\nFor example:\n{sample}")
    else:
        print_table(["ACTION", "WHAT IT DOES"], ([one, reference.summary(one)] for one in names))


@click.command()
@click.argument(
    "directory",
    type=PATH,
    default=Path("rules"),
    metavar="[DIR]",
    help="The directory to write to. The default is `rules`.",
)
def init(directory: Path) -> None:
    """Write a starter rules directory. It overwrites nothing."""
    import orjson

    from ruleweir.rules.json_schema import json_schema

    documents = {**_STARTERS, _SCHEMA_FILE: json_schema()}
    style = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    files = {name: orjson.dumps(one, option=style) for name, one in documents.items()}
    files["sample.jsonl"] = _SAMPLE.encode()
    for name in files:
        if (directory / name).exists():
            raise Refused(f"{directory / name} exists already. Give another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (directory / name).write_bytes(data)
    rule, sample, folder = (
        shlex.quote(str(directory / name)) for name in ("orders.json", "sample.jsonl", "")
    )
    print(
        f"Wrote two rules to {folder}. Next:\n  ruleweir try {rule} {sample}\n"
        f"  ruleweir run {folder}"
    )
