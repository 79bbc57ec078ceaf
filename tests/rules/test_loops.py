"""The loops that rules show, and the header that counts the hops of the others."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.core.hops import SpooledHops
from ruleweir.model import envelope, hops_of, with_hops
from ruleweir.rules.files import load_document
from ruleweir.rules.loops import loop_faults
from tests.support.engine import cli
from tests.support.rules import parquet

EVENTS, LOG = "ruleweir.events", {"type": "LogAction"}
SUMMARY = {"type": "SummaryAction", "parameter": {"sum": "n"}}
HOURLY = {"trigger": "every", "every": "1h"}


def fed(name, exchange, topic, *actions, **keys):
    source = {"type": "Topic", "exchange": exchange, "topic": topic}
    return {"RuleName": name, "input": source, "actions": list(actions or [LOG])} | keys


def publish(exchange, topic="", send="messages", **keys):
    parameters = {"exchange": exchange, "topic": topic, "send": send}
    return {"type": "PublishAction", "parameter": parameters, **keys}


def after(name, program, status, action):
    schedule = {"trigger": "status", "program": program, "statuses": status}
    return {"RuleName": name, "schedule": schedule, "actions": [action]}


def in_loops(rules, exchange=EVENTS):
    return "".join(sorted(loop_faults(load_document(rules, ""), (), exchange)))


@pytest.mark.parametrize(
    ("looping", "rules"),
    [
        ("a", [fed("a", "x", "in.#", publish("x"))]),
        ("a", [fed("a", "x", "in.*", publish("x", "in.{body.id}"))]),
        ("a", [fed("a", "x", "#", publish("x", "done", "summary"))]),
        ("a", [fed("a", "x", "#", SUMMARY, publish("x"))]),
        ("a", [fed("a", "x", "k", publish("", "ruleweir.a"))]),
        ("a", [fed("a", "x", "k", publish("x"), when="body.big")]),
        ("a", [fed("a", "x", "k", publish("x"), schedule=HOURLY)]),
        ("a", [fed("a", "", "", publish("x", "k"), input={"type": "Fanout", "exchange": "x"})]),
        ("a", [fed("a", EVENTS, "#")]),
        ("a", [fed("a", EVENTS, "#", when="body.status == 'COMPLETED'")]),
        ("a", [fed("a", EVENTS, "partition.#", parquet("out"))]),
        (
            "ab",
            [
                fed("a", "x", "#", publish("y")),
                fed("b", "y", "k", publish("x")),
                fed("c", "y", "#"),
            ],
        ),
        ("ab", [fed("a", EVENTS, "status.b.*"), fed("b", EVENTS, "status.a.*")]),
        ("ab", [fed("a", "x", "k"), after("b", "a", "COMPLETED", publish("x", "k"))]),
        ("", [fed("a", "x", "in.#", publish("x", "out"))]),
        ("", [fed("a", "x", "#", publish("x", "out"), when="routingKey != 'out'")]),
        ("", [fed("a", "x", "*.done", publish("x", "{routingKey}.done"))]),
        ("", [fed("a", "x", "k", publish("x", when="body.raw", select=["body.n"]))]),
        ("", [fed("a", "x", "k", publish("x", "k", "summary"), schedule=HOURLY)]),
        ("", [fed("a", "x", "k", publish("x"), Status="Stopped")]),
        ("", [fed("a", "x", "one", publish("y")), fed("b", "y", "two", publish("x"))]),
        ("", [fed("a", EVENTS, "#", parquet("out"), when="(body.program || '') != 'a'")]),
        ("", [fed("a", EVENTS, "status.*.FAILED")]),
        ("", [fed("a", EVENTS, "#", schedule=HOURLY)]),
        ("", [fed("a", "x", "k"), after("b", "a", "FAILED", publish("x", "k"))]),
    ],
)
def test_exactly_the_rules_in_a_loop_are_refused(looping, rules):
    assert in_loops(rules) == looping


def test_an_old_loop_hides_no_new_one_and_blames_no_bystander():
    old = [fed("a", "x", "#", publish("x")), fed("b", "y", "#", publish("z"))]
    new = load_document([fed("c", "z", "#", publish("y")), fed("d", "x", "#")], "")
    faults = loop_faults(new, [one.rule for one in load_document(old, "")], EVENTS)
    assert list(faults) == ["c"]
    assert '"b" → "c"' in str(faults["c"])


def test_validate_names_the_loop_and_its_fix(tmp_path):
    (file := tmp_path / "a.json").write_text(json.dumps(fed("Archive", EVENTS, "#")))
    refused = cli("validate", file)
    assert refused.returncode == 1
    assert """add "when": "(body.program || '') != 'Archive'".""" in refused.stderr
    assert cli("validate", file, "--events-exchange", "other").returncode == 0


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "content_type": st.just("text/plain"),
            "content_encoding": st.just("identity"),
            "headers": st.dictionaries(
                st.sampled_from(["a", "x-ruleweir-hops"]), st.integers(0, 100), min_size=1
            ),
            "app_id": st.just("app"),
        },
    ),
    st.integers(0, 20),
)
def test_a_hop_is_counted_and_the_other_properties_stay(properties, run_hops):
    def encoded(**fields):
        return envelope.forwarded_properties(envelope.pack(properties=fields), b"", "id")

    headers = properties.get("headers", {})
    count = max(headers.get("x-ruleweir-hops", 0), run_hops) + 1
    counted = with_hops(encoded(**properties), run_hops)
    assert hops_of(counted) == count
    bare = envelope.pack()
    assert envelope.properties(bare[:-3] + counted + bare[-1:]) == properties | {
        "headers": headers | {"x-ruleweir-hops": count},
        "delivery_mode": 2,
        "message_id": "id",
    }


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 3)), min_size=1), st.data())
def test_a_run_counts_as_far_as_its_freshest_message(groups, data):
    spooled, each = SpooledHops(), []
    for size, hops in groups:
        spooled.note(len(each), hops)
        each += [hops] * size
    first = data.draw(st.integers(0, len(each) - 1))
    messages = data.draw(st.integers(1, len(each) - first))
    assert spooled.fewest(first, messages) == min(each[first : first + messages])
