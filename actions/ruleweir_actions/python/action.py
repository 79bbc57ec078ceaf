"""`PythonAction`."""

import os
import pickle
import re
import select
import subprocess
import sys
from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import Field

from ruleweir.action import (
    Action,
    ActionSettings,
    BadMessage,
    Batch,
    Cancelled,
    Context,
    NeedsAttention,
    Result,
    Resumable,
    RulePath,
    Unavailable,
    example,
    whole_input,
)
from ruleweir.language.rule_model import fault, shown
from ruleweir_actions.processes import ProcessGroup, describe_exit


class PythonSettings(ActionSettings):
    """Call a Python function with each message, or with a window's messages."""

    model_config = example({"function": "handlers:on_order"})

    function: str = Field(
        description="The function, as module:name. The module is beside the rule, or is installed."
    )
    directory: RulePath = Field(
        Path(),
        validate_default=True,
        description="Where to look for the module first. The default is beside the rule's file.",
    )

    def source(self) -> Path | None:
        """The module's own file, if it is in the directory. Nothing is imported to find it."""
        stem = self.directory.joinpath(*self.function.partition(":")[0].split("."))
        candidates = (stem.with_suffix(".py"), stem / "__init__.py")
        return next(filter(Path.is_file, candidates), None)

    def contradictions(self) -> list[Any]:
        if not re.fullmatch(r"\w+(\.\w+)*:\w+", self.function):
            text = f'{shown(self.function)} is not module:name, such as "handlers:on_order".'
            return [fault(("function",), text)]
        package = re.split("[.:]", self.function)[0]
        text = f"there is no module {shown(package)} in {self.directory} or installed. Add it."
        return [] if self.source() or find_spec(package) else [fault(("function",), text)]


class PythonAction(Action[PythonSettings]):
    Settings = PythonSettings

    @classmethod
    def runs_code(cls, settings: PythonSettings) -> bool:
        return True

    def __init__(self, settings: PythonSettings) -> None:
        super().__init__(settings)
        self._idle: deque[tuple[ProcessGroup, int]] = deque()
        self._resumable = Resumable()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop()[0].end()

    @classmethod
    def target(cls, settings: PythonSettings) -> Hashable:
        return settings.function, settings.directory

    def check(self, context: Context) -> str:
        function = self.settings.function
        ((kind, detail),) = self._call(context, [None])
        if kind != "done":
            reason = detail[0] if kind == "outage" else detail
            raise NeedsAttention(
                f'{function} cannot be imported: {reason}. Correct the module, or "function".'
            )
        return f"{function} can be imported"

    def run(self, context: Context, batch: Batch) -> Result:
        if not (batch.one_by_one and len(batch)):
            ((kind, detail),) = self._call(context, [whole_input(context, batch)])
            if kind != "done":
                raise _error(kind, detail)
            return Result(detail)
        with self._resumable.progress(context) as progress:
            for chunk in batch.chunks():
                start = bisect_right(chunk.numbers, progress.through)
                outcomes = self._call(context, chunk.bodies[start:])
                for number, (kind, detail) in zip(chunk.numbers[start:], outcomes, strict=False):
                    if kind == "bad":
                        progress.rejected[number] = detail
                    elif kind != "done":
                        raise _error(kind, detail)
                    progress.advance(context, number, detail if kind == "done" else "")
            return progress.result()

    def call(self, context: Context, table: Any) -> Any:
        """Serve a `function` transform."""
        ((kind, detail),) = self._call(context, [table])
        if kind != "done":
            raise BadMessage(detail) if kind == "bad" else _error(kind, detail)
        return detail

    def _call(self, context: Context, arguments: Sequence[Any]) -> list[tuple[str, Any]]:
        group, version = self._worker()
        process = group.process
        assert process.stdin and process.stdout  # noqa: PT018
        try:
            pickle.dump(arguments, process.stdin)
            process.stdin.flush()
            _log_until_it_replies(process, context)
            outcomes: list[tuple[str, Any]] = pickle.load(process.stdout)
        except BaseException as error:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0 if isinstance(error, Cancelled) else 1)
            group.end()
            if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise NeedsAttention(
                    f"the process of {self.settings.function} {describe_exit(process.returncode)}"
                ) from None
            raise
        self._idle.append((group, version))
        if self._closed:
            self.close()
        return outcomes

    def _worker(self) -> tuple[ProcessGroup, int]:
        """An idle process, or a new one if none is left that has loaded the current module."""
        source = self.settings.source()
        version = source.stat().st_mtime_ns if source else 0
        with suppress(IndexError):
            while True:
                group, its_version = self._idle.pop()
                if its_version == version and group.process.poll() is None:
                    return group, version
                group.end()
        command = [sys.executable, "-P", "-u", "-m", "ruleweir_actions.python.worker"]
        command += [self.settings.function, str(self.settings.directory)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return ProcessGroup(command, {}, **pipes), version


def _log_until_it_replies(process: subprocess.Popen[bytes], context: Context) -> None:
    """The function's process sends all that it prints to its standard error."""
    assert process.stdout and process.stderr  # noqa: PT018
    replies, printed, watch = process.stdout.fileno(), process.stderr.fileno(), select.poll()
    for pipe in (replies, printed):
        watch.register(pipe, select.POLLIN)
    with context.open_log() as write:
        while True:
            ready = dict(watch.poll(50))
            if replies in ready:
                ready |= watch.poll(0)  # It may have printed between the looks at the two pipes.
            if printed in ready:
                if data := os.read(printed, 2**20):
                    write(data)
                else:
                    watch.unregister(printed)
            if replies in ready:
                return
            if context.cancelled.is_set():
                raise Cancelled("the attempt was cancelled")


def _error(kind: str, detail: Any) -> Exception:
    return (
        Unavailable(detail[0], retry_after=detail[1])
        if kind == "outage"
        else NeedsAttention(detail)
    )
