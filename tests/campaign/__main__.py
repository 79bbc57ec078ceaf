"""Publish numbered messages and run schedules under injected faults, then audit what is stored."""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack

from tests.campaign.audit import audit
from tests.campaign.faults import FAULTS, plan
from tests.campaign.world import ACTIONS, World
from tests.support.hdfs import HADOOP_HELP, choose_hadoop
from tests.support.rabbit import OPTION_HELP, choose_rabbit

parser = argparse.ArgumentParser("python -m tests.campaign", description=__doc__)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
parser.add_argument("--nodes", type=int, default=3)
parser.add_argument("--store", choices=("postgresql", "sqlite"), default="postgresql")
parser.add_argument("--messages", type=int, default=1_000_000)
parser.add_argument("--schedules", type=int, default=1000)
parser.add_argument("--period", type=int, default=20, help="of each schedule, in seconds")
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT")
parser.add_argument("--target", choices=("hdfs", "local"), default="hdfs")
parser.add_argument("--action", choices=ACTIONS, default="parquet")
parser.add_argument("--sabotage", choices=("duplicates", "loss", "ticks"), default="")
parser.add_argument("--keep", metavar="DIR", help="work here, and leave the logs and files")
parser.add_argument("--rabbitmq", metavar="DIR", help=OPTION_HELP)
parser.add_argument("--hadoop", metavar="DIR", help=HADOOP_HELP)
options = parser.parse_args()
choose_rabbit(options.rabbitmq)
choose_hadoop(options.hadoop)
signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
if options.store == "sqlite" and options.nodes > 1:
    parser.error("SQLite serves one node: add --nodes 1")

with ExitStack() as stack:
    world = World(
        options.keep or stack.enter_context(tempfile.TemporaryDirectory()), options, stack
    )
    draw, began, suffered = random.Random(options.seed), time.monotonic(), Counter()
    print(f"seed {options.seed}", flush=True)
    for turn, name in enumerate(plan(world, options.only, options.faults, draw), 1):
        world.feed.allow(options.messages * turn // options.faults)
        node, before = draw.choice(world.nodes), time.monotonic()
        detail = FAULTS[name](world, node, draw) or ""
        suffered[name] += 1
        took = time.monotonic() - before
        print(
            f"{turn:4} {name} {detail} (node {world.nodes.index(node)}, {took:.0f} s)", flush=True
        )
        time.sleep(draw.uniform(0, 0.6))
    world.come_to_rest()
    figures, wrongs = audit(world)

print(f"\n{suffered.total()} faults in {time.monotonic() - began:.0f} s: {dict(suffered)}")
print(*figures, *(f"WRONG: {wrong}" for wrong in wrongs), sep="\n")
sys.exit(bool(wrongs))
