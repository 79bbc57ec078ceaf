"""`CommandAction`: a program's outcome, and how it is ended."""

import sys
import threading

import pytest

from ruleweir.action import Cancelled, NeedsAttention
from ruleweir.testing import run_action
from tests.support.waiting import is_gone, until


def test_a_commands_exit_code_and_last_output_are_the_outcome(monkeypatch):
    monkeypatch.setenv("RULEWEIR_BROKER", "amqp://u:secret@localhost/")
    script = (
        "import os, sys; print('x' * 200_000, os.environ.get('RULEWEIR_BROKER'), sys.argv[1:]); "
        "sys.exit(int(sys.argv[1]))"
    )
    parameters = {"command": [sys.executable, "-c", script, "{payload}"]}
    assert run_action("CommandAction", parameters, payload=[0, "a b"]).text.endswith(
        "xx None ['0', 'a b']"
    )
    with pytest.raises(NeedsAttention, match=r"exited with 3: x{1900,2000} None"):
        run_action("CommandAction", parameters, payload=3)
    with pytest.raises(NeedsAttention, match="No such file"):
        run_action("CommandAction", {"command": ["no-such-program"]})


def test_a_cancel_ends_a_commands_whole_process_group(tmp_path):
    cancelled, pids = threading.Event(), tmp_path / "pids"
    pids.touch()
    threading.Thread(target=lambda: until(pids.read_text) and cancelled.set()).start()
    parameters = {
        "command": ["sh", "-c", "trap '' TERM; sleep 100 & echo $$ $! > pids; wait"],
        "directory": str(tmp_path),
    }
    with pytest.raises(Cancelled):
        run_action("CommandAction", parameters, cancelled=cancelled)
    until(lambda: all(map(is_gone, pids.read_text().split())))
