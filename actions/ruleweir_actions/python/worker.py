"""The process that holds a user's function. Arguments: `module:name` and the rule's directory."""

import asyncio
import importlib
import inspect
import os
import pickle
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ruleweir import BadMessage, Unavailable


def _source_line(error: Exception) -> str:
    """The last line of the user's own code, since one deep in a library tells them nothing."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
    foreign = (__file__, "<", *libraries)
    frame = ([one for one in frames if not one.filename.startswith(foreign)] or frames)[-1]
    return f"{os.path.basename(frame.filename)}, line {frame.lineno}"


def _is_table(value: object) -> bool:
    """Arrow is slow to load, and only a transform's argument loads it."""
    return "pyarrow" in sys.modules and isinstance(value, sys.modules["pyarrow"].Table)


def _outcome(call: Callable[[Any], Any], data: Any) -> tuple[str, Any]:
    try:
        answer = call(data)
        if _is_table(data):
            if _is_table(answer):
                return "done", answer
            return "fault", f"it returned a {type(answer).__name__}. Return a pyarrow.Table."
        if answer is None or isinstance(answer, str):
            return "done", str(answer or "")[:4000]
        return "fault", f"it returned a {type(answer).__name__}. Return a string."
    except BadMessage as error:
        return "bad", str(error)
    except Unavailable as error:
        return "outage", (str(error), error.retry_after)
    except Exception as error:
        traceback.print_exc()
        kind = "outage" if isinstance(error, ConnectionError | TimeoutError) else "fault"
        text = f"{type(error).__name__}: {error} ({_source_line(error)})"
        return kind, (text, None) if kind == "outage" else text


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What the function prints or reads must not meet our own exchange.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path.insert(0, sys.argv[2])
    sys.dont_write_bytecode = True
    module, _, name = sys.argv[1].partition(":")
    runner, function = asyncio.Runner(), None

    def call(data: Any) -> Any:
        nonlocal function
        function = function or getattr(importlib.import_module(module), name)
        if not callable(function):
            raise TypeError(f"{name} is not a function")
        if data is None:  # A check, which only imports.
            return None
        answer = function(data)
        return runner.run(answer) if inspect.iscoroutine(answer) else answer

    while True:
        outcomes = []
        for data in pickle.load(requests):
            outcomes.append(_outcome(call, data))
            if outcomes[-1][0] in ("outage", "fault"):
                break
        pickle.dump(outcomes, replies)
        replies.flush()


if __name__ == "__main__":
    with suppress(EOFError):
        main()
