"""A command that holds others."""

import sys
from typing import Any

import click


class CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """List commands in the order that they were added, which keeps related ones together."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(130)  # Click would exit with 1, which `wait` uses for a run that failed.
