"""`ruleweir next`."""

from pathlib import Path

import click

from ruleweir.cli.options import json_option, option, server_option, service_at, state_option
from ruleweir.cli.output import print_json, printable
from ruleweir.errors import Refused


@click.command()
@click.argument(
    "rule", default="", metavar="[RULE]", help="A rule file, or the name of a loaded rule."
)
@option("--cron", default="", metavar="EXPR", help="A cron expression, in place of a rule.")
@option("--timezone", default="", metavar="ZONE", help="The time zone of --cron.  [default: UTC]")
@option(
    "--count",
    "-n",
    type=click.IntRange(min=1, max=10_000),
    default=5,
    help="How many times to list.",
)
@option("--after", default="", metavar="TIME", help="List the times after this.  [default: now]")
@option("--name", default="", help="The rule to use, if the file holds several.")
@state_option
@server_option
@json_option
def next_times(
    rule: str,
    cron: str,
    timezone: str,
    count: int,
    after: str,
    name: str,
    state: Path,
    server: str,
    as_json: bool,
) -> None:
    """Print a schedule in plain words, and its coming times."""
    import time
    from datetime import datetime
    from zoneinfo import ZoneInfo

    from ruleweir.rules.files import choose_rule, load_file
    from ruleweir.rules.forecast import forecast, read_schedule

    if bool(rule) == bool(cron) or (timezone and not cron):
        raise Refused("give either a rule, or --cron with an optional --timezone.")
    if cron or rule.lower().endswith(".json") or Path(rule).is_file():
        schedule = (
            read_schedule({"trigger": "cron", "cron": cron, "timezone": timezone})
            if cron
            else choose_rule(load_file(Path(rule)), name).rule.schedule
        )
        found = forecast(schedule, count, after, int(time.time() * 1000))
    else:
        with service_at(state, server) as service:
            found = service.forecast(rule, count=count, after=after)
    if as_json:
        return print_json(found)
    print(printable(found.schedule[0].upper() + found.schedule[1:]))
    for text in found.next:
        moment = datetime.fromisoformat(text).astimezone(ZoneInfo(found.timezone))
        print(f"  {moment:%a %Y-%m-%d %H:%M:%S %Z}")
    return None if found.next else print("  No time is planned.")
