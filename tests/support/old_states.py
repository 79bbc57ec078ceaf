"""Has a released version write a state directory, crashes it, and archives what it left.

    python -m tests.support.old_states CHECKOUT NAME

CHECKOUT is that version's source, installed in its own `.venv`. This adds `NAME-sqlite.tar.gz`
and `NAME-postgres.tar.gz`, whose names start with the store's format. Only the old version ever
opens the state, since this one would migrate it.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.cluster import order
from tests.support.engine import EngineProcess, cli
from tests.support.rabbit import start_rabbit
from tests.support.rules import CASES, count_window, numbered, parquet, rule
from tests.support.sinks import Postgres
from tests.support.waiting import until

STATES = CASES / "states"
BY_HOUR = {"partitionBy": {"time": "at", "unit": "hour"}}
# A prepared batch is bound to the real path of its directory, so every archive is made here, and
# unpacked here.
HOME = Path("/tmp/ruleweir-archive")
RULES = [
    rule("pending", parquet(HOME / "out/pending"), schedule=count_window(10)),
    rule("parked", parquet(HOME / "blocked/out") | {"retries": 0}, schedule=count_window(3)),
    rule("prepared", parquet(HOME / "out/prepared", **BY_HOUR), schedule=count_window(4)),
    rule(
        "half-renamed",
        parquet(HOME / "out/half-renamed", partitionBy=["n"]) | {"retries": 0},
        schedule=count_window(2),
    ),
]
DEAD_LETTERS = [b"garbled", b"\xff\x00 not text"]


def timed(start, stop):
    """Messages that fall into two partitions in turn."""
    rows = ({"n": n, "at": f"2024-03-01T1{n % 2}:00:00Z"} for n in range(start, stop))
    return [json.dumps(row).encode() for row in rows]


@contextmanager
def empty_home():
    """Gives `HOME` to one process at a time."""
    with open(os.open(f"{HOME}.lock", os.O_RDONLY | os.O_CREAT)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(HOME, ignore_errors=True)
        HOME.mkdir()
        try:
            yield
        finally:
            shutil.rmtree(HOME)


def write_state(checkout, rabbit, store):
    python = checkout / ".venv/bin/python"

    def reached(name, **counts):
        printed = cli("status", "--json", "--state", HOME / "state", command=old).stdout
        found = json.loads(printed or "[]")
        return any(one.items() >= {"name": name, **counts}.items() for one in found)

    old = (python, "-m", "ruleweir")
    # A file in the place of a directory parks a batch: one before its commit, and one amid it.
    blockers = [HOME / "blocked", HOME / "out/half-renamed/n=1"]
    for blocker in blockers:
        blocker.parent.mkdir(parents=True, exist_ok=True)
        blocker.touch()
    # The store notes the host's name, which the archive must not carry.
    (HOME / "sitecustomize.py").write_text("import socket\nsocket.gethostname = lambda: 'node'")
    with closing(engine := EngineProcess(HOME, rabbit.url)):
        engine.command = [python, checkout / "tests/plugin/faulty.py"]
        engine.options = ["--store", store] if store else []
        engine.environment["PYTHONPATH"] = str(HOME)
        order(engine, "crash", "")
        for one in RULES:
            engine.put(one)
        engine.launch()
        until(lambda: len(engine.events("intake.subscribed")) == len(RULES), 90)
        rabbit.publish("tests", "pending", [*DEAD_LETTERS, *numbered(0, 14)], ids=range(16))
        rabbit.publish("tests", "parked", numbered(0, 4), ids=range(4))
        rabbit.publish("tests", "prepared", timed(0, 4), ids=range(4))
        rabbit.publish("tests", "half-renamed", numbered(0, 2), ids=range(2))
        until(lambda: reached("half-renamed", parked=2), 90, 1)
        until(lambda: reached("pending", done=8, dead_letters=2, pending=6), 90, 1)
        until(lambda: reached("parked", parked=3, pending=4), 90, 1)
        until(lambda: reached("prepared", done=4), 90, 1)
        crash = order(engine, "crash", "before renamed *")
        until(lambda: reached("prepared", done=4))  # The engine reads its orders meanwhile.
        rabbit.publish("tests", "prepared", timed(4, 8), ids=range(4, 8))
        until(lambda: not crash.exists(), 90, 0.01)
    for blocker in blockers:
        blocker.unlink()


def anonymous(member):
    if member.name in ("state/token", "state/address"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make_archive(checkout, name, rabbit, postgres=None):
    with empty_home():
        parts = ["rules", "state", "out"]
        store = postgres and postgres.new_database()
        write_state(checkout, rabbit, store)
        if postgres:
            dump = [postgres.bin / "pg_dump", "--no-owner", "--inserts", store]
            (HOME / "store.sql").write_bytes(
                # An older psql does not know these two commands.
                re.sub(rb"(?m)^\\(un)?restrict .*", b"", subprocess.check_output(dump))
            )
            parts.append("store.sql")
        with tarfile.open(STATES / f"{name}.tar.gz", "x:gz") as archive:
            for part in parts:
                archive.add(HOME / part, part, filter=anonymous)


def main(checkout, name):
    with tempfile.TemporaryDirectory() as directory:
        rabbit, postgres = start_rabbit(directory), Postgres()
        try:
            make_archive(checkout, f"{name}-sqlite", rabbit)
            make_archive(checkout, f"{name}-postgres", rabbit, postgres)
        finally:
            rabbit.remove()
            postgres.remove()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
