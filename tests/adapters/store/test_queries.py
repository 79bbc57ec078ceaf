"""Every query, on the tables that the migrations make in each database."""

import pytest
from msgspec.structs import replace

from ruleweir.errors import Refused
from ruleweir.model import (
    LEASE_MS,
    NO_INPUT,
    REMEMBERED,
    Change,
    Command,
    Counters,
    DeadLetter,
    Event,
    Gauge,
    Identified,
    LeasedState,
    LetterQuery,
    Lifecycle,
    Node,
    Run,
    RunInput,
    RunStatus,
    ShardId,
    Share,
    StoredProgress,
    StoredRule,
    Subject,
    TriggerState,
    Worker,
    WorkerStatus,
    rule_key,
)


def define(store, key, definition=None, **fields):
    rule = StoredRule(key, key.upper(), definition or {}, "", 1, 0, **fields)
    return store.revise_rules([key], lambda *_: rule)


def run(number, status=RunStatus.COMPLETED, **fields):
    return Run(f"{number:04}", "r", "tick", number, status, 0, **{"open": False} | fields)


def join(store, node, worker):
    store.join(Node(node, "host", "/state"), joined := Worker(worker, node, Share()))
    return joined


def later(store, monkeypatch, millis):
    clock = store.database.clock
    monkeypatch.setattr(store.database, "clock", lambda: clock() + millis)


def test_rules_are_revised_counted_and_searched(store):
    def keys(*given, **filters):
        return [one.rule.key for one in store.snapshots(*given, **filters)]

    (first,) = define(store, "a", {"text": "100%_a/b", "password": "hidden"}, kind="trigger")
    define(store, "b", {"text": "100 xa/b"}, paused=True)
    (gone,) = define(store, "c", lifecycle=Lifecycle.DELETED)
    assert store.revise_rules(["a", "absent"], lambda _, old: old) == []
    assert (store.rules_since(3), store.latest()) == ((4, [gone]), (4, 0, 0))
    assert (store.rule("a"), store.rule("c")) == (first, None)
    assert (store.rule_names(["a", "c", "x"]), store.rule_names([])) == ({"a": "A", "c": "C"}, {})
    assert store.names_near("c") == ["A", "B", "R"]
    assert store.count_rules() == {"Running": 2, "Paused": 1}
    assert (keys(), keys("r", "c", "a"), keys(after="a", limit=1)) == (
        list("abr"),
        ["a", "r"],
        ["b"],
    )
    assert (keys(status="Paused"), keys(kind="trigger")) == (["b"], ["a"])
    assert [keys(containing=text) for text in ("0%_", "A/b", "hidden")] == [["a"], ["a", "b"], []]


def test_thousands_of_rules_are_saved_and_read_at_once(store):
    keys = [f"k{n:04}" for n in range(2100)]
    assert len(store.revise_rules(keys, lambda key, _: StoredRule(key, key, {}, "", 1, 0))) == 2100
    assert [one.rule.key for one in store.snapshots(*keys)] == keys
    assert sorted(store.free_leases(keys)) == keys


async def test_due_rules_troubled_rules_and_stored_progress_are_found(store):
    define(store, "a"), define(store, "paused", paused=True)
    parked = run(1, RunStatus.FAILED, open=True, messages=2, node=store.node, input=RunInput(1))
    await store.commit(
        Change(
            new_runs=[parked],
            progress=[Counters("r", batched=2), Counters("r", runs=1)],
            problems={("a", 0): "down"},
            gauges={("r", 0): Gauge(5)},
            trigger_states={"r": ("{}", 30), "a": ("{}", 20), "paused": ("{}", 10)},
        )
    )
    assert (store.next_due(), sorted(store.troubled_rules())) == (("a", 20), ["a", "r"])
    assert store.rules_spooled_on([store.node]) == ["r"]
    assert store.pending_by_node() == {store.node: 5}
    assert store.stored_progress(["r"]) == {("r", 0): StoredProgress(2, [parked])}
    await store.commit(Change(inputs=[plain := replace(parked, input=NO_INPUT)]))
    assert store.run(parked.id) == store.snapshots("r")[0].last_run == plain
    for faults in ({"old.json": "bad"}, {"new.json": "worse"}):
        store.save_file_faults(faults)
        assert store.file_faults() == faults


async def test_history_is_filtered_and_forgotten(store):
    def numbers(rule="r", limit=9, **filters):
        return [one.logical_time for one in store.history(rule, limit, **filters)]

    runs = [run(1, RunStatus.RUNNING, open=True), run(2, RunStatus.FAILED), *map(run, (3, 4, 5))]
    await store.commit(Change(new_runs=runs, progress=[Counters("r", runs=5)]))
    assert (numbers(None, 2), numbers(before="0003"), numbers("x")) == ([5, 4], [2, 1], [])
    statuses = (RunStatus.RUNNING, RunStatus.FAILED, RunStatus.COMPLETED)
    assert [numbers(status=status) for status in statuses] == [[1], [2], [5, 4, 3]]
    assert (store.newest_run_id(), store.run_after("r", "0002")) == ("0005", "0003")
    assert store.covered_times("r", 1, 4) == {1, 3, 4}
    store.forget_runs(None, "", 1, 3)
    assert numbers() == [5, 4, 3, 1]
    store.forget_runs(None, "0009", 2, 9)
    assert numbers() == [5, 4, 1]
    store.forget_rule("r")
    assert (numbers(), store.snapshots()[0].counters.runs) == ([1], 0)


async def test_events_stay_until_they_are_published_and_heard(store):
    define(store, "a", hears=(Subject("status", "r"),))
    own, reported = Event("status", "1", 10), Event("status", "2", 20, reported=True)
    await store.commit(Change(events=[own]))
    assert [store.report(reported), store.report(reported)] == [True, False]
    await store.commit(Change(cursors={"published": 1}))
    assert (store.forget_events(0), store.cursor("published")) == (0, 1)
    assert store.events_after(0, 9) == (2, [own, reported])
    await store.commit(Change(heard={"a": 2}))
    assert (store.forget_events(0), store.event_groups(0, 9)) == (0, {2: [reported]})
    assert (store.forget_events(21), store.event_groups(0, 9)) == (1, {})


async def test_dead_letters_are_cut_counted_and_purged(store):
    letters = [DeadLetter("r", str(n), n, "bad", b"\0\xff" * n, b"e", 1) for n in range(3)]
    await store.commit(Change(dead_letters=[letters]))
    assert store.dead_letters(LetterQuery(), 9) == dict(enumerate(letters, 1))
    cut = store.dead_letters(LetterQuery("r", ids=(1, 3)), 9, body_bytes=1)
    assert [letter.body for letter in cut.values()] == [b"", b"\0"]
    assert store.count_dead_letters(LetterQuery(after=1, last=2)) == (1, 2)
    assert store.dead_letters(LetterQuery("other"), 9) == {}
    assert store.dead_bytes("r") > 0
    await store.commit(Change(dead_letters_gone=[1]))
    purged = [store.purge_dead_letters(LetterQuery(run=run)) for run in ("1", "", "")]
    assert (purged, store.dead_bytes("r")) == ([1, 1, 0], 0)


async def test_a_request_lasts_until_its_last_command_is_handled(store):
    request = store.send([Command("r", "flush", node=node) for node in ("", store.node)])
    await store.commit(Change(commands=[Command("r", "flush", node="other")], handled=[request]))
    (left,) = store.commands()
    assert (left.node, store.has_command(request)) == (store.node, True)
    await store.commit(Change(handled=[left.id]))
    assert not store.has_command(request)


async def test_a_saved_none_removes_a_value_only_in_a_change(store):
    assert store.save("k", 0, None)
    await store.commit(Change(saves={"k": 1}))
    assert store.load("k") == (2, 1)
    await store.commit(Change(saves={"k": None}))
    assert store.load("k") == (0, None)


async def test_a_lease_comes_with_its_state_and_ends_with_its_worker(store, monkeypatch):
    join(store, "a", "first")
    waiting, event = run(1, RunStatus.WAITING, open=True), Event("status", "1", 10)
    trigger_states = {"r": (TriggerState(anchor=7).encoded(), None)}
    gathered = {("r", "1"): event, ("r", "2"): event}
    await store.commit(Change(new_runs=[waiting], gathered=gathered, trigger_states=trigger_states))
    await store.commit(Change(gathered={("r", "2"): None}))
    assert store.claim(["r"]) == {
        "r": LeasedState(TriggerState(anchor=7), None, [event], [waiting])
    }
    own = join(store, store.node, "second")
    assert (store.free_leases(["r"]), store.claim(["r"]), store.expire_workers()) == ([], {}, [])
    later(store, monkeypatch, LEASE_MS + 1000)
    assert [worker.id for worker in store.expire_workers()] == ["first"]
    assert store.claim(["r"]).keys() == {"r"}
    await store.commit(Change(released=["r"], beats=[(5, WorkerStatus(started=True))]))
    assert [worker.status for worker in store.roster()[1]] == [WorkerStatus(started=True)]
    store.forget_node("a")
    store.leave(own)
    assert store.roster() == ([Node(store.node, "host", "/state", 5, True)], [])
    assert store.roster()[0][0].stopped is True


def test_a_copy_of_a_running_node_may_not_join_a_shared_store(store):
    join(store, "a", "first")
    store.database.is_shared = True
    with pytest.raises(Refused, match="never a copy"):
        store.join(Node("a", "elsewhere", "/state"), Worker("second", "a", Share()))


async def test_a_forgotten_node_no_longer_holds_others_back(store):
    await store.commit(Change(gauges={("r", 0): Gauge(5, oldest_at=7)}, problems={("r", 0): "x"}))
    assert [store.settled_until("r", ShardId(node)) for node in ("b", store.node)] == [7, None]
    store.forget_node(store.node)
    (shard,) = store.snapshots()[0].shards
    assert (shard.gauge, shard.problem) == (Gauge(5), "")


def test_a_message_is_claimed_once_until_it_is_forgotten(store, monkeypatch):
    def settle(node, identities, redelivered=(), first=0):
        numbers = list(range(first, first + len(identities)))
        return store.settle("r", ShardId(node), Identified(numbers, identities, redelivered))

    assert settle("a", [1, 2, 3], [2]) == []
    assert [settle("b", [1, 2, 3], [0]) for _ in range(2)] == [[0, 2]] * 2
    settle("a", list(range(10, 10 + REMEMBERED)), first=3)
    store.forget_identities()
    assert settle("c", [1], [0]) == [0]
    later(store, monkeypatch, 120_000)
    store.forget_identities()
    assert settle("c", [1, 10], [0, 1]) == [1]


def test_a_name_with_a_nul_is_no_rule(store):
    assert not store.snapshots(rule_key("r\0"))
    assert store.snapshots(rule_key("R"))
