"""A rule's `dedupe`."""

import json

import pytest

from ruleweir.errors import InvalidRule
from ruleweir.records.framing import delimit
from ruleweir.rules.files import load_document
from ruleweir.testing import run_rule
from tests.support.rules import CASES, count_window, parquet, query, rows_per_file, rule

BY_ID = {"key": "body.id", "for": "1h"}
INPUT = {"type": "MQ", "MQName": "q"}


def bodies(*messages):
    return [json.dumps(message).encode() for message in messages]


def test_a_window_counts_only_what_is_new(out):
    messages = [{"id": n // 2, "n": n} for n in range(12)] + [{"n": 12}, {"id": "", "n": 13}, b"x"]
    outcome = run_rule(rule("r", parquet(out), dedupe=BY_ID, schedule=count_window(4)), messages)
    books = outcome.status
    assert (books.received, books.done, books.duplicates, books.dead_letters) == (15, 8, 6, 1)
    assert [n for (n,) in query(out, "n", "ORDER BY n")] == [0, 2, 4, 6, 8, 10, 12, 13]
    assert rows_per_file(out) == [4, 4]
    assert outcome.dead_letters[0].reason.startswith('"dedupe" needs the body')


def test_records_are_dropped_one_by_one_and_only_those_that_pass_are_remembered(out, probe):
    def record(id_, n, *, ok=True):
        return {"shop": "a", "id": id_, "n": n, "ok": ok}

    messages = [
        [record(1, 0), record(2, 1, ok=False), record(1, 2)],
        [record(1, 3), record(2, 4), record(None, 5), record(None, 6)],
        [record(2, 7), record(9, 8, ok=False)],
    ]
    dedupe = {"key": ["body.shop", "body.id"], "for": "1h"}
    summed = parquet(out.with_name("sum")) | {"transform": "SELECT sum(n) AS n FROM records"}
    actions = (parquet(out), summed, probe.action())
    made = rule("r", *actions, when="body.ok", dedupe=dedupe, schedule=count_window(9))
    books = run_rule(made, messages).status
    assert (books.done, books.duplicates) == (2, 1)
    assert query(out, "n") == [(0,), (4,), (5,), (6,)]
    assert query(out.with_name("sum"), "n") == [(15,)]
    sent = [[one["n"] for one in json.loads(body)] for body in probe.calls[0]["bodies"]]
    assert sent == [[0, 1], [4, 5, 6]]


def test_delimited_protobuf_loses_only_its_repeats(out):
    proto = {"messageFormat": "protobuf", "protoFile": str(CASES / "proto/shop/money.proto")}
    given = INPUT | proto | {"framing": "delimited"}
    messages = [delimit([bytes([8, 2 * n]) for n in cents]) for cents in ([1, 2], [2, 3], [3, 1])]
    made = rule("r", parquet(out), input=given, dedupe={"key": "body.cents", "for": "1h"})
    assert run_rule(made, messages).status.duplicates == 1
    assert query(out, "cents", "ORDER BY 1") == [(1,), (2,), (3,)]


def test_a_misspelt_key_raises_a_notice(probe):
    outcome = run_rule(rule("r", probe.action(), dedupe=BY_ID), [{"ID": 1}, {"ID": 1}])
    assert (outcome.status.done, [one.kind for one in outcome.status.notices]) == (
        2,
        ["no-dedupe-key"],
    )


@pytest.mark.parametrize("key", [[], "'id'", "id"])
def test_a_key_that_would_make_all_records_alike_is_refused(key, probe):
    with pytest.raises(InvalidRule, match=r"dedupe\.key"):
        run_rule(rule("r", probe.action(), dedupe={"key": key, "for": "1h"}))


async def settled(sim, received):
    def is_done():
        books = sim.service.status("r")
        return books.received == received and not books.pending

    await sim.until(is_done, lambda: str(sim.service.status("r")))


async def test_keys_outlive_a_restart_and_then_expire(sim, probe):
    sim.service.apply(
        load_document(
            rule(
                "r",
                probe.action(),
                schedule=count_window(2, maxWait="2h"),
                input=INPUT,
                dedupe=BY_ID,
            ),
            "test",
        )
    )
    await sim.deliver(bodies({"id": 1}, {"id": 2}, {"id": 3}))
    # A repeat of a run that has not yet claimed its keys would take a place in the next window.
    await sim.until(lambda: sim.service.status("r").done == 2)
    await sim.at(3599)
    await sim.deliver(bodies({"id": 1}, {"id": 3}, {"id": 4}))
    await settled(sim, 6)
    await sim.at(3600)
    await sim.deliver(bodies({"id": 1}, {"id": 4}, {"id": 2}))
    await settled(sim, 9)
    runs = {call["run"]: [json.loads(one)["id"] for one in call["bodies"]] for call in probe.calls}
    assert list(runs.values()) == [[1, 2], [3, 4], [1, 2]]

    store = sim.service.store
    with store.database.writing() as connection:
        ahead = store.database.clock() + 10**8
        connection.run(
            "UPDATE key_claims SET expires_at = CASE WHEN first = 0 THEN 0 ELSE ? END", ahead
        )
    store.forget_claims()
    with store.database.reading() as connection:
        assert connection.column("SELECT first FROM key_claims ORDER BY first") == [2, 4]


async def test_a_replay_is_no_duplicate_and_brings_back_no_dropped_record(sim, out):
    strict = parquet(out, schema={"id": "long"}, newFields="reject")
    sim.service.apply(
        load_document(
            rule("r", strict, schedule=count_window(3), input=INPUT, dedupe=BY_ID), "test"
        )
    )
    await sim.deliver(bodies({"id": 1}, [{"id": 1}, {"id": 2, "new": 1}], {"id": 3, "new": 1}))
    await settled(sim, 3)
    assert sim.service.status("r").dead_letters == 2
    sim.service.apply(
        load_document(
            rule("r", parquet(out), schedule=count_window(2), input=INPUT, dedupe=BY_ID), "test"
        )
    )
    await sim.down_until(1)
    sim.service.replay("r")
    await sim.until(lambda: sim.service.status("r").done == 3)
    assert query(out, "id", "ORDER BY id") == [(1,), (2,), (3,)]
