"""Keeping replayed dead letters from the actions that have already finished with them."""

from collections.abc import Mapping, Sequence

from ruleweir.core.stages import matched
from ruleweir.model import Finished, Refusal, Run
from ruleweir.runtime.runs.step import Step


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


def _finished_in(note: bytes) -> Sequence[Finished]:
    refusal = Refusal.decoded(note)
    return refusal.finished if refusal else ()
