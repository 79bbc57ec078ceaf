"""Which NameNodes an `hdfs://` URL means, and a client that starts at the one that answers.

hdfs-native tries NameNodes in order and waits for each without a limit, so a frozen one would
hide all that follow it. They are therefore asked at the same time, before the client is made.
"""

import os
import re
import socket
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit

from hdfs_native import Client

from ruleweir_actions.storage.hadoop_config import HadoopSetupError, read_config, umask_of

_DEFAULT_PORT = 8020
_AUTHENTICATION = "hadoop.security.authentication"
_FAILOVERS = "dfs.client.failover.max.attempts"
_SECONDS_BETWEEN_ROUNDS = 1.0
# The start of Hadoop's RPC version 9 with SASL, then the request that lists the ways to log in.
_NEGOTIATE = b"hrpc\x09\x00\xdf" + bytes.fromhex("0000000e 0a 0802 1000 1841 2200 2801 02 1001")

T = TypeVar("T")


class NameService(NamedTuple):
    name: str
    """Empty for a NameNode that is addressed directly."""
    addresses: list[str]


class Connection(NamedTuple):
    client: Client
    umask: int
    uses_kerberos: bool
    url: str
    settings: dict[str, str]
    """With `url`, what another client of the same library needs to connect in the same way."""


def connect(
    authority: str, config_dir: str = "", principal: str = "", keytab: str = ""
) -> Connection:
    config = read_config(config_dir)
    umask = umask_of(config)

    def client(url: str, route: Mapping[str, str], uses_kerberos: bool) -> Connection:
        settings = config | dict(route)
        if uses_kerberos and config.get(_AUTHENTICATION) != "kerberos":
            settings[_AUTHENTICATION] = "kerberos"
            # This turns SASL on for DataNodes on unprivileged ports. They choose the protection.
            settings.setdefault("dfs.data.transfer.protection", "privacy,integrity,authentication")
        # The library's own reader, which knows no includes, is given no files to read.
        login = {"kerberos_principal": principal or None, "kerberos_keytab": keytab or None}
        made = Client(url, settings, os.devnull, **login)
        return Connection(made, umask, uses_kerberos, url, settings)

    if not authority and (mounts := config.get("fs.defaultFS", "")).startswith("viewfs:"):
        uses_kerberos = bool(principal) or config.get(_AUTHENTICATION) == "kerberos"
        return client(mounts, {_FAILOVERS: "4"}, uses_kerberos)

    name, addresses = name_service(authority, config)

    def ask(address: str) -> bool:
        uses_kerberos = _offers_kerberos(address)
        if principal and not uses_kerberos:
            raise HadoopSetupError(
                "the cluster does not use Kerberos. Check the URL, or remove "
                '"kerberosPrincipal" and "kerberosKeytab".'
            )
        client(*_route(name, [address], 0), uses_kerberos).client.get_file_info("/")
        return uses_kerberos

    active, uses_kerberos = _first_to_answer(addresses, ask)
    ordered = sorted(addresses, key=lambda one: one != active)
    # The engine does the retrying. Left alone, the client blocks for minutes.
    route = _route(name, ordered, failovers=len(ordered) + 1)
    return client(*route, uses_kerberos)


def name_service(authority: str, config: Mapping[str, str]) -> NameService:
    """The NameNodes of a URL's authority: a list of hosts, a name service, or the default."""
    if not authority:
        if not (default := re.match(r"hdfs://([^/]+)", config.get("fs.defaultFS", ""), re.I)):
            raise HadoopSetupError(
                "the URL names no NameNode, and Hadoop's XML files give no hdfs:// address in "
                'fs.defaultFS. Write hdfs://host:port/path, or set "hadoopConfDir".'
            )
        authority = default[1]
    if ids := config.get(f"dfs.ha.namenodes.{authority}"):
        keys = [
            f"dfs.namenode.rpc-address.{authority}.{one}" for one in re.findall(r"[^,\s]+", ids)
        ]
        if not (addresses := [_with_port(config[key]) for key in keys if key in config]):
            raise HadoopSetupError(
                f"hdfs-site.xml gives no address for the name service {authority}. "
                f"Add dfs.namenode.rpc-address.{authority}.ID for each of {ids}."
            )
        if config.get(f"dfs.client.failover.resolve-needed.{authority}", "").lower() == "true":
            by_name = config.get(f"dfs.client.failover.resolver.useFQDN.{authority}") != "false"
            addresses = [one for address in addresses for one in _hosts_of(address, by_name)]
        return NameService(authority, addresses)
    listed = config.get(f"dfs.namenode.rpc-address.{authority}", authority).split(",")
    return NameService("listed" if listed[1:] else "", list(map(_with_port, listed)))


def _with_port(address: str) -> str:
    return address if re.search(r":\d+$", address) else f"{address.rstrip(':')}:{_DEFAULT_PORT}"


def _hosts_of(address: str, by_name: bool) -> list[str]:
    """Each NameNode behind a DNS name that stands for several."""
    host, _, port = address.rpartition(":")
    return [
        f"{socket.getfqdn(ip) if by_name else ip}:{port}" for ip in socket.gethostbyname_ex(host)[2]
    ]


def _route(name: str, addresses: list[str], failovers: int) -> tuple[str, dict[str, str]]:
    """The URL and settings of a client that tries exactly these NameNodes, in this order."""
    settings = {_FAILOVERS: str(failovers)}
    if name:
        settings |= {
            f"dfs.ha.namenodes.{name}": ",".join(map(str, range(len(addresses)))),
            f"dfs.client.failover.random.order.{name}": "false",
            f"dfs.client.failover.resolve-needed.{name}": "false",
            # A search for observer NameNodes would wait for a frozen one too.
            f"dfs.client.failover.proxy.provider.{name}": (
                "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
            ),
        }
        settings |= {f"dfs.namenode.rpc-address.{name}.{n}": one for n, one in enumerate(addresses)}
    return f"hdfs://{name or addresses[0]}", settings


def _offers_kerberos(address: str) -> bool:
    """The library cannot tell: to it, a NameNode that wants Kerberos only closes the connection."""
    parts = urlsplit(f"//{address}")
    with socket.create_connection((parts.hostname, parts.port or _DEFAULT_PORT)) as connection:
        connection.sendall(_NEGOTIATE)
        with connection.makefile("rb") as reply:
            if len(length := reply.read(4)) < 4:
                raise ConnectionResetError(f"{address} closed the connection")
            return b"KERBEROS" in reply.read(min(int.from_bytes(length), 4096))


def _first_to_answer(addresses: list[str], ask: Callable[[str], T]) -> tuple[str, T]:
    """The active NameNode and its answer.

    While one NameNode is silent the others are asked again, since one of them may take over.
    """
    pool = ThreadPoolExecutor(len(addresses))
    asked: dict[Future[T], str] = {pool.submit(ask, one): one for one in addresses}
    errors: dict[str, BaseException] = {}
    try:
        while asked:
            done, _ = wait(asked, _SECONDS_BETWEEN_ROUNDS, FIRST_COMPLETED)
            for answer in done:
                address = asked.pop(answer)
                if (error := answer.exception()) is None:
                    return address, answer.result()
                errors[address] = error
            if not done:
                asked |= {pool.submit(ask, one): one for one in errors.keys() - asked.values()}
    finally:
        pool.shutdown(wait=False)
    # A refusal says more than a standby does, and a standby more than a closed port.
    raise min(errors.values(), key=lambda one: (isinstance(one, OSError), "Standby" in str(one)))
