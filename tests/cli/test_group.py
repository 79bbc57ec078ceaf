"""What all commands share: help, messages for mistakes, and exit codes."""

import os
import signal
import subprocess

import pytest

from tests.support.engine import RULEWEIR, cli
from tests.support.rules import CASES


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent"], "is not a directory"),
        (["run", ".", "--broker", "localhost:5672"], "is not an AMQP URL"),
        (["run", ".", "--broker", "amqp://u:pa/ss@localhost"], "percent-encode"),
        (["run", ".", "--listen", "everywhere"], "HOST:PORT"),
        (["run", ".", "--spool-limit", "lots"], "is not a size"),
        (["run", ".", "--state", "/dev/null/x"], "cannot hold the state"),
        (["status"], "holds no Ruleweir state"),
        (["try", CASES / "rules" / "immediate.json", "absent.jsonl"], "No such file"),
        (["try", *[CASES / "rules" / "immediate.json"] * 2], "one message on each line"),
        (["try", "absent.json", "absent.jsonl"], "cannot be read"),
        (["demo", "--messages", "9", "--out", "/dev/null/x"], "Give a directory"),
    ],
)
def test_an_ordinary_mistake_gets_a_message(tmp_path, arguments, words):
    environment = os.environ | {"RULEWEIR_LISTEN": "127.0.0.1:0"}
    done = cli(*arguments, cwd=tmp_path, timeout=60, env=environment)
    assert done.returncode == 1
    assert words in done.stderr


def test_an_argument_that_is_not_utf_8_gets_a_message(tmp_path):
    cli("init", cwd=tmp_path)
    cli("apply", "rules", cwd=tmp_path)
    done = cli("show", "caf\udce9", cwd=tmp_path)
    assert (done.returncode, "is not UTF-8 text" in done.stderr) == (1, True)


def test_help_lists_every_command_and_a_slip_gets_the_nearest():
    listed = cli("--help").stdout.partition("Commands:\n")[2]
    names = [line.split()[0] for line in listed.splitlines()]
    assert (names[0], names[-1], len(names)) == ("run", "report", 38)
    slip = cli("statsu")
    assert (slip.returncode, "Did you mean 'status'?" in slip.stderr) == (2, True)


def test_ctrl_c_has_its_own_exit_code(tmp_path):
    os.mkfifo(pipe := tmp_path / "rule.json")
    # A shell's background job ignores the signal, and so would its children.
    command = ["env", "--default-signal=INT", RULEWEIR, "validate", pipe]
    with subprocess.Popen(command) as process, pipe.open("w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
