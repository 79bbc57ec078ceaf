"""Each action gets each message once, through edits of the rule and replays of dead letters."""

import json
import sqlite3
from contextlib import closing
from unittest.mock import ANY

from ruleweir.model import note_of
from tests.support.probe import Probe
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule

SUMMARY = {"type": "SummaryAction", "parameter": {"sum": "n"}}


def bodies(probe):
    return [json.loads(body) for call in probe.calls for body in call["bodies"]]


def test_an_edit_skips_no_action_and_gives_rows_only_to_the_action_after_a_summary(
    engine, rabbit, name, out, tmp_path, probe
):
    (tmp_path / "file").touch()
    blocked, window = parquet(tmp_path / "file" / "x") | {"retries": 0}, count_window(3)
    unmatched = Probe(tmp_path / "unmatched")
    engine.put(rule(f"{name}a", parquet(out / "first"), blocked, schedule=window))
    engine.put(rule(f"{name}b", SUMMARY, blocked, schedule=window))
    engine.put(rule(f"{name}c", SUMMARY | {"when": "body.no"}, unmatched.action(), schedule=window))
    engine.start()
    for letter in "abc":
        rabbit.publish("tests", name + letter, numbered(0, 3))
    engine.until_books(f"{name}a", parked=3), engine.until_books(f"{name}b", parked=3)
    engine.put(rule(f"{name}a", parquet(out / "second"), schedule=window))
    engine.put(rule(f"{name}b", parquet(out / "raw"), SUMMARY, probe.action(), schedule=window))
    for letter in "ab":
        engine.until_books(name + letter, done=3)
    engine.until_books(f"{name}c", filtered=3)
    assert [numbers_in(out / one) for one in ("first", "second", "raw")] == [[0, 1, 2]] * 3
    assert bodies(probe) == [{"count": 3, "sum_n": 3, "period_start": ANY, "period_end": ANY}]
    assert unmatched.calls == []


def http(web, path, **parameters):
    return {
        "type": "HttpAction",
        "parameter": {"url": f"{web.url}/{path}/{{body.n}}", **parameters},
    }


def taken(web):
    return sorted(request.path for request in web.requests if request.status == 200)


def edit(engine, made):
    version = len(engine.events("rule.loaded"))
    engine.put(made)
    engine.until(lambda: len(engine.events("rule.loaded")) > version)


def test_a_replay_skips_finished_actions_through_edits_a_crash_and_a_second_refusal(
    engine, rabbit, name, out, web, probe
):
    def made(*actions):
        return rule(name, *actions, schedule=count_window(4))

    sums = SUMMARY, probe.action()
    web.replies = [(400, {})] * 3
    engine.put(made(parquet(out / "a"), *sums, http(web, "x"), http(web, "y")))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 4))
    engine.until_books(name, done=1, dead_letters=3)
    assert "actions[3] HttpAction" in engine.cli("dead", "list").stdout

    retuned = parquet(out / "a", compressionCodec="GZIP")
    actions = [parquet(out / "new"), *sums, http(web, "x", batchSize=7), http(web, "y"), retuned]
    edit(engine, made(*actions))
    engine.cli("dead", "replay", name)
    engine.until_books(name, pending=3, dead_letters=0)
    engine.kill()
    web.replies = [(200, {})] * 4 + [(400, {})]
    engine.start()
    rabbit.publish("tests", name, numbered(4, 5))
    engine.until_books(name, done=4, dead_letters=1)
    with engine.client() as client:
        (letter,) = client.iter_dead_letters(name)
        assert (letter.action, letter.action_index) == ("HttpAction", 4)
        client.replay(name), client.flush(name)
    engine.until_books(name, done=5, dead_letters=0, pending=0)

    assert numbers_in(out / "a") == [0, 1, 2, 3, 4]
    assert numbers_in(out / "new") == [0, 1, 2, 4]
    assert taken(web) == [f"/{path}/{n}" for path in "xy" for n in range(5)]
    period = {"period_start": ANY, "period_end": ANY}
    assert bodies(probe) == [{"count": 4, "sum_n": 6} | period, {"count": 1, "sum_n": 4} | period]


def test_a_letter_that_was_stored_with_no_note_skips_what_its_run_shows(
    engine, rabbit, name, out, web
):
    web.replies = [(400, {})] * 3
    engine.put(rule(name, parquet(out), http(web, "x")))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 3))
    engine.until_books(name, dead_letters=3, pending=0)
    engine.stop()
    with closing(sqlite3.connect(engine.state / "store.sqlite")) as connection, connection:
        connection.create_function("bare", 1, lambda whole: whole.removesuffix(note_of(whole)))
        connection.execute("UPDATE dead_letters SET envelope = bare(envelope)")
    assert [letter.refusal for letter in engine.dead_letters(name)] == [None] * 3
    engine.start().cli("dead", "replay", name)
    engine.until_books(name, done=3)
    assert (numbers_in(out), len(taken(web))) == ([0, 1, 2], 3)


def test_another_node_replays_a_letter_without_repeating_an_action(cluster, rabbit, name, out, web):
    a, b = cluster.add(), cluster.add()
    web.replies = [(400, {})] * 3
    a.put(rule(name, parquet(out), http(web, "x")))
    a.start()
    rabbit.publish("tests", name, numbered(0, 3))
    a.until_books(name, dead_letters=3, pending=0)
    a.stop()
    b.start().cli("dead", "replay", name)
    b.until_books(name, done=3)
    assert (numbers_in(out), len(taken(web))) == ([0, 1, 2], 3)


def test_an_action_that_replaces_a_failing_one_gets_every_lane(engine, rabbit, name, web, probe):
    def made(action, key="n"):
        ordered = {"RoutingLogic": "ConsistentHashing", "Key": key, "noOfInstance": 4}
        return rule(name, action, schedule=count_window(20), **ordered)

    web.replies = [(503, {"Retry-After": "600"})]
    engine.put(made(http(web, "x")))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 20))
    engine.until(lambda: engine.books(name).problem)
    engine.put(made(probe.action()))
    engine.until_books(name, done=20)
    assert sorted(body["n"] for body in bodies(probe)) == list(range(20))

    edit(engine, made(probe.action("misspelt"), key="m"))
    rabbit.publish("tests", name, numbered(0, 20))
    (notice,) = engine.until(lambda: engine.books(name).notices)
    assert notice.kind == "missing-key"
