"""How long consumers let deliveries gather."""

from ruleweir.core.pace import Pace
from ruleweir.core.windows import WindowPolicy

COUNT = WindowPolicy(count=1000)


def test_a_quiet_rule_does_not_wait_and_a_busy_one_briefly():
    pace = Pace()
    assert [pace.linger(1, COUNT, now) for now in (1, 2)] == [0, 0]
    assert 0 < pace.linger(500, None, 3) < pace.linger(500, COUNT, 3) < 0.1


def test_a_crowd_waits_longer_but_never_much_of_a_window():
    pace = Pace()
    waits = [pace.linger(1, COUNT, 0) for _ in range(1000)]
    assert waits == sorted(waits)
    assert waits[-1] == 0.5
    assert pace.linger(1, WindowPolicy(interval=100), 0) == 0.025
    assert pace.linger(1, WindowPolicy(count=5, max_wait=40), 0) == 0.01
    assert pace.linger(1, None, 0) == pace.linger(1, COUNT, 1) == 0
