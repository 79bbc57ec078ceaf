"""Whatever is logged, and by whom, each entry is one line of the chosen format."""

import json
import subprocess
import sys

import pytest

ODD = "a\n\r\x0b\x1c\x85\u2028\u2029é"
SCRIPT = f"""
import sys, threading
from ruleweir import log

class Faulty:
    def __del__(self):
        raise ValueError("in a finaliser")

log.configure("info", as_json=sys.argv[1] == "json")
log.warning("odd", value={ODD!a})
if sys.argv[1] == "json":
    Faulty()
    thread = threading.Thread(target=int, args=["x"])
    thread.start()
    thread.join()
log.flush()
"""


def logged(shape):
    done = subprocess.run([sys.executable, "-c", SCRIPT, shape], capture_output=True, check=True)
    return done.stderr.decode().splitlines()


@pytest.mark.parametrize("shape", ["json", "text"])
def test_a_value_cannot_end_a_line(shape):
    first = logged(shape)[0]
    value = json.loads(first)["value"] if shape == "json" else json.loads(first.split("=")[1])
    assert value == ODD


def test_errors_that_python_would_print_itself_are_entries():
    entries = list(map(json.loads, logged("json")))
    assert [entry["event"] for entry in entries] == ["odd", "error.ignored", "thread.crashed"]
    assert "in a finaliser" in entries[1]["traceback"]
