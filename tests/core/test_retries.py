"""When a failed action is tried again."""

from ruleweir.core.retries import Attempts, GiveUp, Retry, next_attempt, with_failure
from ruleweir.errors import NeedsAttention, Unavailable
from ruleweir.model import Run, RunStatus


def verdicts(*errors, retries=3, delay=None, patience=None):
    attempts = Attempts()
    return [attempts.failed(one, retries=retries, delay=delay, patience=patience) for one in errors]


def test_an_outage_never_uses_up_retries():
    found = verdicts(*[Unavailable("down")] * 2000, NeedsAttention("no"), KeyError(), retries=1)
    assert [found[0], *found[-3:]] == [Retry(0.25), Retry(15), Retry(8), GiveUp()]


def test_an_outage_ends_with_the_patience():
    assert verdicts(Unavailable(""), retries=0, patience=100) == [Retry(0.1)]
    assert verdicts(Unavailable(""), patience=0) == [GiveUp()]


def test_retries_span_about_a_minute_or_double_from_the_given_delay():
    assert verdicts(*[KeyError()] * 4) == [Retry(8), Retry(16), Retry(32), GiveUp()]
    assert verdicts(*[KeyError()] * 3, delay=300_000) == [Retry(300), Retry(600), Retry(1200)]
    assert verdicts(*[Unavailable("")] * 2, delay=60_000) == [Retry(60), Retry(60)]


def test_an_outage_and_a_fault_may_name_their_wait():
    errors = Unavailable("", retry_after=40), NeedsAttention("", retry_after=90)
    assert verdicts(*errors, patience=50_000) == [Retry(40), Retry(90)]


def test_of_many_failed_attempts_the_first_and_the_latest_are_kept():
    run = Run("1", "r", "tick", 0, RunStatus.RUNNING, 0)
    for now in range(1, 101):
        run = with_failure(run, next_attempt(run, "A", 0, now), "down", now, is_outage=True)
    assert [one.number for one in run.failed_attempts] == [*range(1, 11), *range(61, 101)]
    assert (run.outage_since, next_attempt(run, "B", 1, 0).number) == (1, 1)
