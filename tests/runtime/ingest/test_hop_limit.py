"""Loops in a running engine: refused where the rules show them, and ended where they do not."""

import pytest

from ruleweir.errors import InvalidRule
from ruleweir.model import MOST_HOPS
from ruleweir.rules.files import load_document
from ruleweir.rules.stored import defined
from ruleweir.service import open_service
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule

LOG = {"type": "LogAction"}


def publish(exchange, topic, **parameters):
    return {
        "type": "PublishAction",
        "parameter": {"exchange": exchange, "topic": topic, **parameters},
    }


def test_the_directory_and_the_api_refuse_a_loop_and_a_stored_one_keeps_its_backlog(
    engine, rabbit, name, out
):
    engine.options = ["--events-exchange", f"{name}.events"]
    engine.put(rule(name, publish("tests", f"{name}-back")))
    engine.put(rule(f"{name}-self", publish("tests", f"{name}-self")))
    old = rule(f"{name}-old", parquet(out), schedule=count_window(10))
    engine.put(old)
    with engine.start().client() as client:
        assert "would feed itself for ever" in engine.events("rule.refused")[0]["reason"]
        assert engine.books(f"{name}-self") is None
        with pytest.raises(InvalidRule, match="would feed each other for ever"):
            client.apply(rule(f"{name}-back", publish("tests", name)))
        archive = {"type": "Topic", "exchange": f"{name}.events", "topic": "#"}
        with pytest.raises(InvalidRule, match="each run raises events"):
            client.apply(rule(f"{name}-archive", LOG, input=archive))
    rabbit.publish("tests", f"{name}-old", numbered(0, 3))
    engine.until_books(f"{name}-old", pending=3)
    engine.stop()

    looping = old | {"actions": [parquet(out), publish("tests", f"{name}-old")]}
    path = engine.put(looping)
    with open_service(engine.state) as service:  # As a version with no such check stored it.
        (definition,) = load_document(looping, str(path), str(path.parent))
        service.store.revise_rules(
            [f"{name}-old"], lambda _, stored: defined(stored, definition, str(path), 1)
        )
    engine.start().until_books(f"{name}-old", pending=3, status="Running")
    engine.put(old | {"schedule": count_window(3)})
    engine.until_books(f"{name}-old", done=3)
    assert numbers_in(out) == [0, 1, 2]


def test_a_loop_through_the_brokers_own_bindings_ends_in_dead_letters(engine, rabbit, name):
    events = f"{name}.events"
    engine.options = ["--events-exchange", events]
    loops = {
        "forward": (publish(name, "forward"), name, "forward"),
        "summary": (publish(name, "summary", send="summary"), name, "summary"),
        "events": (LOG, events, f"status.{name}-events.COMPLETED"),
    }
    for kind, (action, _, _) in loops.items():
        engine.put(rule(f"{name}-{kind}", action))
    engine.start()
    with rabbit.channel() as channel:
        for kind, (_, exchange, key) in loops.items():
            channel.exchange_declare(exchange, "topic", durable=True)
            channel.queue_bind(f"ruleweir.{name}-{kind}", exchange, key)
    for kind in loops:
        rabbit.publish("tests", f"{name}-{kind}", numbered(0, 1))
    for kind in loops:
        engine.until_books(f"{name}-{kind}", done=MOST_HOPS + 1, dead_letters=1, pending=0)
    (letter,) = engine.dead_letters(f"{name}-forward")
    assert (letter.body, "loop" in letter.reason) == (numbered(0, 1)[0], True)
    (notice,) = engine.until(lambda: engine.books(f"{name}-forward").notices)
    assert notice.kind == "hop-limit"

    engine.put(rule(f"{name}-forward", LOG))
    engine.until(lambda: len(engine.events("rule.loaded")) > len(loops))
    engine.cli("dead", "replay", f"{name}-forward")
    engine.until_books(f"{name}-forward", done=MOST_HOPS + 2, dead_letters=0)
