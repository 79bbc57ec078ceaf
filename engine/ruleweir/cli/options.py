"""Options that several commands share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import click

from ruleweir.errors import Refused

if TYPE_CHECKING:
    from ruleweir.client import Client
    from ruleweir.service import Service

T = TypeVar("T")
Decorator = Callable[[Callable[..., None]], Callable[..., None]]
AnyService: TypeAlias = "Service | Client"

TIMED_OUT = 124
PATH = click.Path(path_type=Path)


def option(*names: str, **settings: Any) -> Decorator:
    """Declare an option whose help shows its variable, and its default unless that is blank."""
    shown = bool(settings.get("default"))
    return click.option(*names, show_default=shown, show_envvar=True, **settings)


def env_option(flag: str, **settings: Any) -> Decorator:
    """Declare an option that a variable can also set, such as RULEWEIR_STATE for --state."""
    return option(flag, envvar=f"RULEWEIR_{flag[2:].upper().replace('-', '_')}", **settings)


def limit_option(default: int) -> Decorator:
    return option(
        "--limit", default=default, help="Show at most this many. The highest limit is 1000."
    )


def _name_option(flag: str, default: str, meaning: str) -> Decorator:
    """Declare the name of an exchange or a queue. The command gets "none" as an empty name."""
    return env_option(
        flag,
        default=default,
        metavar="NAME",
        callback=lambda _context, _option, name: "" if name.lower() == "none" else name,
        help=f'{meaning}. Set it to "none" to turn this off.',
    )


def rules_argument(text: str, **settings: Any) -> Decorator:
    variables = ["RULEWEIR_RULES", "RULEWEIR_RULES_DIR"]
    text += f"  [env var: {', '.join(variables)}]"
    return click.argument("rules", type=PATH, envvar=variables, help=text, **settings)


state_option = env_option(
    "--state",
    type=PATH,
    default=".ruleweir",
    metavar="DIR",
    help="The directory in which the engine keeps its rules, history and pending messages.",
)
server_option = env_option(
    "--server",
    default="",
    metavar="URL",
    help="Send the command to the engine at this URL, using the token in RULEWEIR_TOKEN.",
)
broker_option = env_option(
    "--broker",
    multiple=True,
    metavar="URL",
    help="RabbitMQ's address. Repeat it, or use commas, for several nodes of one cluster.  "
    "[default: amqp://localhost/]",
)
store_option = env_option(
    "--store",
    default="",
    metavar="URL",
    help="A PostgreSQL database to share with other nodes.  [default: SQLite in --state]",
)
events_exchange_option = _name_option(
    "--events-exchange", "ruleweir.events", "The topic exchange that gets every event"
)
reports_queue_option = _name_option(
    "--reports-queue", "ruleweir-reports", "The queue that outside programs report to"
)
timeout_option = option(
    "--timeout",
    default="",
    metavar="DURATION",
    help="Stop waiting after this long, such as 10m, and exit with code 124.",
)
json_option = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
cursor_option = option(
    "--cursor", default="", help="Show the next page. The previous page printed this value."
)
rule_argument = click.argument("rule", help="The rule's name. Letter case does not matter.")
any_rule_argument = click.argument(
    "rule",
    required=False,
    metavar="[RULE]",
    help="A rule's name. Without it, every rule is included.",
)
paths_argument = click.argument(
    "paths",
    type=PATH,
    nargs=-1,
    required=True,
    metavar="PATH...",
    help="Rule files, or directories that hold them.",
)
rule_or_run_argument = click.argument(
    "name", metavar="RULE|RUN", help="A rule's name or a run's id."
)


def parsed(option: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise Refused(f"{option}: {error}") from None


def seconds_in(timeout: str) -> float | None:
    if not timeout:
        return None
    from ruleweir.language.fields import parse_duration

    written = f"{timeout}s" if timeout.isdigit() else timeout
    return parsed("--timeout", parse_duration, written) / 1000


def service_at(state: Path, server: str) -> AbstractContextManager[AnyService]:
    """Open the local service, or a client with the same methods, so commands serve both."""
    if server:
        from ruleweir.client import Client

        return Client(server, state=state, timeout=None)
    from ruleweir.service import open_service

    return open_service(state)


def with_service(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --state and --server, and pass it the `service` that they lead to."""

    @wraps(command)
    def opened(state: Path, server: str, **arguments: Any) -> None:
        with service_at(state, server) as service:
            command(service=service, **arguments)

    return state_option(server_option(opened))
