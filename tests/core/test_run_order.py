"""Which of a shard's runs may go through their actions, and when."""

import random

import pytest
from msgspec.structs import replace

from ruleweir.core.run_order import RunOrder
from ruleweir.model import Run, RunStatus, Stage


def batch(number, messages=10):
    return Run(str(number), "r", "count", 0, RunStatus.RUNNING, 0, 10 * number, messages, node="n")


def failed(run):
    return replace(run, status=RunStatus.FAILED, finished_at=1)


def completed(run):
    return replace(run, status=RunStatus.COMPLETED, finished_at=1, open=False)


def started(count, instances=1, by_key=False):
    admitted = []
    order = RunOrder(lambda run_id: admitted.append(int(run_id)), instances, by_key)
    for number in range(count):
        order.start(batch(number))
    return order, admitted


def resume(order):
    while run := order.next_to_resume(0):
        order.start(run)


def test_batches_are_admitted_in_order_up_to_the_instances():
    order, admitted = started(4, instances=2)
    assert admitted == [0, 1]
    order.finish(failed(batch(1)))
    assert admitted == [0, 1, 2]
    order.configure(3, by_key=False)
    assert admitted == [0, 1, 2, 3]


def test_a_run_without_messages_waits_for_nothing():
    order, admitted = started(2)
    order.start(batch(7, messages=0))
    assert admitted == [0, 7]


def test_leaving_early_frees_one_slot_only():
    order, admitted = started(3)
    order.let_next_in("0")
    order.finish(completed(batch(0)))
    assert admitted == [0, 1]


def test_carried_runs_are_passed_over_and_get_their_place_back_unless_they_have_finished():
    order, admitted = started(5)
    order.carry(["1", "2"])
    assert list(order.next_in_line()) == ["3", "4"]
    order.started["1"] = completed(batch(1))
    order.put_down(["1", "2"])
    order.finish(completed(batch(0)))
    assert (admitted, list(order.next_in_line())) == ([0, 2], ["3", "4"])


def test_batches_prepare_ahead_only_while_none_fails_and_order_is_not_by_key():
    order, _ = started(1)
    assert order.room(ahead=2) == 2
    order.failing.add("0")
    assert order.room(ahead=2) == 0
    assert started(1, by_key=True)[0].room(ahead=2) == 0


def test_no_new_batch_starts_before_the_stored_ones_have_resumed():
    order, admitted = started(0, instances=3)
    order.adopt([batch(1), batch(0), failed(batch(2))])
    assert order.room(ahead=0) == 0
    resume(order)
    assert (admitted, order.room(ahead=0), order.first_unparked()) == ([0, 1], 1, 0)
    assert sorted(order.needed_ranges()) == [(0, 10), (10, 20), (20, 30)]


def test_a_run_is_behind_until_older_batches_have_passed_its_action():
    order, _ = started(2)
    assert (order.is_behind(batch(0)), order.is_behind(batch(1))) == (False, True)
    order.started["0"] = replace(batch(0), stages=(Stage("A", "a", "done"),))
    assert not order.is_behind(batch(1))


@pytest.mark.parametrize("seed", range(20))
def test_with_order_by_key_batches_complete_in_order_whatever_is_parked_and_retried(seed):
    dice, (order, admitted), done = random.Random(seed), started(6, 4, by_key=True), []
    while len(done) < 6:
        if dice.random() < 0.3 and order.started:
            number = int(dice.choice(list(order.started)))
            admitted[:] = [one for one in admitted if one != number]
            order.finish(failed(batch(number)))
        elif admitted:
            assert len(admitted) == 1
            done.append(admitted.pop())
            order.finish(completed(batch(done[-1])))
        else:
            assert order.parked
            order.adopt([batch(int(run_id)) for run_id in order.parked])
        resume(order)
    assert done == list(range(6))
