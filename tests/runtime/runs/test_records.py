"""Conditions, `select`, templates and row writers read the same records, in every format."""

import gzip
import json
import zlib

import pyarrow as pa

from ruleweir.records.framing import delimit
from tests.support.rules import count_window, parquet, query, rule

PROTO = 'syntax = "proto3"; message Order { int32 id = 1; int32 total = 2; }'
ORDERS = [{"id": 1, "total": 5}, {"id": 2}, {"id": 3, "total": 9}]
TEXTS = [json.dumps(order).encode() for order in ORDERS]
ARRAY = json.dumps(ORDERS).encode()
DELIMITED = delimit([b"\x08\x01\x10\x05", b"\x08\x02", b"\x08\x03\x10\x09"])
PROTOBUF = {"messageFormat": "protobuf", "protoFile": "order.proto", "framing": "delimited"}
SENDERS = {
    "array": ({}, ARRAY, {}),
    "lines": ({"messageFormat": "JSONL"}, b"\r\n".join(TEXTS), {}),
    "protobuf": (
        PROTOBUF,
        pa.compress(DELIMITED, "zstd", asbytes=True),
        {"content_encoding": "zstd"},
    ),
    "unlabelled": ({"contentEncoding": "deflate"}, zlib.compress(ARRAY), {}),
    "kombu": ({}, zlib.compress(ARRAY), {"headers": {"compression": "application/x-gzip"}}),
    "amqp-1": ({}, b"\x00\x53\x77\xa1%c%s" % (len(ARRAY), ARRAY), {"type": "amqp-1.0"}),
    "spring": (
        {},
        gzip.compress(
            b"".join((2 * len(t)).to_bytes(4) + t.decode().encode("utf-16-be") for t in TEXTS)
        ),
        {"content_encoding": "gzip:UTF-16BE", "headers": {"springBatchFormat": "lengthHeader4"}},
    ),
}


def test_only_the_records_that_pass_reach_each_action(engine, rabbit, name, out):
    (engine.rules / "order.proto").write_text(PROTO)
    for kind, (keys, _, _) in SENDERS.items():
        made = rule(
            f"{name}-{kind}",
            parquet(out / kind / "all"),
            parquet(out / kind / "selected")
            | {"when": "body.total > `5`", "select": {"n": "body.id", "m": "messageId"}},
            {"type": "LogAction", "parameter": {"message": "order {body.id}"}},
            {"type": "SummaryAction", "parameter": {"sum": "total"}},
            parquet(out / kind / "sums"),
            schedule=count_window(1),
            when="body.total > `0` && !body.is_test",
        )
        made["input"] |= keys
        engine.put(made)
    engine.put(rule(name, {"type": "LogAction", "when": "body.total > `5`"}))
    engine.start()
    for kind, (_, body, properties) in SENDERS.items():
        engine.until_subscribed(f"{name}-{kind}")
        rabbit.publish("tests", f"{name}-{kind}", [body], ids=["m1"], **properties)
    engine.until_subscribed(name)
    rabbit.publish("tests", name, [*TEXTS, b'{"total":"95.5"}'])

    for kind in SENDERS:
        assert engine.until_settled(f"{name}-{kind}", 1).done == 1, kind
        assert query(out / kind / "all", "id, total") == [(1, 5), (3, 9)], kind
        assert query(out / kind / "selected", "n, m") == [(3, "m1")], kind
        assert query(out / kind / "sums", "count, sum_total") == [(2, 14)], kind
        said = [one for one in engine.events("action.log") if one["rule"] == f"{name}-{kind}"]
        assert [one["message"] for one in said] == ["order 1", "order 3"], kind
    books = engine.until_settled(name, 4)
    assert (books.done, books.filtered, books.dead_letters) == (1, 2, 1)
    assert "to_number" in engine.dead_letters(name)[0].reason
