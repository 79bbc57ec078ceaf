"""The note on a dead letter that says which action refused it, and which had finished with it.

The note is appended to the message's envelope, after its last AMQP frame. A replay therefore
writes a message and its note to the spool as one record, and no crash can part them.
"""

from typing import NamedTuple

from msgspec import Struct, json

_NOTED = b"\x01"
"""The last byte of an envelope with a note. Any other ends with AMQP's frame end, 0xCE."""
_TRAILER = 5
"""The note's length in four bytes, and then that last byte."""


class Finished(NamedTuple):
    """An action that had finished with a message, identified as in `core.stages`."""

    digest: str
    likeness: str


class Refusal(Struct, frozen=True, omit_defaults=True):
    """Where in its rule a message became a dead letter."""

    action: str
    """The type of the action that refused it."""
    position: int | None = None
    """That action's index in the rule's `actions` at the time."""
    finished: tuple[Finished, ...] = ()
    is_row: bool = False
    """Its body is a row that a transform made, so no transform or rule's `when` applies again."""
    dropped: tuple[int, ...] = ()
    """The positions of the records that `dedupe` had dropped from it."""

    def encoded(self) -> bytes:
        text = json.encode(self)
        return text + len(text).to_bytes(4, "big") + _NOTED

    @classmethod
    def decoded(cls, note: bytes) -> "Refusal | None":
        return json.decode(note[:-_TRAILER], type=cls) if note else None


def notes_a_row(note: bytes) -> bool:
    refusal = Refusal.decoded(note)
    return refusal is not None and refusal.is_row


def note_of(envelope: bytes) -> bytes:
    """The encoded refusal at an envelope's end. Empty if it has none."""
    if not envelope.endswith(_NOTED):
        return b""
    return envelope[-_TRAILER - int.from_bytes(envelope[-_TRAILER:-1], "big") :]
