"""A rule's `when`, which picks the messages that reach its window."""

from ruleweir.testing import run_rule
from tests.support.rules import count_window, parquet, rows_per_file, rule


def test_a_window_counts_what_passes_and_an_unreadable_body_is_a_dead_letter(out):
    messages = [*({"n": n} for n in range(10)), {}, b"oops", b'\xef\xbb\xbf{"n": 10}']
    outcome = run_rule(
        rule("r", parquet(out), when="body.n >= `4`", schedule=count_window(3)), messages
    )
    books = outcome.status
    assert (books.received, books.done, books.filtered, books.dead_letters) == (13, 7, 5, 1)
    assert (rows_per_file(out), outcome.dead_letters[0].body) == ([3, 3, 1], b"oops")
