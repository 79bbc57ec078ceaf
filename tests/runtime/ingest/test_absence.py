"""The absence trigger, through a real broker."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.rules import rule


def silent_keys(probe):
    return [call["events"][0]["properties"]["key"] for call in probe.calls]


def test_absence_fires_once_for_each_silence_of_each_key_and_never_for_a_backlog(
    engine, rabbit, name, probe
):
    engine.put(
        rule(
            name, probe.action(), schedule={"trigger": "absence", "for": "5s", "key": "body.device"}
        )
    )
    engine.start()

    def beat(*devices):
        rabbit.publish(
            "tests", name, [json.dumps({"device": device}).encode() for device in devices]
        )

    beat("a", "b", None)
    engine.until(lambda: beat("a") or probe.calls)
    engine.until(lambda: not any(run.open for run in engine.history(name)))
    engine.stop()
    stopped = datetime.now(UTC)
    engine.until(lambda: datetime.now(UTC) > stopped + timedelta(seconds=5))
    beat("a")
    engine.start()
    beat("b")
    engine.until(lambda: len(probe.calls) == 3)
    assert silent_keys(probe) == ["b", "a", "b"]
    assert datetime.fromisoformat(probe.calls[1]["events"][0]["properties"]["lastHeard"]) > stopped
    books = engine.books(name)
    assert (books.dead_letters, books.pending, books.done) == (1, 0, books.received - 1)


def test_absence_with_no_key_counts_from_the_start_and_survives_a_restart(
    engine, rabbit, name, probe
):
    engine.put(rule(name, probe.action(), schedule={"trigger": "absence", "for": "300ms"}))
    engine.start().until(lambda: [run.status for run in engine.history(name)] == ["COMPLETED"])
    engine.stop()
    engine.start()
    rabbit.publish("tests", name, [b"anything"])
    engine.until(lambda: len(probe.calls) == 2)
    assert silent_keys(probe) == [None, None]
