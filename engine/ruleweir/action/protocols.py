"""What an action may also do. To gain one of these abilities, it only defines the method."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ruleweir.action.batch import Batch
from ruleweir.action.context import Context, Prepared, Result
from ruleweir.language.templates import Template


class Route(NamedTuple):
    """Where on the engine's broker an action publishes."""

    exchange: str
    key: Template
    """If it is empty, each message keeps its own."""
    forwards: bool
    """It publishes the messages that it gets, rather than one of its own for the run."""


@runtime_checkable
class Publishes(Protocol):
    @classmethod
    def routes(cls, settings: Any) -> Sequence[Route]:
        """Say where the action publishes, so that rules which would feed each other are refused."""


@runtime_checkable
class WritesDatasets(Protocol):
    @classmethod
    def datasets(cls, settings: Any, rule: str) -> Sequence[str]:
        """Name the datasets whose partitions it reports, so that a ring of rules is refused."""


@runtime_checkable
class UpdatesRows(Protocol):
    @classmethod
    def updates_rows(cls, settings: Any) -> bool:
        """If true, `select` leaves out a field that is absent, and does not make it null."""


class WorksInGroups(Protocol):
    """A `TwoPhaseAction` that sets `works_in_groups` takes several waiting batches in one call.

    After any error but an outage, the engine gives each batch a call of its own.
    """

    def prepare_group(self, calls: Sequence[tuple[Context, Batch]]) -> list[Prepared]:
        """Do what `prepare` would do for each."""

    def commit_group(self, calls: Sequence[tuple[Context, Any]]) -> list[Result]:
        """Commit in order, and answer for as many of the first as needed nothing unusual.

        The results are stored together, so no call finds an earlier one's `saves` in the state.
        """


class CallsFunction(Protocol):
    def call(self, context: Context, table: Any) -> Any:
        """Call the user's function with a `pyarrow.Table`, and return the one that it returns."""


@runtime_checkable
class Maintains(Protocol):
    def maintain(self, context: Context) -> None:
        """Do background work for a rule with an input: at start, and a moment after runs end."""


@runtime_checkable
class FollowsUp(Protocol):
    def follow_up(self, context: Context) -> float | None:
        """Do delayed work, at start and after runs end. Return the seconds until more is due."""
