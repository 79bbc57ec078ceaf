"""The relay and the ports that other tests rest on. A race in these fails an unrelated test."""

import os
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import trustme

from tests.support import ROOT
from tests.support.ports import ephemeral_ports, free_port, listens
from tests.support.proxy import Proxy


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(params=["plain", "TLS"])
def relayed(request, server):
    """A proxy, and a way to get the two far ends of a connection through it."""
    serving = trusting = None
    if request.param == "TLS":
        authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("localhost").configure_cert(serving)
        authority.configure_trust(trusting := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    with closing(Proxy(server.getsockname()[1], serving)) as proxy, ExitStack() as stack:

        def connect():
            near = socket.create_connection(("127.0.0.1", proxy.port))
            near = trusting.wrap_socket(near, server_hostname="localhost") if trusting else near
            return stack.enter_context(near), stack.enter_context(server.accept()[0])

        yield proxy, connect


def read_all(end):
    return b"".join(iter(lambda: end.recv(65536), b""))


def test_all_that_was_sent_before_a_close_arrives(relayed):
    (near, far), data = relayed[1](), os.urandom(20_000_000)
    near.sendall(b"?")
    assert far.recv(1) == b"?"
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: (far.sendall(data), far.close()))
        assert read_all(near) == data


def test_a_cut_ends_both_sides_and_a_muted_connection_carries_nothing(relayed):
    proxy, connect = relayed
    near, far = connect()
    proxy.lose_acks()
    near.sendall(b"lost")
    far.sendall(b"heard")
    assert near.recv(9) == b"heard"
    proxy.silence()
    far.sendall(b"lost")
    new, other = connect()
    new.sendall(b"heard")
    assert other.recv(9) == b"heard"
    proxy.cut()
    assert [read_all(end) for end in (near, far, new, other)] == [b""] * 4


def test_a_closed_proxy_leaves_no_thread_and_no_descriptor(server):
    def held():
        return set(threading.enumerate()), set(os.listdir("/proc/self/fd"))

    free_port()  # The first one reserves a block.
    threads, descriptors = held()
    for tls in (None, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)) * 10:
        proxy = Proxy(server.getsockname()[1], tls)
        with socket.create_connection(("127.0.0.1", proxy.port)):
            proxy.close()
        assert not listens(proxy.port)
    assert held()[0] <= threads
    assert len(held()[1]) <= len(descriptors) + 1  # The ports may have needed another block.


def test_a_port_is_given_to_no_other_caller_process_or_outgoing_connection():
    own = [free_port() for _ in range(150)]
    code = "from tests.support.ports import *; print(*(free_port() for _ in range(1000)))"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    ports = own + list(map(int, said.split()))
    assert len(set(ports)) == 1150
    kernels = ephemeral_ports()
    assert kernels.start < 20_000 or not any(port in kernels for port in ports)
