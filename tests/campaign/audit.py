"""What was stored, read with DuckDB, chdb, plain SQL and Debian's HDFS client: none of it ours."""

import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import psycopg

from tests.campaign.feed import KEYS, body, is_garbled
from tests.campaign.world import RULES
from tests.support.rules import query
from tests.support.tables import table_rows


def audit(world):
    """Some figures, and all that is wrong."""
    first, figures, wrongs = world.nodes[0], [], []
    store = (
        psycopg.connect(world.store)
        if world.store
        else sqlite3.connect(first.state / "store.sqlite")
    )
    with closing(store):
        dead = store.execute("SELECT rule, body FROM dead_letters").fetchall()
        runs = store.execute("SELECT rule, record FROM runs").fetchall()
    books = {one["name"]: one for one in json.loads(first.cli("status", "--json").stdout)}
    for name in RULES:
        letters = [bytes(text) for rule, text in dead if rule == name]
        figures.append(_check_messages(world, name, letters, books[name], wrongs))
    figures.append(_check_ticks(world, runs, wrongs))
    for node in world.nodes:
        wrongs += [
            f"{event}" for event in node.events("engine.crashed") + node.events("action.crashed")
        ]
    seen = {
        name: sum(len(node.events(name)) for node in world.nodes)
        for name in ("engine.started", "node.lost", "engine.superseded", "spool.tail_cut")
    }
    return [*figures, f"in the logs: {seen}"], wrongs


def _check_messages(world, name, letters, books, wrongs):
    sent = [n for n in range(world.options.messages) if KEYS[n % len(KEYS)] == name]
    directory = world.hdfs.fetch(f"/data/{name}") if world.hdfs else world.directory / "out" / name
    rows, drafts = _stored(world.options.action, directory)
    found, good = Counter(n for n, _ in rows), {n for n in sent if not is_garbled(n)}
    unsure, dead = world.feed.unsure, Counter(letters)
    if name == "stream":
        # Around its restart, RabbitMQ 3.10 has confirmed messages that its stream then lacked.
        unsure = set(sent) - _held_by_stream(world.rabbit)
    garbled = Counter(
        body(n) for n in sent if is_garbled(n) and (n not in unsure or body(n) in dead)
    )
    parts = ("done", "filtered", "duplicates", "dead_letters", "pending")
    checks = {
        "rows are lost": len(good - found.keys() - unsure),
        "rows are doubled": found.total() - len(found),
        "rows were never sent": sum(
            n not in good or text.encode() not in body(n) for n, text in rows
        ),
        "dead letters are lost or doubled": dead != garbled,
        "drafts are left": len(drafts),
        "books do not balance": books["received"] != sum(books[part] for part in parts),
        "books differ from what was sent": not (
            len(set(sent) - unsure) <= books["received"] - books["duplicates"] <= len(sent)
        ),
        "books differ from the files": (books["done"], books["dead_letters"], books["pending"])
        != (len(rows), len(letters), 0),
    }
    wrongs += [f"{name}: {int(count)} {what}" for what, count in checks.items() if count]
    counts = ", ".join(f"{books[part]:,} {part}" for part in ("received", *parts))
    doubt = f"{len(unsure.intersection(sent)):,} unconfirmed or dropped by the broker"
    return f"{name}: {len(sent):,} sent, {doubt}, {len(rows):,} rows; {counts}"


def _stored(action, directory):
    """The rows, and the files that were written and never committed."""
    if not (files := list(directory.rglob("*.parquet"))):
        return [], list(directory.rglob(".ruleweir-*"))
    if action == "parquet":
        return query(directory, "n, text"), list(directory.rglob(".ruleweir-*"))
    added = {name for (name,) in table_rows(action, directory, "DISTINCT _file")}
    drafts = [one for one in files if one.name.startswith("ruleweir-") and one.name not in added]
    return table_rows(action, directory, "n, text"), drafts


def _held_by_stream(rabbit):
    with rabbit.channel() as channel:
        channel.basic_qos(prefetch_count=5000)
        held, from_start = set(), {"x-stream-offset": "first"}
        for delivery, sent, _ in channel.consume(
            "stream", arguments=from_start, inactivity_timeout=3
        ):
            if delivery is None:
                break
            held.add(int(sent.message_id))
            channel.basic_ack(delivery.delivery_tag)
    assert held, "the stream could not be read back"
    return held


def _check_ticks(world, runs, wrongs):
    period, covered, outcomes = world.options.period * 1000, defaultdict(Counter), Counter()
    for rule, record in runs:
        run = json.loads(record)
        if rule not in RULES and run["logical_time"] <= world.last_tick * 1000:
            last = min(run.get("through", run["logical_time"]), world.last_tick * 1000)
            ticks = range(run["logical_time"], last + 1, period)
            covered[rule].update(ticks)
            outcomes[run["status"]] += len(ticks)
    missing = extra = 0
    for number in range(world.options.schedules):
        due = Counter(range(world.first_tick_of(number) * 1000, world.last_tick * 1000 + 1, period))
        missing += (due - covered[f"s{number}"]).total()
        extra += (covered[f"s{number}"] - due).total()
    checks = {
        "ticks have neither a run nor a skip": missing,
        "ticks have more than one": extra,
        "scheduled runs failed or never ended": sum(
            map(outcomes.__getitem__, ("FAILED", "RUNNING", "WAITING"))
        ),
    }
    wrongs += [f"{count} {what}" for what, count in checks.items() if count]
    return f"{outcomes.total():,} ticks: {dict(outcomes)}"
