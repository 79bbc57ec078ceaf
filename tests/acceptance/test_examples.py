"""The shop and the sensors of `rules/`, under `kill -9`, against one query over what was sent."""

import json
import random
import re
import shutil
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import duckdb
import pyarrow as pa
import pytest
from google.protobuf.timestamp_pb2 import Timestamp

from tests.support import ROOT
from tests.support.rabbit import Subscriber
from tests.support.rules import query

EXAMPLES = ROOT / "rules"
WRITERS, FOLLOWERS = ("Shop orders", "Sensor readings"), ("Daily revenue", "Sensor minutes")
# Berlin's clocks go forward in the night after this evening.
START = datetime(2024, 3, 30, 21, tzinfo=UTC)
LINES = f"""
    SELECT event_id, shop, "at"::TIMESTAMPTZ AS placed,
           sha256('pepper' || lower(email)) AS customer, line.sku AS sku, line.qty * price AS amount
    FROM (SELECT DISTINCT * FROM orders), unnest(lines) AS t(line)
    JOIN read_csv('{EXAMPLES}/products.csv', types = {{'price': 'DECIMAL(12, 2)'}}) AS p
    ON p.sku = line.sku"""
REVENUE = f"""
    SELECT (placed AT TIME ZONE 'Europe/Berlin')::DATE, shop, count(DISTINCT event_id), sum(amount)
    FROM ({LINES}) GROUP BY ALL ORDER BY ALL"""
MINUTES = """
    SELECT device, epoch(taken_at)::BIGINT // 60 * 60, count(*), avg(celsius), median(celsius)
    FROM readings GROUP BY ALL ORDER BY ALL"""
TOO_HOT = f"""
    SELECT DISTINCT device FROM readings JOIN '{EXAMPLES}/limits.csv' USING (device)
    WHERE celsius > most_celsius ORDER BY ALL"""


def order(draw, number):
    skus = draw.sample(["tea", "coffee", "scone", "mug", "kettle"], draw.randint(1, 3))
    return {
        "event_id": f"e{number}",
        "shop": f"shop{draw.randrange(5)}",
        "at": (START + timedelta(minutes=draw.randrange(27 * 60))).isoformat(),
        "email": f"Buyer{draw.randrange(50)}@example.com",
        "lines": [{"sku": sku, "qty": draw.randint(1, 4)} for sku in skus],
    }


def reading(draw):
    return {
        "device": draw.choice(["boiler", "freezer", "kiln", "pump"]),
        "taken_at": START + timedelta(seconds=draw.randrange(180)),
        # Sums of quarters do not depend on their order.
        "celsius": draw.randrange(-80, 400) / 4,
    }


def encoded(one):
    at = Timestamp(seconds=int(one["taken_at"].timestamp())).SerializeToString()
    device, celsius = one["device"].encode(), struct.pack("<d", one["celsius"])
    return b"\x0a%c%s\x12%c%s\x19%s" % (len(device), device, len(at), at, celsius)


def install(engine, url):
    """The examples as they are, but on HDFS and with no long waits."""
    for name in ("products.csv", "order-lines.sql", "limits.csv", "reading.proto"):
        shutil.copy(EXAMPLES / name, engine.rules)
    for name in ("shop.json", "sensors.json"):
        text = (EXAMPLES / name).read_text()
        text = text.replace('"url": "out/', f'"hadoop_user_name": "ingest", "url": "{url}/')
        text = re.sub(r'("maxWait"|"lateness"): "\w+"', r'\1: "200ms"', text)
        (engine.rules / name).write_text(text)
    engine.environment["SHOP_SALT"] = "pepper"


@pytest.mark.timeout(900)
def test_the_shop_and_the_sensors_equal_one_query_under_kills(engine, rabbit, hdfs, name, request):
    waves, size = (16, 5000) if request.config.getoption("--full") else (3, 200)
    install(engine, hdfs.url(f"/data/{name}"))
    alerts, draw = Subscriber(rabbit, "alerts", "too-hot"), random.Random(15)
    engine.start()
    for writer in WRITERS:
        engine.until_subscribed(writer)

    def completed(rule):
        return sum(event["rule"] == rule for event in engine.events("run.completed"))

    orders, readings = [], []
    for wave in range(waves):
        # Each wave covers the same days and minutes, so all but the first bring late rows.
        fresh = [order(draw, wave * size + n) for n in range(size)]
        fresh += draw.sample(orders + fresh, size // 10)
        taken = [reading(draw) for _ in range(size)]
        orders, readings = orders + fresh, readings + taken
        victim = (*FOLLOWERS, *WRITERS)[wave % 4]
        before = completed(victim)
        ids = range(len(readings) - size, len(readings))
        rabbit.publish("sensors", "reading.x", list(map(encoded, taken)), ids=ids)
        rabbit.publish("shop", "order.placed", [json.dumps(one).encode() for one in fresh])
        engine.until(lambda rule=victim, before=before: completed(rule) > before, 60, 0.005)
        engine.kill()
        engine.start()

    with duckdb.connect() as oracle:
        oracle.register("orders", pa.Table.from_pylist(orders))
        oracle.register("readings", pa.Table.from_pylist(readings))
        lines, revenue, minutes, too_hot = (
            oracle.sql(sql).fetchall()
            for sql in (
                f"SELECT event_id, customer, sku, amount FROM ({LINES}) ORDER BY ALL",
                *(REVENUE, MINUTES, TOO_HOT),
            )
        )
    engine.until_books("Shop orders", 120, done=waves * size, pending=0)
    engine.until_books("Sensor readings", 120, done=waves * size, pending=0)

    def stored(path, select):
        return query(hdfs.fetch(f"/data/{name}/{path}"), select, "ORDER BY ALL")

    def aggregates():
        if not any(run.open for rule in FOLLOWERS for run in engine.history(rule)):
            # A file may be replaced between its listing and its download.
            with suppress(Exception):
                return (
                    stored("shop/revenue", "day, shop, orders, revenue"),
                    stored("sensors/minutes", "device, epoch(minute), readings, mean, median"),
                )
        return None

    engine.until(lambda: aggregates() == (revenue, minutes), 60, 0.3)
    assert len({day for day, *_ in revenue}) == 3
    assert stored("shop/lines", "event_id, customer, sku, amount") == lines
    assert "@" not in str(stored("shop/orders", "COLUMNS(*)::VARCHAR"))
    # A publish whose success was not yet recorded repeats, with the same id.
    heard = {properties.message_id: body["device"] for properties, body in alerts.messages()}
    assert (
        sorted(heard.values()) == [device for (device,) in too_hot] == ["boiler", "freezer", "pump"]
    )
    assert not engine.events("run.failed")
