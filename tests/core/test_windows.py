from hypothesis import given
from hypothesis import strategies as st

from ruleweir.core.windows import ClosedWindow, Window, WindowPolicy
from ruleweir.model import Arrival


def cuts(window, now):
    return list(iter(lambda: window.next_closed(now, window.seen), None))


def one_at_a_time(policy, messages, now):
    """The plainest reading of the rules: (count, closing time) of each batch."""
    batches, held = [], []

    def deadline():
        ends = [held[0][0] + policy.max_wait] if policy.max_wait else []
        if policy.interval:
            ends.append(
                next(
                    t
                    for t in range(held[0][0] + 1, 10**6)
                    if (t - policy.origin) % policy.interval == 0
                )
            )
        return min(ends, default=10**9)

    for at, size in messages:
        if held and at >= deadline():
            batches.append((len(held), deadline()))
            held = []
        held.append((at, size))
        if len(held) == policy.count or sum(size for _, size in held) >= (
            policy.max_bytes or 10**9
        ):
            batches.append((len(held), at))
            held = []
    return [*batches, (len(held), deadline())] if held and now >= deadline() else batches


limit = st.none() | st.integers(1, 40)
policies = st.builds(WindowPolicy, st.just(False), limit, limit, st.integers(-50, 50), limit, limit)
groups = st.lists(
    st.tuples(st.integers(0, 30), st.lists(st.integers(0, 9), min_size=1, max_size=30))
)


@given(policies, groups, st.booleans())
def test_batches_are_those_of_a_message_by_message_walk(policy, groups, caught_up):
    window, now, messages, made = Window(policy, 0), 0, [], []
    for gap, sizes in groups:
        now += gap
        messages += [(now, size) for size in sizes]
        window.add([Arrival(len(sizes), now, sizes)])
        made += cuts(window, now) if caught_up else []
    made += cuts(window, now + 20)
    assert [(cut.messages, cut.closed_at) for cut in made] == one_at_a_time(
        policy, messages, now + 20
    )
    assert [cut.first for cut in made] == [
        sum(c.messages for c in made[:n]) for n in range(len(made))
    ]


def test_a_flush_still_cuts_whole_windows_first_and_is_then_spent():
    window = Window(WindowPolicy(count=10), 100)
    window.add([Arrival(25, 5)])
    window.flush(125, "flush")
    assert cuts(window, 9) == [
        ClosedWindow(100, 10, 5, "count", 5),
        ClosedWindow(110, 10, 5, "count", 5),
        ClosedWindow(120, 5, 9, "flush", 5),
    ]
    window.add([Arrival(3, 10)])
    assert cuts(window, 11) == []


def test_the_clock_closes_nothing_while_arrivals_are_unread():
    window = Window(WindowPolicy(interval=10), 0)
    window.add([Arrival(1, 3)])
    assert window.next_closed(50, spooled=2) is None


def test_a_group_that_straddles_a_boundary_joins_the_next_window():
    window = Window(WindowPolicy(interval=10), 0)
    window.add([Arrival(1, 3)])
    assert cuts(window, 10) == [ClosedWindow(0, 1, 10, "time", 0)]
    window.add([Arrival(1, 9), Arrival(1, 12)])
    assert cuts(window, 20) == [ClosedWindow(1, 2, 20, "time", 10)]


def test_immediate_messages_that_wait_together_are_one_run():
    window = Window(WindowPolicy(immediate=True), 0)
    window.add([Arrival(2, 1), Arrival(10_001, 2)])
    assert [cut.messages for cut in cuts(window, 2)] == [10_000, 3]
