"""`ruleweir console` and `ruleweir token`."""

import sys
from pathlib import Path
from typing import get_args

import click

from ruleweir.cli.group import CommandGroup
from ruleweir.cli.options import (
    AnyService,
    json_option,
    option,
    server_option,
    state_option,
    with_service,
)
from ruleweir.cli.output import print_json, print_table, short_time
from ruleweir.replies import Role

group = CommandGroup(help="Make, list or revoke tokens for the API.")


@click.command()
@option("--print", "only_print", is_flag=True, help="Print the link without opening a browser.")
@state_option
@server_option
def console(only_print: bool, state: Path, server: str) -> None:
    """Open the web console, signed in. The link works once, for two minutes."""
    from ruleweir.client import Client

    with Client(server, state=state) as client:
        link = client.console_link()
    print(link, flush=True)
    if not only_print:
        open_in_browser(link)


def open_in_browser(link: str) -> None:
    import os
    import webbrowser

    # With no display, `webbrowser` would start a text browser, which would use up the link.
    if sys.platform != "linux" or {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        webbrowser.open(link)


@group.command()
@click.argument("name")
@option(
    "--role",
    type=click.Choice(get_args(Role), case_sensitive=False),
    default="read",
    help="read can only look, report can only send reports, and admin can do everything.",
)
@with_service
def create(name: str, role: Role, service: AnyService) -> None:
    """Make a token and print it. It cannot be shown again."""
    print(service.create_token(name, role).token)


@group.command("list")
@with_service
@json_option
def list_tokens(service: AnyService, as_json: bool) -> None:
    """List the tokens' names and roles."""
    tokens = service.tokens()
    if as_json:
        return print_json(tokens)
    rows = ([one.name, one.role, short_time(one.created_at)] for one in tokens)
    return print_table(["NAME", "ROLE", "MADE (UTC)"], rows)


@group.command()
@click.argument("name")
@with_service
def revoke(name: str, service: AnyService) -> None:
    """Revoke a token, and sign out the browsers that signed in with it."""
    service.revoke_token(name)
    print("Revoked.")
