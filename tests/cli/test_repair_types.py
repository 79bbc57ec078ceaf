"""From a spoiled column to a mended one, as a user gets there."""

import json
import signal
import subprocess
import sys

from tests.support.datasets import types_of
from tests.support.rules import count_window, parquet, query, rule

KILLED_AFTER_ONE_FILE = """
import os, signal
from ruleweir.cli import main
from ruleweir_actions.storage.local import LocalFiles

replace = LocalFiles.replace

def replace_and_die(*arguments):
    replace(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)

LocalFiles.replace = replace_and_die
main()
"""


def test_a_notice_leads_to_a_repair_that_survives_a_kill(engine, rabbit, name, out):
    def notices():
        (status,) = json.loads(engine.cli("status", "--json").stdout)
        return [(one["kind"], one["subject"], one["count"]) for one in status["notices"]]

    engine.put(rule(name, parquet(out), schedule=count_window(2)))
    engine.start()
    rabbit.publish("tests", name, [b'{"temp": "N/A"}'] * 2)
    engine.until_books(name, done=2)
    rabbit.publish("tests", name, [b'{"temp": 1.5}'] * 4)
    engine.until(lambda: notices() == [("rescued-values", "temp", 4)])

    engine.put(rule(name, parquet(out, schema={"temp": "double"}), schedule=count_window(2)))
    engine.until(lambda: "type-waits" in [kind for kind, *_ in notices()])
    engine.stop()
    command = [sys.executable, "-c", KILLED_AFTER_ONE_FILE, "repair", name, "--state", engine.state]
    assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    assert types_of(out, "temp") == ["double", "string", "string"]
    assert query(out, "count(*)") == [(6,)]

    assert engine.cli("repair", name).stdout == "Rewrote 2 files.\n"
    assert query(out, "sum(temp), count(_rescued)") == [(6, 2)]
    assert notices() == []
