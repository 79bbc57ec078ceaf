"""`ruleweir nodes` and `ruleweir drain`."""

import sys
from pathlib import Path

import click

from ruleweir.cli.options import (
    TIMED_OUT,
    AnyService,
    broker_option,
    json_option,
    option,
    seconds_in,
    state_option,
    timeout_option,
    with_service,
)
from ruleweir.cli.output import print_json, print_table, short_time
from ruleweir.errors import Refused
from ruleweir.language.wording import plural


@click.command()
@option(
    "--forget",
    default="",
    metavar="NODE",
    help="Remove a lost node for good. The messages that it held will not be processed.",
)
@with_service
@json_option
def nodes(forget: str, service: AnyService, as_json: bool) -> None:
    """List the nodes of the store, and how many messages each holds."""
    if forget:
        service.forget_node(forget)
    found = service.nodes()
    if as_json:
        return print_json(found)
    return print_table(
        ["NODE", "STATE", "PROCESSES", "PENDING", "SEEN (UTC)", "HOST", "PATH"],
        (
            [
                one.id,
                one.state,
                one.processes,
                one.pending,
                short_time(one.seen_at),
                one.host,
                one.path,
            ]
            for one in found
        ),
    )


@click.command()
@state_option
@broker_option
@timeout_option
def drain(state: Path, broker: tuple[str, ...], timeout: str) -> None:
    """Finish a node's pending messages, and take no more until it is started again.

    If no engine is running on the state directory, this command runs one until the work is done.
    """
    from ruleweir import log
    from ruleweir.cli.serve import drain_node

    log.configure("warning", as_json=False)
    left = drain_node(state, list(broker), seconds_in(timeout))
    if left.parked and left.pending == left.parked:
        raise Refused(
            f"{plural(left.parked, 'message is', 'messages are')} parked on this node. Correct "
            "their rules, or run `ruleweir retry`, and drain again."
        )
    if not left.is_empty:
        print(f"The time is up, with {plural(left.pending, 'message')} left.")
        sys.exit(TIMED_OUT)
    print("The node is empty.")
