"""Notices at the command line: how one is printed, and `ruleweir dismiss`."""

import click

from ruleweir.cli.options import AnyService, option, with_service
from ruleweir.cli.output import printable, short_time
from ruleweir.errors import Refused
from ruleweir.language.wording import plural
from ruleweir.replies import NoticeView


def print_notice(notice: NoticeView, rule: str = "") -> None:
    """With no rule's name, the notice is about the whole engine."""
    about = ", ".join(filter(None, (notice.kind, notice.subject)))
    often = f"{plural(notice.count, 'time')} " if notice.count else ""
    since = f"{often}since {short_time(notice.first_at)} UTC"
    print(printable(f"{rule or 'Engine'}: notice ({about}; {since}): {notice.text}"))


@click.command()
@click.argument("rule", required=False, help="The rule's name. Letter case does not matter.")
@option("--engine", is_flag=True, help="Hide the engine's notices, in place of a rule's.")
@option("--kind", default="", help="Dismiss only the notices of this kind.")
@option("--subject", default="", help="Dismiss only the notices about this subject.")
@with_service
def dismiss(rule: str | None, engine: bool, kind: str, subject: str, service: AnyService) -> None:
    """Hide a rule's notices. One shows again if it grows, or if its cause returns."""
    if bool(rule) == engine:
        raise Refused("give either a rule's name or --engine. `ruleweir status` lists the notices.")
    count = service.dismiss(rule, kind=kind, subject=subject).count
    print(f"Dismissed {plural(count, 'notice')}.")
