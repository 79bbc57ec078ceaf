"""What ten times the rules, window, history or spool costs."""

import argparse
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks.clients import cpu_seconds, drain_with_ruleweir, peak_megabytes, script
from benchmarks.history import YEARLY, fill_store, median_ms
from ruleweir.adapters.spool.spool import DiskSpool
from ruleweir.adapters.state import StateDirectory
from ruleweir.model import Group, envelope
from ruleweir.service import open_service
from tests.support.engine import EngineProcess, cli
from tests.support.rabbit import start_rabbit
from tests.support.rules import count_window, parquet, query, rule


def seconds(call):
    return median_ms(call, 1) / 1000


def rules(rabbit, home, count):
    with closing(EngineProcess(home, rabbit.url)) as engine:
        made = {"schedule": YEARLY, "actions": [{"type": "LogAction"}]}
        for n in range(count):
            engine.put(made | {"RuleName": f"s{n}"})
        found = {"first start, s": seconds(engine.start), "MB": peak_megabytes(engine.process.pid)}
        with engine.client() as client:

            def reload():
                engine.put(made | {"RuleName": "s1", "owner": "new"})
                engine.until(lambda: client.rule("s1").summary.version == 2, every=0.01)

            time.sleep(2)
            found["an edit takes effect, s"] = seconds(reload)
        found["`status`, s"] = seconds(partial(engine.cli, "status"))
        return found | {"`validate`, s": seconds(partial(cli, "validate", engine.rules))}


def window(rabbit, home, count):
    queue = {"url": rabbit.url, "queue": "bench", "type": "quorum", "count": count}
    script("fill_queue.py", **queue)
    alone = script("baseline.py", client="discard", out=home, **queue)
    script("fill_queue.py", **queue)
    source = {"type": "MQ", "MQName": "bench"}
    made = rule("bench", parquet(home / "out"), schedule=count_window(count), input=source)
    found = drain_with_ruleweir(rabbit, home, [made], count)
    assert query(home / "out", "count(DISTINCT seq), count(DISTINCT filename)") == [(count, 1)]
    return {
        "s": found["ended"] - found["began"],
        "the broker alone, s": alone["ended"] - alone["began"],
        "CPU s": found["cpu"],
        "MB": found["memory"],
    }


def history(rabbit, home, count):
    with closing(EngineProcess(home, rabbit.url)) as engine:
        with open_service(engine.state, create=True) as service:
            middle = fill_store(service, 100, count)
            page = median_ms(partial(service.history, "s3", cursor=middle))
        return {"start, s": seconds(engine.start), "a page, ms": page}


def spool(rabbit, home, count):
    """Messages that were pending when the engine died."""
    with closing(EngineProcess(home, rabbit.url)) as engine:
        engine.put(rule("big", parquet(home / "out"), schedule=count_window(2 * count)))
        engine.start().kill()
        pending = DiskSpool(StateDirectory(engine.state).spool_of("big"), 0)
        for _ in range(count // 10_000):
            pending.append(Group([envelope.pack()] * 10_000, [b"{}".ljust(300)] * 10_000), 1)
        pending.close()
        took, pid = seconds(engine.start), engine.process.pid
        assert engine.books("big").pending == count
        return {"start, s": took, "CPU s": cpu_seconds(pid), "MB": peak_megabytes(pid)}


def main(arguments):
    usual = {rules: 1000, window: 100_000, history: 100_000, spool: 500_000}
    names = [part.__name__ for part in usual]
    parser = argparse.ArgumentParser("python -m benchmarks scaling", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    options = parser.parse_args(arguments)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback((rabbit := start_rabbit(scratch)).remove)
        print("| what | measure | usual | ten times | ratio |\n| --- | --- | --: | --: | --: |")
        for part, count in usual.items():
            if part.__name__ in options.parts:
                small, large = (
                    part(rabbit, Path(tempfile.mkdtemp(dir=scratch)), n)
                    for n in (count, 10 * count)
                )
                for measure, cost in small.items():
                    figures = f"{cost:.3g} | {large[measure]:.3g} | {large[measure] / cost:.1f}"
                    print(f"| {part.__name__}: {count:,} | {measure} | {figures} |", flush=True)
