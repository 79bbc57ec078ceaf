"""SQL transforms, from messages to Parquet and to actions that send."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

from ruleweir.errors import RuleweirError
from ruleweir.testing import run_rule


def test_the_types_of_the_result_reach_parquet(shape):
    table, dead = shape(
        """SELECT shop, sum(total::DECIMAL(12,2)) AS revenue, sum(id) AS ids, count(*) AS n,
               min("at"::TIMESTAMP) AS first, min("at"::DATE) AS day, list(id) AS orders
           FROM records GROUP BY shop""",
        [
            {"id": 1, "shop": "a", "total": 0.1, "at": "2027-01-04T10:00:00Z"},
            {"id": 2, "shop": "a", "total": 0.2, "at": "2027-01-04T11:00:00Z"},
        ],
    )
    assert table.drop_columns("_rescued").to_pylist() == [
        {
            "shop": "a",
            "revenue": Decimal("0.30"),
            "ids": 3,
            "n": 2,
            "first": datetime(2027, 1, 4, 10, tzinfo=UTC),
            "day": date(2027, 1, 4),
            "orders": [1, 2],
        }
    ]
    assert (table["ids"].type, dead) == (pa.int64(), {})


def test_a_row_that_fails_the_query_costs_only_its_own_message(shape):
    messages = [{"id": n, "qty": "x" if n in (3, 700) else str(n)} for n in range(1000)]
    table, dead = shape("SELECT id, qty::INT AS qty FROM records", messages)
    assert table["qty"].to_pylist() == [n for n in range(1000) if n not in (3, 700)]
    assert dead.keys() == {3, 700}
    assert "Could not convert string 'x'" in dead[3]


def test_metadata_can_be_named_and_a_star_leaves_it_out(shape):
    query = "SELECT DISTINCT *, _arrived_at FROM records r WHERE _routing_key IS NOT NULL"
    table, _ = shape(query, [{"id": 1}])
    assert table.column_names == ["id", "_arrived_at", "_rescued"]


MISFITS = [{"id": n, "qty": n, "to": {"zip": n, "town": "a"}} for n in (1, 2, 3)]
MISFITS += [{"id": 4, "qty": "many", "to": {"zip": "N1", "town": "a"}}]


@pytest.mark.parametrize(
    ("query", "is_dead"),
    [
        ("SELECT id, qty FROM records", True),
        ("SELECT id FROM records WHERE qty > 0", True),
        ('SELECT id, "to".zip FROM records', True),
        ("SELECT * EXCLUDE (_rescued) FROM records", True),
        ("SELECT id, qty FROM (SELECT * FROM records)", True),
        ("SELECT * EXCLUDE (qty), md5(qty::TEXT) AS hashed FROM records", True),
        ("SELECT id FROM records", False),
        ('SELECT id, "to".town FROM records', False),
        ("SELECT id, qty, _rescued FROM records", False),
        ("SELECT * FROM records", False),
    ],
)
def test_a_value_that_missed_its_column_is_never_read_as_null_in_silence(shape, query, is_dead):
    table, dead = shape(query, MISFITS)
    assert (len(table), list(dead)) == ((3, [4]) if is_dead else (4, []))


def test_a_column_that_no_message_has_had_names_its_declaration(shape):
    with pytest.raises(RuleweirError, match=r'"schema": \{"coupon": "string"\}'):
        shape("SELECT id, coupon FROM records", [{"id": 1}])
    table, _ = shape("SELECT id, coupon FROM records", [{"id": 1}], schema={"coupon": "string"})
    assert table["coupon"].to_pylist() == [None]


def test_a_column_outlasts_its_batch_and_widens_in_the_dataset(shape):
    messages = [{"id": 1, "v": 1, "coupon": "a"}, {"id": 2, "v": 1.5}]
    table, _ = shape("SELECT id, v, coupon FROM records", messages, size=1)
    rows = table.sort_by("id").select(["v", "coupon"]).to_pydict()
    assert rows == {"v": [1.0, 1.5], "coupon": ["a", None]}


def test_parameters_are_bound_and_lookups_are_joined(shape, tmp_path):
    (path := tmp_path / "products [1].csv").write_bytes(b"\xef\xbb\xbfsku,price\r\n007,2.5\r\n")
    transform = {
        "sql": """SELECT line.qty * p.price AS amount, $salt AS salt, $period_end AS closed
                  FROM records, unnest(lines) AS t(line) JOIN products p ON p.sku = line.sku""",
        "lookups": {"products": str(path)},
        "parameters": {"salt": "'; DROP TABLE products; --"},
    }
    table, _ = shape(transform, [{"lines": [{"sku": "007", "qty": 2}, {"sku": "7", "qty": 1}]}])
    assert table.select(["amount", "salt"]).to_pylist() == [
        {"amount": 5.0, "salt": "'; DROP TABLE products; --"}
    ]
    assert table["closed"].type == pa.timestamp("us", "UTC")


def test_an_action_declares_types_for_the_result_and_partitions_it(shape, tmp_path):
    parameter = {"schema": {"total": "decimal(6,2)"}, "partitionBy": ["shop"]}
    query = "SELECT upper(shop) AS shop, total FROM records"
    table, _ = shape(query, [{"shop": "a", "total": 0.1}], parameter=parameter)
    assert table["total"].to_pylist() == [Decimal("0.10")]
    assert list(tmp_path.rglob("shop=A"))


def test_an_action_that_sends_gets_each_row_as_json_after_both_transforms():
    publish = {"type": "PublishAction", "parameter": {"exchange": "out", "topic": "s.{body.shop}"}}
    rule = {
        "RuleName": "Orders",
        "input": {"type": "MQ", "MQName": "orders"},
        "transform": "SELECT *, total::DECIMAL(6,2) AS exact FROM records",
        "actions": [
            publish
            | {
                "transform": "SELECT * EXCLUDE (total), TIMESTAMP '2027-01-04' AS t FROM records",
                "when": "body.exact > `1`",
            },
            publish | {"transform": "SELECT * FROM records WHERE false"},
        ],
    }
    outcome = run_rule(rule, [{"shop": "a", "total": 1.5}, {"shop": "b", "total": 0.5}])
    assert [(one.routing_key, one.body) for _, one in outcome.published] == [
        ("s.a", b'{"shop":"a","exact":1.50,"t":"2027-01-04T00:00:00Z"}')
    ]


def test_a_fault_in_the_second_transform_is_traced_to_its_message(shape):
    messages = [*MISFITS, {"id": 5, "qty": 2**40}]
    table, dead = shape("FROM records", messages, then="SELECT id, qty::INT AS qty FROM records")
    assert (table["id"].to_pylist(), dead.keys()) == ([1, 2, 3], {4, 5})


def test_a_message_with_several_records_gives_all_of_them_or_none():
    rule = {
        "RuleName": "Orders",
        "input": {"type": "MQ", "MQName": "orders"},
        "when": "body.qty != 'skip'",
        "transform": "SELECT qty::INT AS qty FROM records",
        "actions": [{"type": "PublishAction", "parameter": {"exchange": "out"}}],
    }
    messages = [[{"qty": "1"}, {"qty": "x"}], [{"qty": "skip"}, {"qty": "2"}], {"qty": "3"}]
    outcome = run_rule(rule, messages)
    assert [one.body for _, one in outcome.published] == [b'{"qty":2}', b'{"qty":3}']
    assert [json.loads(one.body) for one in outcome.dead_letters] == messages[:1]


def test_a_decimal_and_a_timestamp_reach_postgresql_as_they_are(shape, postgres):
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("CREATE TABLE t (total numeric, paid timestamptz, day date, tags text[])")
        query = """SELECT total::DECIMAL(38,2) AS total, paid::TIMESTAMPTZ AS paid,
                       paid::DATE AS day, [paid[:4]] AS tags FROM records"""
        message = {"total": "12345678901234567890.12", "paid": "2027-01-04T10:00:00.000001+01:00"}
        action = {"type": "SqlAction", "parameter": {"url": url, "table": "t"}}
        shape(query, [message], actions=[action])
        paid = datetime(2027, 1, 4, 9, 0, 0, 1, tzinfo=UTC)
        assert database.execute("SELECT * FROM t").fetchall() == [
            (Decimal(message["total"]), paid, paid.date(), ["2027"])
        ]


def test_a_payload_is_transformed(shape):
    schedule = {"trigger": "cron", "cron": "0 0 * * *", "payload": [{"n": 1}, {"n": 2}]}
    table, _ = shape("SELECT sum(n) AS total FROM records", [], input=None, schedule=schedule)
    assert table["total"].to_pylist() == [3]


def test_protobuf_is_read_in_the_format_that_the_action_gives(shape, tmp_path):
    (proto := tmp_path / "r.proto").write_text('syntax = "proto3"; message R { int32 n = 1; }')
    parameter = {"messageFormat": "protobuf", "protoFile": str(proto)}
    table, _ = shape("SELECT n * 2 AS twice FROM records", [b"\x08\x07"], parameter=parameter)
    assert table.to_pydict() == {"twice": [14], "_rescued": [None]}


def test_uncommon_types_get_ones_that_parquet_readers_share(shape):
    query = """SELECT hash(id) > 0 AS b, 1::UTINYINT AS u, TIME '10:00' AS t, [1, 2]::INT[2] AS a,
                   'a'::ENUM('a') AS e, MAP {'k': 1} AS m, {'x': 1, 'y': NULL} AS s, NULL AS n
               FROM records"""
    table, _ = shape(query, [{"id": 1}])
    assert table.drop_columns("_rescued").to_pylist() == [
        {"b": True, "u": 1, "t": "10:00:00.000000", "a": [1, 2], "e": "a", "m": [("k", 1)]}
        | {"s": {"x": 1}}
    ]
    with pytest.raises(RuleweirError, match="epoch"):
        shape("SELECT INTERVAL 1 DAY AS wait FROM records", [{"id": 1}])
    with pytest.raises(RuleweirError, match='two columns named "id"'):
        shape("SELECT *, id + 1 AS id FROM records", [{"id": 1}])


@pytest.mark.parametrize(
    "choosing",
    [{"when": "body.id > `1`"}, {"throttle": {"key": "body.shop", "per": "1h"}}],
    ids=["when", "throttle"],
)
def test_the_rows_that_an_action_chooses_keep_their_types(shape, choosing, tmp_path):
    action = {"type": "ParquetAction", "parameter": {"url": str(tmp_path / "out0")}} | choosing
    query = "SELECT id, 'a' AS shop, 1.50 AS total FROM records"
    table, _ = shape(query, [{"id": 1}, {"id": 2}], actions=[action])
    assert table["total"].to_pylist() == [Decimal("1.50")]
    assert pa.types.is_decimal(table["total"].type)
