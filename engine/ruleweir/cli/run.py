"""`ruleweir run`."""

from pathlib import Path

import click

from ruleweir.cli.options import (
    broker_option,
    env_option,
    events_exchange_option,
    parsed,
    reports_queue_option,
    rules_argument,
    state_option,
    store_option,
)
from ruleweir.errors import Refused

_SMALLEST_SPOOL = 2**20


@click.command()
@rules_argument(
    "The directory of rule files. Edits take effect while the engine runs.", metavar="RULES_DIR"
)
@broker_option
@state_option
@store_option
@env_option(
    "--processes",
    type=click.IntRange(min=1, max=256),
    default=1,
    help="How many processes share the work of the rules.",
)
@env_option(
    "--allow-api-code",
    is_flag=True,
    help="Let an admin token send rules that run commands or Python.",
)
@env_option(
    "--listen",
    default="127.0.0.1:8642",
    metavar="HOST:PORT",
    help="The address at which the API, the web console and the metrics are served.",
)
@env_option(
    "--spool-limit",
    default="",
    metavar="SIZE",
    help="How much disk space a rule's pending messages may take. Beyond that, new messages wait "
    "in RabbitMQ. "
    " [default: 4GiB, or a quarter of the disk if that is less]",
)
@env_option(
    "--dead-limit",
    default="",
    metavar="SIZE",
    help="How much disk space a rule's dead letters and parked batches may take before new "
    "messages wait in RabbitMQ. "
    " [default: 4GiB, or an eighth of the disk if that is less]",
)
@events_exchange_option
@reports_queue_option
@env_option(
    "--keep-history",
    default="30d",
    metavar="DURATION",
    help="How long a finished run stays in the history.",
)
@env_option(
    "--keep-runs",
    type=click.IntRange(min=1),
    default=100_000,
    help="The most runs that the history keeps for one rule.",
)
@env_option(
    "--log-format",
    type=click.Choice(("text", "json"), case_sensitive=False),
    default="text",
    help="Write the log as plain text or as JSON lines.",
)
@env_option(
    "--log-level",
    type=click.Choice(("info", "warning", "error"), case_sensitive=False),
    default="info",
    help="Leave out log lines below this level.",
)
def run(
    rules: Path,
    broker: tuple[str, ...],
    state: Path,
    store: str,
    processes: int,
    allow_api_code: bool,
    listen: str,
    spool_limit: str,
    dead_limit: str,
    events_exchange: str,
    reports_queue: str,
    keep_history: str,
    keep_runs: int,
    log_format: str,
    log_level: str,
) -> None:
    """Run the rules in a directory until SIGTERM or Ctrl-C."""
    from ruleweir import log
    from ruleweir.app import Settings
    from ruleweir.cli.serve import serve
    from ruleweir.language.fields import parse_duration, parse_size
    from ruleweir.runtime.runs.history import Retention

    log.configure(log_level, as_json=log_format == "json")
    settings = Settings(
        parsed("--spool-limit", parse_size, spool_limit) if spool_limit else None,
        parsed("--dead-limit", parse_size, dead_limit) if dead_limit else None,
        _name("--events-exchange", events_exchange),
        _name("--reports-queue", reports_queue),
        Retention(parsed("--keep-history", parse_duration, keep_history), keep_runs),
        allow_api_code,
        store.strip(),
    )
    if settings.spool_limit is not None and settings.spool_limit < _SMALLEST_SPOOL:
        raise Refused("--spool-limit is too small. Give it 1MiB or more.")
    serve(rules, list(broker), state, listen, processes, settings)


def _name(option: str, name: str) -> str:
    if len(name.encode()) > 255:
        raise Refused(f"{option} is longer than the 255 bytes that RabbitMQ allows. Shorten it.")
    return name
