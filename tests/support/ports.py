"""Ports that stay free until their server binds them, and while it is down.

The kernel gives a port of its ephemeral range to any socket that asks, in any process, so these
lie outside it. Each process reserves blocks of them, and gives no port out twice.
"""

import random
import socket
from contextlib import suppress
from pathlib import Path

_LOWEST, _BLOCK = 10_000, 100


def ephemeral_ports():
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    return range(first, last + 1)


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def _reserve(start):
    """The UDP port of that number is the lock, which the end of the process releases."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as lock:
        lock.bind(("127.0.0.1", start))
        lock.detach()
        return True
    return False


def _is_free(port):
    with suppress(OSError), socket.socket() as trial:
        trial.bind(("127.0.0.1", port))
        return True
    return False


def _own_ports():
    kernels, starts = ephemeral_ports(), range(_LOWEST, 2**16 - _BLOCK, _BLOCK)
    outside = [one for one in starts if one + _BLOCK <= kernels.start or one >= kernels.stop]
    random.SystemRandom().shuffle(outside)
    # Where the kernel's range leaves no room, processes at least keep out of each other's way.
    for start in filter(_reserve, outside or starts):
        # The first is left out: a client that falls back to UDP would wait for the lock to answer.
        yield from filter(_is_free, range(start + 1, start + _BLOCK))


_PORTS = _own_ports()


def free_port():
    return next(_PORTS)
