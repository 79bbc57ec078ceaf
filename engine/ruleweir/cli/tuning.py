"""Settings of the process that suit an engine: many threads, which take turns with the GIL."""

import asyncio
import ctypes
import gc
import os
import platform
import resource
import sys
from contextlib import suppress

# The numbers are those of malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_SECONDS = 20


def tune_process() -> None:
    """Set the process up for an engine. Call this before any thread starts."""
    # Each rule holds a socket and a spool file.
    with suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Runs and messages make few cycles, and a full collection walks every rule.
    gc.freeze()
    gc.set_threshold(50_000, 10, 200)
    sys.setswitchinterval(0.001)
    _tune_scheduling()
    if _GLIBC:
        _tune_malloc(_GLIBC)


async def return_free_memory() -> None:
    """Keep handing freed memory back to the system, which malloc would otherwise hold on to."""
    while _GLIBC:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(_GLIBC.malloc_trim, 0)


def _tune_scheduling() -> None:
    """Stop a woken thread from pushing its waker off the core, only to wait for its GIL."""
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _tune_malloc(glibc: ctypes.CDLL) -> None:
    mallopt = glibc.mallopt
    # An arena keeps the most that it ever held. With one for each worker, memory creeps upwards
    # until every worker has met the largest batch.
    mallopt(_ARENA_MAX, max(os.cpu_count() or 1, 2))
    # A batch's buffers are used again, instead of being unmapped and faulted in anew.
    mallopt(_MMAP_THRESHOLD, 32 * 2**20)
    mallopt(_TRIM_THRESHOLD, 64 * 2**20)
