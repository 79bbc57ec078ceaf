"""`ruleweir run`, suffering what the files in the directory FAULTS order.

`crash` holds "<before|after> <step> <rule or *>", and is removed as the process kills itself.
`clock` holds the seconds to add to this machine's time. While `full` exists, the state's disk has
no room for the spool. `sabotage` names a guarantee to break, to show that an audit notices.
"""

import errno
import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from ruleweir.adapters.rabbitmq.session import RabbitSession
from ruleweir.adapters.spool.spool import DiskSpool
from ruleweir.adapters.store import changes
from ruleweir.adapters.store.database import Database
from ruleweir.adapters.store.store import SqlStore
from ruleweir.cli import main
from ruleweir.core.agenda import Agenda
from ruleweir.model import envelope
from ruleweir_actions.storage.action import FileWritingAction
from ruleweir_actions.tables.action import TableAction

FAULTS = Path(os.environ["FAULTS"])
read = {}


def ordered(fault):
    if time.monotonic() > read.get(fault, (0,))[0]:
        read[fault] = (time.monotonic() + 0.05, "")
        with suppress(FileNotFoundError):
            read[fault] = (time.monotonic() + 0.05, (FAULTS / fault).read_text())
    return read[fault][1]


def is_ordered(moment, step, rule="*"):
    return ordered("crash") in (f"{moment} {step} {rule}", f"{moment} {step} *")


def die():
    with suppress(FileNotFoundError):  # Another of the node's processes was first.
        (FAULTS / "crash").unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def wrap(owner, name):
    def replace(wrapper):
        inner = getattr(owner, name)
        setattr(owner, name, lambda *given, **named: wrapper(inner, *given, **named))

    return replace


def watch(owner, name, step, only_if=lambda *_, **__: True):
    @wrap(owner, name)
    def _(inner, *given, **named):
        if not only_if(*given, **named):
            return inner(*given, **named)
        if is_ordered("before", step):
            die()
        answer = inner(*given, **named)
        if is_ordered("after", step):
            die()
        return answer


watch(DiskSpool, "append", "spooled")
watch(SqlStore, "settle", "settled")
watch(FileWritingAction, "prepare_group", "drafted")
watch(FileWritingAction, "commit", "renamed")
watch(FileWritingAction, "commit_group", "renamed")
watch(FileWritingAction, "prepare_group", "group-drafted", lambda _, calls: len(calls) > 1)
watch(FileWritingAction, "commit_group", "group-renamed")
watch(TableAction, "prepare", "drafted")
watch(TableAction, "commit", "renamed")
doomed = []


def steps(change):
    """Those that are a transaction of the store."""
    for run in change.new_runs:
        yield "fixed", run.rule
    for run in change.runs:
        yield "prepared" if run.prepared else run.status.lower(), run.rule
    if len(change.runs) > 1 and change.runs[0].status == "COMPLETED":
        yield "group-completed", change.runs[0].rule
    for (key, _), event in change.gathered.items():
        yield "gathered" if event else "", key
    if "published" in change.cursors:
        yield "published", ordered("crash").rpartition(" ")[2]


@wrap(changes, "write")
def _(inner, connection, group, *writer):
    inner(connection, group, *writer)
    for step in (step for change in group if ordered("crash") for step in steps(change)):
        if is_ordered("before", *step):
            die()
        doomed.extend([True] * is_ordered("after", *step))


@wrap(Database, "writing")
@contextmanager
def _(inner, database):
    with inner(database) as connection:
        yield connection
        is_doomed = bool(doomed)
        doomed.clear()
    if is_doomed:
        die()


@wrap(time, "time_ns")
def _(inner):
    return inner() + int(ordered("clock") or 0) * 10**9


@wrap(time, "time")
def _(inner):
    return inner() + int(ordered("clock") or 0)


@wrap(os, "pwrite")
def _(inner, descriptor, data, offset):
    if ordered("full") and "/spool/" in os.readlink(f"/proc/self/fd/{descriptor}"):
        inner(descriptor, data[: len(data) // 2], offset)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    return inner(descriptor, data, offset)


if ordered("sabotage") == "duplicates":
    envelope.redelivered = lambda envelopes: []
if ordered("sabotage") == "loss":

    @wrap(RabbitSession, "receive")
    async def _(inner, session):
        if group := await inner(session):
            await acknowledge(session, group)
            time.sleep(0.02)  # noqa: ASYNC251
        return group

    async def no_ack(session, group):
        pass

    acknowledge, RabbitSession.ack = RabbitSession.ack, no_ack
if ordered("sabotage") == "ticks":
    Agenda._skip = lambda *_, **__: None

main()
