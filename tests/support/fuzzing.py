"""Hypothesis strategies that damage valid texts and bytes."""

from hypothesis import strategies as st


def edits(scraps):
    """Each has a place, how much it removes, and what it puts there: a number copies from there."""
    place = st.integers(0, 10**4)
    edit = st.tuples(place, st.sampled_from([0, 1, 1, 2, 8, 70, 10**4]), scraps | scraps | place)
    return st.lists(edit, max_size=3)


def edited(valid, changes):
    for place, removed, scrap in changes:
        at = place % (len(valid) + 1)
        if isinstance(scrap, int):
            scrap = valid[scrap % (len(valid) + 1) :][: scrap % 400]
        valid = valid[:at] + scrap + valid[at + removed :]
    return valid


def texts(valid, scraps):
    scraps = st.sampled_from(["", " ", "\0", "\n", "٣", "²", "ß", "9" * 30, *"0123456789", *scraps])
    mutated = st.builds(edited, st.sampled_from(valid), edits(scraps))
    return mutated | mutated | st.lists(scraps, max_size=14).map("".join) | st.text(max_size=20)


byte_edits = edits(
    st.sampled_from([b"", b"\0", b"\xce", b"\xff", bytes(80)]) | st.binary(max_size=3)
)
