"""Types a page's commands into one shell, as its reader would, and checks what the page shows.

A `sh` block is a step. A `text` block straight after it is its output, in which `…` is any text.
"""

import os
import re
import signal
import subprocess
from contextlib import suppress
from typing import NamedTuple

import httpx

from tests.support.ports import free_port
from tests.support.waiting import until

_STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
_ONLY_LOOKS = re.compile(r"((sql\b|ls\b|ruleweir (status|list|history)\b).*\n)+")
_END = "end of step, with status "


class Step(NamedTuple):
    commands: str
    shown: str


def steps_of(page):
    return [Step(*found) for found in _STEP.findall(page.read_text())]


def shows(shown, printed):
    """Spaces may vary, as columns do. A `…` stays within its line, unless it is a whole line."""

    def line(text):
        if text == "…":
            return r"(?:.*\n)*?"
        return ".*".join(map(re.escape, " ".join(text.split()).split("…"))) + "\n"

    squeezed = "".join(" ".join(one.split()) + "\n" for one in printed.rstrip().splitlines())
    return re.fullmatch("".join(map(line, shown.splitlines())), squeezed)


class Terminal:
    def __init__(self, directory, **variables):
        self.address, self.has_engine = f"127.0.0.1:{free_port()}", False
        self.shell = subprocess.Popen(
            ["bash"],
            cwd=directory,
            env=os.environ | variables | {"RULEWEIR_LISTEN": self.address},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )
        self.type("trap 'failed=$?' ERR\n")

    def type(self, commands):
        """Returns whether all of them succeeded, and what they printed."""
        self.shell.stdin.write(f"failed=0\n{commands}echo {_END}$failed\n")
        self.shell.stdin.flush()
        printed = ""
        while _END not in printed:
            printed += (line := self.shell.stdout.readline())
            assert line, printed
        printed, _, status = printed.partition(_END)
        return int(status) == 0, printed

    def follow(self, step):
        """A reader is slower than the engine, so a step that only looks may be typed again."""
        printed = ""

        def works():
            nonlocal printed
            succeeded, printed = self.type(step.commands)
            return succeeded and (not step.shown or shows(step.shown, printed))

        def say():
            return f"{step.commands}\nprinted:\n{printed}\nThe page shows:\n{step.shown}"

        if self.has_engine:
            until(self._is_ready, 60)
        if _ONLY_LOOKS.fullmatch(step.commands):
            until(works, 30, 0.5, say)
        else:
            assert works(), say()
        self.has_engine |= "ruleweir run " in step.commands
        self.has_engine &= "kill $!" not in step.commands

    def _is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{self.address}/readyz", trust_env=False).is_success

    def close(self):
        os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()
