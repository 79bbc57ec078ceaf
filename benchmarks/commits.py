"""What a table's commit costs early and late in the table's life."""

import argparse
import statistics
import tempfile
import time
from contextlib import closing

from ruleweir.rules.catalog import action_class
from ruleweir.testing import Bodies, make_context
from tests.support.rules import numbered

AROUND = 50
"""A figure is the mean of the commits this near, so that it has its share of checkpoints."""


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks commits", description=__doc__)
    parser.add_argument("--actions", nargs="+", default=["DeltaAction", "IcebergAction"])
    parser.add_argument("--commits", type=int, default=5000)
    options = parser.parse_args(arguments)
    print(f"| action | ms at commit {AROUND} | at {options.commits:,} | ratio |")
    print("| --- | --: | --: | --: |")
    for name in options.actions:
        seconds = _commit_times(action_class(name), options.commits + AROUND + 1)[1:]
        early, late = (
            statistics.mean(part) * 1000 for part in (seconds[: 2 * AROUND], seconds[-2 * AROUND :])
        )
        print(f"| {name} | {early:.1f} | {late:.1f} | {late / early:.2f} |", flush=True)


def _commit_times(kind, count):
    """Each includes writing a file of ten rows. The first also creates the table."""
    seconds, batch = [], Bodies(numbered(0, 10))
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(kind(kind.Settings.model_validate({"url": directory}))) as action,
    ):
        for _ in range(count):
            context, began = make_context(), time.perf_counter()
            action.run(context, batch)
            seconds.append(time.perf_counter() - began)
    return seconds
