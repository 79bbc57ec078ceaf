"""Which actions a run still owes after its rule has been edited."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleweir.core.stages import likeness, owed
from ruleweir.model import Stage
from ruleweir.rules.actions import ActionSpec


def spec(kind, where, tuning=0, when=""):
    made = {
        "P": ("ParquetAction", {"url": f"/data/{where}", "fileName": f"f{tuning}"}),
        "H": ("HttpAction", {"url": f"http://localhost/{where}", "batchSize": tuning + 1}),
        "S": ("SqlAction", {"url": f"postgresql://u:p{tuning}@localhost/d", "table": f"t{where}"}),
        "L": ("LogAction", {"message": f"{where} {tuning}"}),
    }[kind]
    return ActionSpec.model_validate(
        {"type": made[0], "parameter": made[1], "when": when and f"body.{when}"}
    )


def specs(words):
    """Each word is a type's letter, a destination, a tuning, and perhaps a condition."""
    return [spec(word[0], word[1], int(word[2]), word[3:]) for word in words.split()]


def stages_of(actions, done):
    return [
        Stage(one.type, one.digest, "done", likeness=likeness(actions, at))
        for at, one in enumerate(actions[:done])
    ]


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        ("Pa0 Ha0", "Pa0 Ha0", [1]),
        ("Pa0 Ha0", "Ha0 Pa0", [0]),
        ("Pa0 Ha0", "Pa1 Ha0", [1]),
        ("Pa0 Ha0", "Pa0x Ha0", [1]),
        ("Sa0 Ha0", "Sa1 Ha0", [1]),
        ("Pa0 Ha0", "Pb0 Ha0", [0, 1]),
        ("Pa0 Ha0", "Pb0 Pa1", [0]),
        ("Pa0 Ha0", "Ha0", [0]),
        ("Pa0 Pa0", "Pa0 Pa0", [1]),
        ("Pa0 Pb0", "Pc0", [0]),
        ("Pa0 Pb0", "Pa1 Pc0", [1]),
        ("Ha0 Hb1", "Ha1", [0]),
        ("Pa0x Pa0y", "Pa1y", [0]),
        ("Pa0x Pb0y", "Pc0x Pa0y", [0, 1]),
        ("La0 Lb0", "Lc0", [0]),
    ],
)
def test_the_first_action_is_done_and_then_the_rule_is_edited(before, after, left):
    assert owed(specs(after), stages_of(specs(before), 1)) == left


def test_a_stage_with_no_likeness_stands_only_for_the_same_text():
    (done,) = specs("Pa0")
    stage = Stage(done.type, done.digest, "done")
    assert owed(specs("Pb0 Pa0"), [stage]) == owed(specs("Pb0"), [stage]) == [0]


EDITS = ("remove", "insert", "move", "retune", "redirect")


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from("PPHL"), st.integers(0, 2)), min_size=1, max_size=4),
    st.integers(0, 4),
    st.lists(st.tuples(st.sampled_from(EDITS), st.integers(0, 9), st.integers(0, 9)), max_size=5),
)
def test_random_edits_skip_no_action_and_repeat_none_that_can_be_told(written, done, edits):
    fresh = count(10)
    rule = [(kind, where, next(fresh)) for kind, where in written]
    finished, stages = rule[:done], stages_of([spec(*one) for one in rule], done)
    # Each action goes with what it was when it did its work, as long as it writes to that place.
    edited = [(one, one if one in finished else None) for one in rule]
    for edit, first, second in edits:
        if edit == "insert" or not edited:
            edited.insert(first, (("PH"[second % 2], next(fresh), next(fresh)), None))
            continue
        (kind, where, _), origin = old = edited.pop(at := first % len(edited))
        if edit == "move":
            edited.insert(second, old)
        elif edit == "retune":
            edited.insert(at, ((kind, where, next(fresh)), origin))
        elif edit == "redirect":
            edited.insert(at, ((kind, next(fresh), next(fresh)), None))

    left = owed([spec(*one) for one, _ in edited], stages)
    for at, (action, origin) in enumerate(edited):
        kind = action[0]
        is_alone = kind != "L" and written.count(action[:2]) == 1
        none_lost = sum(one[0] == kind for one, _ in edited) >= sum(k == kind for k, _ in written)
        if origin is None:
            assert at in left
        elif action == origin or (is_alone and none_lost):
            assert at not in left
