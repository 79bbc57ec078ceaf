"""A store with many rules and a long history, made without running them."""

import statistics
import time

from ruleweir.adapters.store import changes
from ruleweir.model import Change, DeadLetter, Run, RunIds, RunStatus, Stage, envelope
from ruleweir.rules.files import load_document

YEARLY = {"trigger": "cron", "cron": "0 0 1 1 *"}


def fill_store(service, rules, runs, letters=0):
    """The rules are s0, s1 and so on. Returns the id of the run in the middle."""
    made = [
        {"RuleName": f"s{n}", "schedule": YEARLY, "actions": [{"type": "LogAction"}]}
        for n in range(rules)
    ]
    service.apply(load_document(made, "benchmark"))
    ids, start = RunIds(""), service.clock() - runs
    stages = (Stage("LogAction", "0" * 12, "done", "s1 ran with 0 messages"),)

    def run(n):
        status, at = RunStatus.FAILED if n < 30 else RunStatus.COMPLETED, start + n
        times = {"started_at": at, "finished_at": at, "open": False, "stages": stages}
        return Run(ids.new(at), f"s{n % rules}", "tick", at, status, at, **times)

    letter = DeadLetter("s0", "", 0, "it is not JSON", b"x" * 300, envelope.pack(), start)
    for first in range(0, runs, 10_000):
        change = Change(new_runs=list(map(run, range(first, min(first + 10_000, runs)))))
        change.dead_letters.append([letter] * (letters * (not first)))
        with service.store.database.writing() as connection:
            changes.write(connection, [change], service.store.node)
    return RunIds("").new(start + runs // 2)


def median_ms(call, times=100):
    took = []
    for _ in range(times):
        began = time.perf_counter()
        call()
        took.append(time.perf_counter() - began)
    return 1000 * statistics.median(took)
