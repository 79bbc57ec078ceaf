"""A parent that keeps a node's processes going. It does no other work."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from ruleweir import log
from ruleweir.core.retries import backoff
from ruleweir.errors import RuleweirError, describe
from ruleweir.model import Share

_STOPS = {signal.SIGTERM, signal.SIGINT}
_SIGNALS = _STOPS | {signal.SIGCHLD, signal.SIGALRM}
_STEADY_SECONDS = 10


def keep_running(count: int, work: Callable[[Share], object]) -> None:
    """Fork the processes, and fork anew any that ends, until SIGTERM or Ctrl-C."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    lifeline = os.pipe()
    due = dict.fromkeys(range(count), 0.0)
    failures = dict.fromkeys(due, 0)
    children: dict[int, tuple[int, float]] = {}
    while True:
        for number in [number for number, at in due.items() if at <= time.monotonic()]:
            del due[number]
            if not (pid := os.fork()):
                _child(work, Share(number, count), *lifeline)
            children[pid] = (number, time.monotonic())
        signal.setitimer(signal.ITIMER_REAL, 0.1 if due else 60)  # macOS has no sigtimedwait.
        if signal.sigwait(_SIGNALS) in _STOPS:
            break
        while (ended := _reap()) is not None:
            # As process 1 of a container, this one also inherits the orphans.
            if child := children.pop(ended[0], None):
                number, lived = child[0], time.monotonic() - child[1]
                failures[number] = 1 if lived > _STEADY_SECONDS else failures[number] + 1
                due[number] = time.monotonic() + backoff(failures[number], 5)
                log.warning("process.restarting", process=number, code=ended[1])
    for pid in children:
        os.kill(pid, signal.SIGTERM)
    for pid in children:
        os.waitpid(pid, 0)


def try_in_subprocess(work: Callable[[], object]) -> None:
    """Do work in a child process, so that what it imports does not stay in our memory.

    A failure that is written for people is raised here. Any other is left for the caller to meet.
    """
    lifeline, (hearing, telling) = os.pipe(), os.pipe()

    def tell(_: Share) -> None:
        with suppress(Exception):
            try:
                work()
            except RuleweirError as error:
                os.write(telling, str(error).encode(errors="backslashreplace"))

    if not (pid := os.fork()):
        _child(tell, Share(), *lifeline)
    os.close(telling)
    with open(hearing, "rb") as pipe:
        failure = pipe.read().decode()
    os.waitpid(pid, 0)
    for end in lifeline:
        os.close(end)
    if failure:
        raise RuleweirError(failure)


def _reap() -> tuple[int, int] | None:
    with suppress(ChildProcessError):
        pid, status = os.waitpid(-1, os.WNOHANG)
        return (pid, os.waitstatus_to_exitcode(status)) if pid else None
    return None


def _child(work: Callable[[Share], object], share: Share, listening: int, held: int) -> NoReturn:
    def follow_parent() -> None:
        os.read(listening, 1)
        os._exit(1)

    try:
        os.close(held)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        threading.Thread(target=follow_parent, name="parent", daemon=True).start()
        work(share)
    except Exception as error:
        cause = None if isinstance(error, RuleweirError) else error
        log.error("process.failed", process=share.number, reason=describe(error), cause=cause)
    finally:
        log.flush()
        os._exit(1)
