"""The command line. Each command imports what it needs, so that the quick ones stay quick."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import click

from ruleweir.cli.group import CommandGroup
from ruleweir.errors import RuleweirError
from ruleweir.language.secrets import mask

_COMMANDS = {
    "run": "run.run",
    "init": "authoring.init",
    "validate": "validate.validate",
    "actions": "authoring.actions",
    "try": "rehearse.try_rule",
    "tail": "tail.tail",
    "publish": "publish.publish",
    "demo": "demo.demo",
    "next": "forecast.next_times",
    "doctor": "doctor.doctor",
    "status": "status.status",
    "dismiss": "notices.dismiss",
    "console": "access.console",
    "list": "rules.list_rules",
    "show": "rules.show",
    "apply": "rules.apply",
    "pause": "rules.pause",
    "resume": "rules.resume",
    "archive": "rules.archive",
    "rename": "rules.rename",
    "delete": "rules.delete",
    "history": "runs.history",
    "logs": "run_details.logs",
    "trigger": "runs.trigger",
    "backfill": "runs.backfill",
    "flush": "runs.flush",
    "wait": "runs.wait",
    "cancel": "runs.cancel",
    "retry": "runs.retry",
    "schema": "datasets.schema",
    "peek": "datasets.peek",
    "compact": "datasets.compact",
    "repair": "datasets.repair",
    "nodes": "nodes.nodes",
    "drain": "nodes.drain",
    "token": "access.group",
    "dead": "dead.group",
    "report": "report.group",
}
"""Where each command, or group of them, is in this package."""


@click.group(
    cls=CommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="ruleweir", message="ruleweir %(version)s")
def _ruleweir() -> None:
    """An event-driven rule engine: RabbitMQ in, Parquet on HDFS out."""


def main() -> None:
    # Most commands are over before a collection could pay, and need no parser but their own.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for name in _COMMANDS.keys() & sys.argv[1:2] or _COMMANDS:
        module, attribute = _COMMANDS[name].split(".")
        _ruleweir.add_command(getattr(import_module(f"{__name__}.{module}"), attribute), name)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _ruleweir()
    except BrokenPipeError:
        os._exit(1)  # The reader, such as `head`, has had enough.
    except UnicodeEncodeError as error:
        sys.exit(f"ruleweir: {mask(error.object[:200])} is not UTF-8 text. Type it again.")
    except (RuleweirError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            error = RuleweirError(f"{error.filename}: {error.strerror}")
        for line in mask(str(error)).splitlines():
            print(f"ruleweir: {line}", file=sys.stderr)
        sys.exit(1)
