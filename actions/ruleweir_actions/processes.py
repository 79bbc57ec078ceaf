"""Child processes that never outlive their attempt, or the engine."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# It leads the group, and waits on a pipe that closes when the engine ends in any way.
_GUARD = ["/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0"]
_GRACE_SECONDS = 2


class ProcessGroup:
    """A child process and all that it starts. Call `end` once it is no longer needed."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], **options: Any
    ) -> None:
        """The engine's own settings, which may hold the broker's password, are not passed on."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith("RULEWEIR_")
        }
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, env={}, process_group=0)
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                command, env=inherited | dict(environment), process_group=self._guard.pid, **options
            )
        except BaseException:
            with self._guard:
                raise

    def end(self) -> None:
        """SIGTERM, and after a moment SIGKILL, for the process and all that it started."""
        if self._guard.returncode is not None:
            return
        if self.process.poll() is None:
            os.killpg(self._guard.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_GRACE_SECONDS)
        os.killpg(self._guard.pid, signal.SIGKILL)
        self.process.kill()  # It may have left the group.
        with self._guard, suppress(BrokenPipeError), self.process:
            pass  # Closes the pipes and reaps both.


def describe_exit(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
