"""A partitioned commit, a rewrite and a compaction by the real engine, killed at each step in turn.

A step is the moment before or after any call that changes a file or the store. Each turn has a
numbered folder in the given directory, and ends with an engine that runs to the end.
"""

import asyncio
import json
import os
import signal
import sys
from itertools import count
from pathlib import Path

import alembic.command  # noqa: F401

from ruleweir.adapters.memory import MemoryBroker
from ruleweir.adapters.store import changes
from ruleweir.adapters.store.store import SqlStore
from ruleweir.app import Settings, running
from ruleweir.service import open_service
from ruleweir_actions.parquet import action, writing  # noqa: F401
from ruleweir_actions.parquet.maintenance import upkeep  # noqa: F401
from ruleweir_actions.storage.local import LocalFiles


def bodies(start, half):
    rows = (
        {"n": n, "w": n + half, "at": f"2024-03-01T1{min(n % 4, 1)}:00:00Z"}
        for n in range(start, start + 4)
    )
    return [json.dumps(row).encode() for row in rows]


def watch(owner, name, steps, fatal):
    original = getattr(owner, name)

    def step():
        if next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def watched(*arguments):
        step()
        result = original(*arguments)
        step()
        return result

    setattr(owner, name, watched)


async def work(home, groups):
    """Returns once all is committed, rewritten and compacted."""
    settings = Settings(events_exchange="", reports_queue="")
    broker = MemoryBroker(iter(groups))
    async with running(home / "rules", home / "state", broker, settings) as engine:
        engine.service.reads_spools = True
        while not broker.exhausted.is_set() or engine.service.status("r").pending:
            await asyncio.sleep(0.005)
        with engine.service.dataset("r") as (dataset, context):
            await asyncio.to_thread(dataset.maintain, context)
            if (home / "compact").exists():
                await asyncio.to_thread(dataset.compact, context, (), 2**27, lambda *_: None)


def in_a_child(home, groups, fatal=None):
    """Whether it was killed. Forking spares each step the imports."""
    if not (pid := os.fork()):
        steps = count()
        for name in ("write", "rename", "replace", "touch", "delete"):
            watch(LocalFiles, name, steps, fatal)
        watch(SqlStore, "save", steps, fatal)
        watch(changes, "write", steps, fatal)
        asyncio.run(work(home, groups))
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL), code
    return code != 0


def main(root):
    parameters = {"url": "out", "partitionBy": {"time": "at", "unit": "hour"}, "lateness": "0s"}
    rule = {
        "RuleName": "r",
        "input": {"type": "MQ", "MQName": "q"},
        "schedule": {"trigger": "periodic", "window": "count", "countsize": 4},
        "actions": [{"type": "ParquetAction", "parameter": parameters}],
    }
    for fatal in count():
        home = root / str(fatal)
        (home / "rules").mkdir(parents=True)
        (home / "rules" / "r.json").write_text(json.dumps(rule))
        os.chdir(home)
        in_a_child(home, [bodies(0, 0)])
        (home / "compact").touch()
        killed = in_a_child(home, [bodies(4, 0.5)], fatal)
        with open_service(home / "state") as service:
            unsent = [] if service.status("r").received == 8 else [bodies(4, 0.5)]
        in_a_child(home, unsent)
        if not killed:
            return


if __name__ == "__main__":
    main(Path(sys.argv[1]))
