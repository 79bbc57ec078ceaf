"""`python -m benchmarks [--rabbitmq DIR] [NAME [OPTION...]]`: one benchmark, or all of them."""

import argparse
import importlib
import signal
import sys

from tests.support.rabbit import choose_rabbit

NAMES = (
    "drain",
    "convert",
    "python_action",
    "dedupe",
    "scheduler",
    "api",
    "console",
    "commands",
    "features",
    "scaling",
)
ON_DEMAND = ("commits", "partition", "outage", "soak", "report")

signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--rabbitmq")
servers, rest = parser.parse_known_args()
choose_rabbit(servers.rabbitmq)
chosen, options = rest[:1], rest[1:]
if chosen and chosen[0] not in NAMES + ON_DEMAND:
    names = "|".join(NAMES + ON_DEMAND)
    sys.exit(f"usage: python -m benchmarks [--rabbitmq DIR] [{names} [OPTION...]]")
for name in chosen or NAMES:
    print(f"\n{name}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").main(options)
