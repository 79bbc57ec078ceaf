"""Keeping replayed dead letters from the actions that have already finished with them."""

from collections.abc import Iterator, Mapping, Sequence

from ruleweir.action.context import RefusedRows
from ruleweir.core.stages import likeness, matched
from ruleweir.model import DeadLetter, Finished, Refusal, Run, envelope
from ruleweir.model.refusals import notes_a_row
from ruleweir.records.messages import JSON_TYPE
from ruleweir.runtime.batching.spooled_batch import letter_reason
from ruleweir.runtime.runs.step import Replayed, Step

_NONE_REPLAYED = Replayed((), ())


def replayed_for(step: Step, replayed: Mapping[bytes, Sequence[int]]) -> Replayed:
    if not replayed:
        return _NONE_REPLAYED
    rows = {n for note, numbers in replayed.items() if notes_a_row(note) for n in numbers}
    return Replayed(finished_with(step, replayed), rows)


def finished_with(step: Step, replayed: Mapping[bytes, Sequence[int]]) -> list[int]:
    """The numbers of the replayed messages that this action must not get again."""
    if not replayed or (at := step.at) is None:
        return []
    # A summary counts a message exactly if the action that gets its rows is still owed that.
    while step.actions[at].gives_rows and at + 1 < len(step.actions):
        at += 1
    return [
        number
        for note, numbers in replayed.items()
        if matched(step.actions, _finished_in(note))[at]
        for number in numbers
    ]


def refusal_note(step: Step, run: Run, before: bytes) -> bytes:
    """The note for a message that this step refuses. `before` is its note so far, if any."""
    stages = [stage for stage in run.stages if stage.state == "done"]
    inherited = list(_finished_in(before))
    for stage, old in zip(
        matched(step.actions, stages), matched(step.actions, inherited), strict=True
    ):
        if stage and old:
            inherited.remove(old)  # Two records of one action could pass for those of two.
    finished = (*(Finished(stage.digest, stage.likeness) for stage in stages), *inherited)
    return Refusal(step.spec.type, step.at, finished).encoded()


class RowLetters:
    """The dead letters for some rows of a transform. A replay takes them to this action alone."""

    def __init__(self, step: Step, run: Run, refused: RefusedRows) -> None:
        actions, first = step.actions, step.at or 0
        last = next((at for at in range(first, len(actions)) if not actions[at].gives_rows), first)
        others = (at for at in range(len(actions)) if not first <= at <= last)
        finished = tuple(Finished(actions[at].digest, likeness(actions, at)) for at in others)
        self._note = Refusal(step.spec.type, step.at, finished, is_row=True).encoded()
        self._run, self._refused = run, refused

    def __iter__(self) -> Iterator[DeadLetter]:
        from ruleweir.records.row_chunk import BINARY_HEADER, binary_fields

        run, (batch, reasons) = self._run, self._refused
        # Labelled in full, so that the input's own `contentEncoding` is not taken for theirs.
        properties = {"content_type": JSON_TYPE, "content_encoding": "utf-8"}
        for chunk in batch.chunks():
            for row in chunk.only([at for at, n in enumerate(chunk.numbers) if n in reasons]):
                binary = binary_fields(chunk) or envelope.headers(row.envelope).get(BINARY_HEADER)
                labels = (
                    {**properties, "headers": {BINARY_HEADER: binary}} if binary else properties
                )
                wrapping = envelope.pack(
                    len(row.body), routing_key=row.routing_key, properties=labels
                )
                why, wrapping = letter_reason(reasons[row.number]), wrapping + self._note
                yield DeadLetter(
                    run.rule, run.id, row.number, why, row.body, wrapping, row.arrived_ms
                )


def _finished_in(note: bytes) -> Sequence[Finished]:
    refusal = Refusal.decoded(note)
    return refusal.finished if refusal else ()
