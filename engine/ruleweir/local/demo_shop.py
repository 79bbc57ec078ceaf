"""The rules and the traffic of `ruleweir demo --console`."""

import math
import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson


def _parquet(dataset: str, **more: Any) -> dict[str, Any]:
    by_minute = {"partitionBy": [{"time": "at", "unit": "minute"}], "lateness": "2s"}
    place = {"url": f"out/{dataset}", "dataset": dataset}
    return {"type": "ParquetAction", "parameter": place | by_minute | more}


def _log(message: str) -> dict[str, Any]:
    return {"type": "LogAction", "parameter": {"message": message}}


def _count(size: int, wait: str) -> dict[str, Any]:
    return {"trigger": "periodic", "window": "count", "countsize": size, "maxWait": wait}


def _seconds(interval: int) -> dict[str, Any]:
    return {"trigger": "periodic", "window": "time", "interval": interval, "unit": "seconds"}


RULES: list[dict[str, Any]] = [
    {
        "RuleName": "Orders",
        "input": {"type": "Topic", "exchange": "shop", "topic": "order.#"},
        "schedule": _count(1000, "30s"),
        "transform": "SELECT * EXCLUDE (email), sha256(email) AS buyer FROM records",
        "actions": [_parquet("orders")],
    },
    {
        "RuleName": "Clicks",
        "input": {"type": "Topic", "exchange": "shop", "topic": "click.*"},
        "when": "body.agent != 'bot'",
        "schedule": _count(5000, "15s"),
        "actions": [_parquet("clicks", schema={"stay": "long"})],
    },
    {
        "RuleName": "Forward refunds",
        "RuleDescription": 'Its topic is misspelt. Edit it to "refund", and it catches up.',
        "input": {"type": "Topic", "exchange": "shop", "topic": "refund.#"},
        "schedule": _count(40, "1m"),
        "actions": [
            {
                "type": "PublishAction",
                "parameter": {"exchange": "billing", "topic": "refnud"},
                "retries": 0,
            }
        ],
    },
    {
        "RuleName": "Billing",
        "input": {"type": "Direct", "exchange": "billing", "topic": ["payment", "refund"]},
        "schedule": _seconds(10),
        "actions": [_log("booked {count} entries")],
    },
    {
        "RuleName": "Compact orders",
        "schedule": {"trigger": "partitions", "dataset": "orders"},
        "actions": [{"type": "CompactAction"}],
    },
    {
        "RuleName": "Refresh dashboard",
        "schedule": {
            "trigger": "any",
            "of": [
                {"trigger": "status", "program": "Compact orders", "statuses": ["COMPLETED"]},
                {"trigger": "status", "program": "price-import", "statuses": ["COMPLETED"]},
            ],
        },
        "actions": [_log("the dashboard is fresh as of {time}")],
    },
    {
        "RuleName": "Expire old files",
        "schedule": {"trigger": "cron", "cron": "0 * * * * ?"},
        "actions": [
            {"type": "RetentionAction", "parameter": {"rule": rule, "keep": "5m"}}
            for rule in ("Orders", "Clicks")
        ],
    },
    {
        "RuleName": "Stock check",
        "schedule": {
            "trigger": "every",
            "every": "10s",
            "constraints": [{"type": "sinceLastRun", "atLeast": "15s"}],
        },
        "actions": [_log("stock was checked at {time}")],
    },
    {
        "RuleName": "Monthly statement",
        "schedule": {"trigger": "cron", "cron": "0 30 6 ? * MON#2", "timezone": "Europe/Berlin"},
        "actions": [_log("the statement for {date} is out")],
    },
]

_Fields = Callable[[random.Random], dict[str, Any]]


class _Stream(NamedTuple):
    exchange: str
    key: str
    rate: float
    """Messages a second, on average."""
    period: float
    """Seconds from one peak to the next."""
    fields: _Fields


def _sale(draw: random.Random) -> dict[str, Any]:
    country = draw.choice(["DE", "FR", "IN", "US"])
    total, email = round(draw.lognormvariate(3.4, 0.7), 2), f"u{draw.randrange(900)}@example.com"
    return {"total": total, "email": email, "customer": {"country": country}}


def _click(draw: random.Random) -> dict[str, Any]:
    page, agent = f"/item/{draw.randrange(500)}", draw.choice(["web"] * 9 + ["bot"])
    # Now and then a value misses its column, which raises a notice.
    stay = "unknown" if draw.random() < 0.002 else draw.randrange(1, 90)
    return {"page": page, "agent": agent, "stay": stay}


_STREAMS = (
    _Stream("shop", "order.placed", 120, 47, _sale),
    _Stream("shop", "click.item", 260, 29, _click),
    _Stream("shop", "refund.asked", 1.5, 61, _sale),
    _Stream("billing", "payment", 45, 19, _sale),
)
_GARBLED = [b"<html>502 Bad Gateway</html>", b'{"id": 17, "total": 4', b"order lost in transit"]
_HEAD_START = 100
"""Enough to complete a minute's partition, so that the whole chain fires at the start."""


class Shop:
    def __init__(self, now: float) -> None:
        self._draw = random.Random(1)
        self._until = now - _HEAD_START
        self._number = 0

    def messages_until(self, now: float) -> Iterator[tuple[str, str, list[bytes]]]:
        """Exchanges, routing keys and bodies, for the time since the last call."""
        if not self._number:
            yield "shop", "order.placed", _GARBLED
        # After the machine has slept, nothing is made up for.
        since, self._until = max(self._until, now - _HEAD_START), now
        for stream in _STREAMS:
            phase = math.tau * now / stream.period
            swell = 1 + 0.5 * math.sin(phase) + 0.2 * math.sin(phase / 3.7)
            count = int(stream.rate * swell * (now - since) + self._draw.random())
            times = (since + (now - since) * at / count for at in range(count))
            yield stream.exchange, stream.key, [self._body(stream, at) for at in times]

    def _body(self, stream: _Stream, at: float) -> bytes:
        self._number += 1
        time = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
        return orjson.dumps({"id": self._number, "at": time} | stream.fields(self._draw))
