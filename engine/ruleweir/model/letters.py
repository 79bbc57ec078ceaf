"""Dead letters, and the filter that chooses some of them."""

from typing import NamedTuple

from msgspec import Struct

from ruleweir.model.refusals import Refusal, note_of


class DeadLetter(NamedTuple):
    """A message that could not be handled, with the reason and all that a replay needs."""

    rule: str
    run: str
    number: int
    reason: str
    body: bytes
    envelope: bytes
    arrived_at: int

    @property
    def has_its_bytes(self) -> bool:
        """False for a message whose spool record was damaged."""
        return bool(self.arrived_at)

    @property
    def refusal(self) -> Refusal | None:
        """Where it was refused. None if that was before any action, or was not recorded."""
        return Refusal.decoded(note_of(self.envelope))


class LetterQuery(Struct, frozen=True):
    """A filter for dead letters. A field that is left at its default matches them all."""

    rule: str | None = None
    run: str = ""
    ids: tuple[int, ...] = ()
    after: int = 0
    last: int = 0
