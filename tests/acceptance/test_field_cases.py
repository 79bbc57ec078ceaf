"""What real senders send, through a real broker and one engine.

Each file of `cases/field` has a rule, its messages, and the model-labelled right result in words.
"""

import json
from base64 import b64decode
from datetime import UTC, date, datetime
from itertools import groupby
from typing import NamedTuple

import pyarrow.parquet as pq

from tests.support import ROOT
from tests.support.rules import count_window

AT_TEN = datetime(2027, 1, 3, 10, tzinfo=UTC)
DAY, DEFAULT = "dt=2027-01-03", "dt=__HIVE_DEFAULT_PARTITION__"
SALE = {"shop_id": "s1", "total_cents": 1250, "sold_at": AT_TEN}
IDS = [{"id": 1}, {"id": 2}]


class Expected(NamedTuple):
    """Rows without their nulls, or a test of them. `input` and `partition` add to the rule."""

    rows: object
    dead: tuple = ()
    directories: tuple = ("",)
    input: tuple | dict = ()
    partition: tuple | dict = ()


def readings(*meters, unit="kWh"):
    return [{"meter": meter, "value": 41, "unit": unit} for meter in meters]


CASES = [
    ("array-when-drops", Expected([{"id": 1, "total": 5}, {"id": 2, "total": 9}])),
    ("celery", Expected([{"task": "shop.add", "args": [2, 3], "kwargs": {"user": "u1"}}])),
    ("charset", Expected([{"name": "Müller"}] * 2)),
    ("compressed-deflate", Expected(IDS)),
    ("date-forms", Expected([{"day": date(2027, 1, 3)}])),
    ("duckdb-nested-growth", Expected(lambda rows: rows[2]["box"] == {"w": 1, "lid": {"h": 2}})),
    ("empty-list-noise", Expected([one | {"_rescued": '{"/labels":[]}'} for one in IDS])),
    (
        "first-value-type",
        Expected(
            [{"id": 0, "_rescued": '{"/temp":""}'}]
            + [{"id": n, "temp": n + 0.5} for n in range(1, 6)]
        ),
    ),
    ("jsonl-expression", Expected([*IDS, {"id": 3}])),
    (
        "local-day",
        Expected(
            lambda rows: len(rows) == 2,
            directories=("dt=2027-01-02", DAY),
            partition={"timezone": "Asia/Singapore"},
        ),
    ),
    (
        "lossy-double",
        Expected(
            [
                {"amount": float(text), "_rescued": f'{{"/amount":{text}}}'}
                for text in ("12345678901234567.89", "0.123456789012345678")
            ]
        ),
    ),
    (
        "map-like",
        Expected(
            lambda rows: ("k0-1", 1) in rows[0]["stock"] and all("_rescued" not in r for r in rows)
        ),
    ),
    (
        "nan",
        Expected(
            [
                {"id": 1, "_rescued": '{"/temp":"NaN"}'},
                {"id": 2, "_rescued": '{"/temp":"-Infinity"}'},
                {"id": 3, "temp": 1.5},
            ]
        ),
    ),
    ("proto-confluent", Expected([], dead=('"framing": "confluent"',), directories=())),
    ("proto-confluent", Expected(readings("m-1", unit=""), input={"framing": "confluent"})),
    ("proto-declared-timestamp", Expected([{"id": "a", "at": AT_TEN}])),
    ("proto-delimited", Expected([], dead=("length prefix",) * 3, directories=())),
    (
        "proto-delimited",
        Expected(
            readings("meter-001", "m-1", "meter-north-yard-001"), input={"framing": "delimited"}
        ),
    ),
    ("proto-extension", Expected([{"id": "s1", "depot": "north"}])),
    ("proto-json-twin", Expected([SALE, SALE])),
    ("proto-order-fails", Expected([{"id": "p1", "tags": ["fragile"], "grams": 5}])),
    ("proto-order-swaps", Expected([{"payer": "ann", "payee": "bob", "fee": 1, "amount": 500}])),
    ("proto-uint64-time", Expected([{"page": "home", "seen": 1798970400}], directories=(DAY,))),
    ("spark3-year-one", Expected(lambda rows: rows[1] == {"id": 2, "shipped": AT_TEN})),
    ("spring-batch", Expected(IDS)),
    ("time-forms", Expected([{"at": AT_TEN.replace(hour=9)}, {"at": AT_TEN}], directories=(DAY,))),
    ("time-misread", Expected([{"day": 20270103}], directories=(DEFAULT,))),
    (
        "time-misread",
        Expected([{"day": 20270103}], directories=(DAY,), partition={"format": "%Y%m%d"}),
    ),
    ("whole-double", Expected([{"qty": 12}])),
]


def put(engine, name, file, expected, out):
    """Give the engine a case's rule, and return its messages window by window."""
    case = json.loads((ROOT / "tests" / "cases" / "field" / f"{file}.json").read_text())
    for proto, text in case.get("files", {}).items():
        (engine.rules / proto).write_text(text)
    windows = [list(some) for _, some in groupby(case["messages"], lambda m: m.get("window"))]
    rule = case["rule"] | {"RuleName": name}
    rule["schedule"] = count_window(len(windows[0]), maxWait="2s")
    rule["input"] |= dict(expected.input, topic=name)
    parameter = rule["actions"][0]["parameter"]
    parameter["url"] = str(out / name)
    for entry in parameter.get("partitionBy", ()):
        entry |= expected.partition
    engine.put(rule)
    return windows


def test_each_field_case_gives_its_expected_result(engine, rabbit, name, out):
    cases = {f"{name}-{at}-{file}": (file, one) for at, (file, one) in enumerate(CASES)}
    sent = {rule: put(engine, rule, *case, out) for rule, case in cases.items()}
    engine.start()
    for turn in range(max(map(len, sent.values()))):
        due = {rule: windows for rule, windows in sent.items() if turn < len(windows)}
        for rule, windows in due.items():
            engine.until_subscribed(rule)
            for message in windows[turn]:
                body = message.get("body", "").encode() or b64decode(message["body_base64"])
                rabbit.publish("field", rule, [body], **message["properties"])
        for rule, windows in due.items():
            engine.until_settled(rule, sum(map(len, windows[: turn + 1])))

    wrong = {}
    for rule, (_, expected) in cases.items():
        files = sorted((out / rule).rglob("*.parquet"))
        rows = [
            {key: value for key, value in row.items() if value is not None}
            for file in files
            for row in pq.ParquetFile(file).read().to_pylist()
        ]
        directories = {str(file.parent.relative_to(out / rule)).strip(".") for file in files}
        reasons = [letter.reason for letter in engine.dead_letters(rule)]
        if not (
            (expected.rows(rows) if callable(expected.rows) else rows == expected.rows)
            and directories == set(expected.directories)
            and len(reasons) == len(expected.dead)
            and all(map(str.__contains__, reasons, expected.dead))
        ):
            wrong[rule] = (rows[:6], directories, reasons)
    assert not wrong, "\n".join(map(str, wrong.items()))
