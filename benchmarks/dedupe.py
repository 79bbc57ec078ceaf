"""One rule's speed and memory without `dedupe`, and with it and many keys already remembered."""

import argparse
import tempfile
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from benchmarks.clients import drain_with_ruleweir, script, until_idle
from benchmarks.drain import Servers
from ruleweir.core.key_index import Keys
from ruleweir.model.claims import Claim, Claimant
from ruleweir.rules.files import load_document
from ruleweir.runtime.keys.dedupe import Deduplicator
from ruleweir.service import open_service
from tests.support.rules import count_window, parquet, query, rule

DAY_MS, KEYS_IN_A_CLAIM = 86_400_000, 10_000


def remember(state, document, count):
    """Store keys as earlier runs of the rule would have."""
    scope = Deduplicator.scope_of(load_document(document, "benchmark")[0].rule)
    with open_service(state) as service:
        now, last = service.clock(), 0
        for first in range(0, count, KEYS_IN_A_CLAIM):
            end = min(first + KEYS_IN_A_CLAIM, count)
            keys = Keys.hashed((b"earlier %d" % n for n in range(first, end)), now)
            claim = Claim(keys.encoded(), now + DAY_MS, end)
            claimant = Claimant("earlier", "", first)
            last, _ = service.store.add_claim(scope, claimant, last, lambda *_, made=claim: made)


def measure(servers, options, keys):
    """The rate counts from the end of the first run, by when the keys are loaded.

    The CPU time includes loading them.
    """
    home, engines = Path(tempfile.mkdtemp(dir=servers.scratch)), []
    # A classic queue is so slow that it would hide the cost of the keys.
    queue = {"url": servers.rabbit.url, "queue": home.name, "type": "quorum"}
    script("fill_queue.py", **queue, count=options.count, seed=1)
    document = rule("bench", parquet(home / "out"), schedule=count_window(options.window))
    document["input"] = {"type": "MQ", "MQName": home.name}
    if keys:
        document["dedupe"] = {"key": "body.id", "for": "24h"}

    def before(engine):
        engines.append(engine)
        if keys:
            remember(engine.state, document, keys)
        until_idle(servers.rabbit.process.pid)

    found = drain_with_ruleweir(servers.rabbit, home, [document], options.count, before=before)
    assert query(home / "out", "count(*)") == [(options.count,)]
    first = datetime.fromisoformat(engines[0].events("run.completed")[0]["time"]).timestamp()
    rate = (options.count - options.window) / (found["ended"] - first)
    return rate, found["cpu"] / options.count * 1e6, first - found["began"], found["memory"]


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks dedupe", description=__doc__)
    parser.add_argument("--keys", type=int, default=10_000_000)
    parser.add_argument("--count", type=int, default=400_000, help="a multiple of the window")
    parser.add_argument("--window", type=int, default=10_000)
    options = parser.parse_args(arguments)
    print("| keys | messages/s | share | CPU µs | first run, s | peak MB |")
    print("|" + " --: |" * 6)
    with ExitStack() as stack:
        servers, plain = Servers(stack), 0
        for keys in (0, options.keys):
            with servers.new_rabbit():
                rate, cpu, start, memory = measure(servers, options, keys)
            plain, label = plain or rate, f"{keys:,}" if keys else "no dedupe"
            figures = f"{rate:,.0f} | {rate / plain:.0%} | {cpu:.1f} | {start:.1f} | {memory}"
            print(f"| {label} | {figures} |", flush=True)
