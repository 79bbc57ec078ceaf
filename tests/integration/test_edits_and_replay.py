"""Each action gets each message once, through edits of the rule and replays of dead letters."""

import json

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
    for letter in "abc":
        engine.until_books(name + letter, done=3)
    assert [numbers_in(out / one) for one in ("first", "second", "raw")] == [[0, 1, 2]] * 3
    assert bodies(probe) == [{"count": 3, "sum_n": 3}]
    assert unmatched.calls == []
