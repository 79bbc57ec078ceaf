"""Metrics for Prometheus. They come from the store, so every node gives the same.

The text is written here, since prometheus_client is slow over tens of thousands of series.
"""

from collections.abc import Iterator

from ruleweir.adapters.store.rules import RuleSnapshot
from ruleweir.app import Engine
from ruleweir.replies import RuleStatus

_COUNTERS = {
    "received": "Messages taken from the broker.",
    "done": "Messages that every action has handled.",
    "filtered": "Messages that the rule's condition left out.",
    "duplicates": "Redeliveries that were recognised, and messages that dedupe dropped.",
    "throttled": "Records that a throttle kept from its action.",
    "rescued": "Values that went to the _rescued column.",
    "runs": "Runs that were started.",
    "failed_runs": "Runs that ended as FAILED.",
    "action_failures": "Attempts of an action that failed.",
}
_GAUGES = {
    "dead_letters": "Messages that became dead letters and have not been replayed.",
    "pending": "Messages that are spooled and not yet done.",
    "parked": "Pending messages whose run has failed.",
    "problem": "1 while the rule has trouble. `ruleweir status` says what it is.",
    "notices": "Notices that are not dismissed. `ruleweir status` gives their text.",
    "spool_bytes": "The size of the rule's fullest spool.",
    "spool_age_seconds": "The age of its oldest message that is neither done nor parked.",
}
_SUMMARIES = {
    "action_seconds": ("Time in actions that succeeded.", "actions", "action_ms"),
    "lateness_seconds": ("Time from a tick to the start of its run.", "ticks", "late_ms"),
}
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def exposition(engine: Engine) -> bytes:
    now = engine.service.clock()
    return "".join([*_of_the_rules(engine, now), *_of_the_whole(engine, now)]).encode()


def _of_the_rules(engine: Engine, now: int) -> Iterator[str]:
    snapshots = engine.service.store.snapshots()
    labels = [f'{{rule="{one.rule.name.translate(_ESCAPES)}"}}' for one in snapshots]
    pairs = zip(snapshots, engine.service.statuses_of(snapshots), strict=True)
    all_figures = [_figures(snapshot, status, now) for snapshot, status in pairs]
    for name, text in (_COUNTERS | _GAUGES).items():
        series, kind = (f"{name}_total", "counter") if name in _COUNTERS else (name, "gauge")
        yield _head(series, kind, text)
        for label, figures in zip(labels, all_figures, strict=True):
            if name in figures:
                yield f"ruleweir_{series}{label} {float(figures[name])}\n"
    for name, (text, count, millis) in _SUMMARIES.items():
        yield _head(name, "summary", text)
        for label, one in zip(labels, snapshots, strict=True):
            yield f"ruleweir_{name}_count{label} {float(getattr(one.counters, count))}\n"
            yield f"ruleweir_{name}_sum{label} {getattr(one.counters, millis) / 1000}\n"


def _of_the_whole(engine: Engine, now: int) -> Iterator[str]:
    service = engine.service
    due, lost = service.store.next_due(), [n for n in service.nodes() if n.state == "lost"]
    overdue = max(now - due[1], 0) / 1000 if due else 0
    for name, text, value in (
        ("refused_files", "Rule files with faults.", len(service.store.file_faults())),
        ("engine_notices", "Notices about the whole engine.", len(service.engine_notices())),
        ("spool_limit_bytes", "--spool-limit.", engine.services.spool_limit),
        ("overdue_seconds", "How late the oldest tick is that has yet to fire.", overdue),
        ("lost_nodes", "Nodes that fell silent without stopping.", len(lost)),
    ):
        yield f"{_head(name, 'gauge', text)}ruleweir_{name} {float(value)}\n"


def _head(name: str, kind: str, text: str) -> str:
    return f"# HELP ruleweir_{name} {text}\n# TYPE ruleweir_{name} {kind}\n"


def _figures(snapshot: RuleSnapshot, status: RuleStatus, now: int) -> dict[str, float]:
    """Return a rule's metrics. One that never had an input has none about messages."""
    counters, gauges = snapshot.counters, [shard.gauge for shard in snapshot.shards]
    figures: dict[str, float] = {
        "runs": status.runs,
        "failed_runs": counters.failed_runs,
        "action_failures": counters.failures,
        "problem": bool(status.problem),
        "notices": len(status.notices),
    }
    if snapshot.rule.has_spool:
        oldest = min((gauge.oldest_at for gauge in gauges if gauge.oldest_at), default=now)
        figures["spool_bytes"] = max((gauge.size for gauge in gauges), default=0)
        figures["spool_age_seconds"] = max(now - oldest, 0) / 1000
        figures = {name: getattr(status, name, 0) for name in _COUNTERS | _GAUGES} | figures
    return figures
