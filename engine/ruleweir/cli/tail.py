"""`ruleweir tail`."""

import sys
import time
from contextlib import suppress

import click

from ruleweir.cli.options import AnyService, json_option, option, rule_argument, with_service
from ruleweir.cli.output import print_json, printable
from ruleweir.language.wording import plural
from ruleweir.replies import MessageView

_SECONDS_APART = 0.25
_MOST = 1000


@click.command()
@rule_argument
@option(
    "--last", type=click.IntRange(0, 100), default=10, help="Begin with this many recent messages."
)
@option("--count", type=click.IntRange(min=1), help="Stop after this many messages.")
@with_service
@json_option
def tail(rule: str, last: int, count: int | None, service: AnyService, as_json: bool) -> None:
    """Show a rule's messages as they arrive, decoded. The rule still gets them all."""
    page = service.tail(rule, limit=last or 1)
    messages, left = page.messages if last else [], count or sys.maxsize
    with suppress(KeyboardInterrupt):
        while True:
            for message in messages[:left]:
                _print(message, as_json=as_json)
            sys.stdout.flush()
            if (left := left - len(messages)) <= 0:
                return
            time.sleep(_SECONDS_APART)
            page = service.tail(rule, cursor=page.cursor, limit=_MOST)
            messages = page.messages
            if page.skipped:
                print(
                    f"… {plural(page.skipped, 'message')} came too fast to show.", file=sys.stderr
                )


def _print(message: MessageView, *, as_json: bool) -> None:
    import msgspec

    if as_json:
        records = msgspec.Raw(message.records)
        return print_json(msgspec.structs.asdict(message) | {"records": records}, one_line=True)
    start = f"{message.arrived_at[11:23]} {message.routing_key or '-'}"
    start += " (filtered)" * message.filtered
    if message.problem:
        return print(printable(f"{start} ({message.problem}) {message.body[:200]}"))
    for record in msgspec.json.decode(message.records, type=list[msgspec.Raw]) or [
        msgspec.Raw(b"[]")
    ]:
        print(printable(f"{start} {bytes(record).decode()}"))
    return None
