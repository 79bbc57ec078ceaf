"""Which keys have been silent, also when the clock was wrong."""

from ruleweir.core.silences import Silences

YEAR = 365 * 86_400_000


def test_a_key_that_was_heard_while_the_clock_was_ahead_counts_from_its_correction():
    silences = Silences({"early": 1000, "ahead": YEAR})
    silences.hear("since", 5000)
    assert silences.follow_clock_back(6000) == ["ahead"]
    assert silences.follow_clock_back(7000) == []
    assert silences.take_silent(5500) == {"early": 1000, "since": 5000}
    assert silences.take_silent(6000) == {"ahead": 6000}


def test_a_small_step_back_is_waited_for():
    assert Silences({"a": 60_000}).follow_clock_back(0) == []
