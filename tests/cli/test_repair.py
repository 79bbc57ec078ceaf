"""`repair` and `compact` as a user runs them."""

import json
import os
import signal
import subprocess
import sys

from tests.support.datasets import types_of
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule

STOPPED_IN_THE_SWAP = """
import os, signal, sys
from ruleweir.cli import main
from ruleweir_actions.storage.local import LocalFiles

number, delete = int(sys.argv.pop()), LocalFiles.delete

def signal_and_delete(files, name):
    os.kill(os.getpid(), number)
    delete(files, name)

LocalFiles.delete = signal_and_delete
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without it.
main()
"""


def test_repair_names_a_damaged_file_and_a_stopped_compaction_doubles_nothing(
    engine, rabbit, name, out
):
    engine.put(rule(name, parquet(out), schedule=count_window(2)))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 8))
    engine.until_books(name, done=8)
    damaged = sorted(out.iterdir())[1]
    good = damaged.read_bytes()
    os.truncate(damaged, 50)
    rabbit.publish("tests", name, [b'{"n": 8.5}', b'{"n": 9}'])

    def notices():
        (status,) = json.loads(engine.cli("status", "--json").stdout)
        return [one["text"] for one in status["notices"]]

    engine.until(lambda: any(damaged.name in text for text in notices()))
    engine.stop()
    assert f"left alone: {damaged.name}" in engine.cli("repair", name).stdout
    damaged.write_bytes(good)
    assert engine.cli("repair", name).stdout == "Rewrote 1 file.\n"
    assert (types_of(out, "n"), notices()) == (["double"] * 5, [])

    for number, size in ((signal.SIGINT, "2kB"), (signal.SIGTERM, "1MB")):
        before = set(out.iterdir())
        arguments = ["compact", name, "--target-size", size, "--state", engine.state, f"{number:d}"]
        ended = subprocess.run([sys.executable, "-c", STOPPED_IN_THE_SWAP, *arguments], check=False)
        assert ended.returncode == 130
        assert len(before - set(out.iterdir())) > 1
        assert numbers_in(out) == [*range(8), 8.5, 9]
