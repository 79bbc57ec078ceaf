"""`ruleweir tail` and `ruleweir publish`."""

import gzip
import json

import pytest

from ruleweir.errors import Refused
from ruleweir.local.publishing import route_to
from ruleweir.rules.files import load_document
from tests.support.rules import CASES, numbered, parquet, query, rule

KEY = "order.test.test"
LOG = {"type": "LogAction"}


def test_tail_shows_what_publish_sends_and_the_rule_still_gets_it(
    engine, rabbit, name, out, tmp_path
):
    topic = {"type": "Topic", "exchange": f"{name}.x", "topic": "order.*.#"}
    proto = {"messageFormat": "protobuf", "protoFile": str(CASES / "proto/shop/money.proto")}
    binary = {"type": "Headers", "exchange": f"{name}.h", "headers": {"kind": "money"}} | proto
    engine.put(rule(name, LOG, input=topic, when="body.n != `1`"))
    engine.put(rule(f"{name}-p", parquet(out), input=binary | {"framing": "delimited"}))
    engine.start()

    def publish(to, text, *more):
        (file := tmp_path / "lines").write_bytes(text)
        return engine.cli("publish", to, str(file), "--broker", rabbit.url, *more)

    sent = publish(name, b'\xef\xbb\xbf{"n": 0.10000000000000000001}\r\n\r\n{"n": 1}\noops\n')
    assert sent.stdout == f'Sent 3 messages to the exchange "{name}.x" with the key "{KEY}".\n'
    engine.until_books(name, done=1, filtered=1, dead_letters=1)
    lines = [line[13:] for line in engine.cli("tail", name, "--count", "3").stdout.splitlines()]
    assert lines[:2] == [
        'order.test.test {"n":0.10000000000000000001}',
        'order.test.test (filtered) {"n":1}',
    ]
    assert lines[2].endswith(") oops")

    with engine.client() as client:
        seen, cursor = [], client.tail(name).cursor
        bodies = [*map(gzip.compress, numbered(2, 302)), b'"%s"' % (b"x" * 300_000)]
        rabbit.publish(f"{name}.x", "order.a", bodies, content_encoding="gzip")

        def has_all():
            nonlocal cursor
            page = client.tail(name, cursor=cursor, limit=1000)
            cursor = page.cursor
            seen.extend(page.messages)
            return len(seen) >= 301

        engine.until(has_all)
        assert [json.loads(one.records)[0]["n"] for one in seen[:300]] == list(range(2, 302))
        assert (len(seen[300].body), "too large" in seen[300].problem) == (2**18, True)
        with pytest.raises(Refused, match="cursor"):
            client.tail(name, cursor="nonsense")
    engine.until_books(name, done=302)

    publish(f"{name}-p", b'[{"cents": "5"}, {"cents": 6}]\n')
    engine.until_books(f"{name}-p", done=1)
    assert query(out, "cents") == [(5,), (6,)]
    shown = json.loads(engine.cli("tail", f"{name}-p", "--count", "1", "--json").stdout)
    assert [record["cents"] for record in shown["records"]] == [5, 6]


@pytest.mark.parametrize(
    ("given", "route"),
    [
        ({"type": "Direct", "exchange": "x", "topic": ["a.*", "b"]}, ("x", "a.*")),
        ({"type": "Topic", "exchange": "x", "topic": "#.a*b.*"}, ("x", "test.a*b.test")),
        ({"type": "Fanout", "exchange": "x"}, ("x", "")),
        ({"type": "MQ", "MQName": "q"}, ("", "q")),
        ({"type": "Stream", "MQName": "q"}, ("", "q")),
    ],
)
def test_publish_finds_a_route_to_each_kind_of_input(given, route):
    (definition,) = load_document(rule("r", LOG, input=given), "test")
    assert route_to(definition.rule, None) == route
