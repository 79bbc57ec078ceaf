"""Hands each command in the store to its rule, once."""

from collections.abc import Mapping

from ruleweir.model import Command
from ruleweir.runtime.live_rule import LiveRule


class Mailbox:
    """A command that no rule here can take waits in the store, for another process or later."""

    def __init__(self, live: Mapping[str, list[LiveRule]]) -> None:
        self._live = live
        self._newest = 0
        self._delivered: set[int] = set()
        self._has_new_takers = False

    def look_again(self) -> None:
        """A rule or a lease has come, for which a command may be waiting."""
        self._has_new_takers = True

    def is_worth_reading(self, newest: int) -> bool:
        return self._has_new_takers or newest > self._newest

    def hand_out(self, commands: list[Command], newest: int) -> None:
        self._delivered &= {command.id for command in commands}
        for command in commands:
            for live in () if command.id in self._delivered else self._live.get(command.rule, ()):
                if live.shard == command.shard and (command.node or live.has_lease):
                    self._delivered.add(command.id)
                    live.command(command)
        self._newest, self._has_new_takers = newest, False
