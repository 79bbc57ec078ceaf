"""`ruleweir report`."""

import json

import click

from ruleweir.cli.group import CommandGroup
from ruleweir.cli.options import AnyService, option, with_service

group = CommandGroup(help="Tell Ruleweir what an outside program did.")

_id_option = option(
    "--id",
    default="",
    help="An id for the report. If it is sent again with this id, it counts only once.",
)
_for_option = option(
    "--for",
    "logical_time",
    default="",
    metavar="TIME",
    help="The time that the work was for.  [default: now]",
)
_zone_option = option("--timezone", default="", metavar="ZONE", help="The time zone of --for.")


@group.command()
@click.argument("program")
@click.argument("status", help="INITIALIZING, RUNNING, COMPLETED, FAILED or KILLED.")
@_id_option
@_for_option
@_zone_option
@option("--namespace", default="", help="The namespace, which a trigger can match.")
@option("--application", default="", help="The application, which a trigger can match.")
@option("--version", default="", help="The version, which a trigger can match.")
@option("--program-type", default="", help="The kind of program, which a trigger can match.")
@with_service
def status(service: AnyService, program_type: str, **fields: str) -> None:
    """Report that a program has reached a status."""
    _send(service, kind="status", programType=program_type, **fields)


@group.command()
@click.argument("dataset")
@click.argument("partition", help="The partition's name, such as day=2027-01-03.")
@option("--path", default="", help="The path or URL at which the partition can be read.")
@_id_option
@_for_option
@_zone_option
@option("--namespace", default="", help="The namespace, which a trigger can match.")
@with_service
def partition(service: AnyService, **fields: str) -> None:
    """Report that a dataset has a new partition."""
    _send(service, kind="partition", **fields)


def _send(service: AnyService, logical_time: str, **report: str) -> None:
    report |= {"logicalTime": logical_time} if logical_time else {}
    fresh = service.report(json.dumps(report).encode())
    print("Recorded." if fresh else "This report was recorded before, and counts once.")
