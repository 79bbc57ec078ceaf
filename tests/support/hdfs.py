"""A real HDFS, read back with Debian's `hdfs` client, which is not our writer."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.support.ports import free_port
from tests.support.waiting import is_gone, suspended, until

SCRIPT = Path(__file__).parents[2] / "scripts" / "local-hdfs"
HADOOP_HELP = "a directory with the jars of another Hadoop, which then runs as an HA pair"
_JARS = "TESTS_HADOOP"


def choose_hadoop(jars):
    """Every cluster of this process and its children then runs on the jars in that directory."""
    if jars:
        os.environ[_JARS] = str(Path(jars).resolve(strict=True))


class Entry(NamedTuple):
    name: str
    owner: str
    mode: str


def site_xml(settings):
    properties = (
        f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items()
    )
    return f"<configuration>{''.join(properties)}</configuration>"


class Ports(NamedTuple):
    rpc: int
    http: int


class Hdfs:
    """One NameNode, or an HA pair, and a DataNode. With a `realm`, they require Kerberos."""

    def __init__(self, directory, *, pair=False, settings=None, realm=None):
        self.directory = Path(directory)
        self._kerberos = realm.superuser if realm else {}
        settings = (realm.hadoop_settings if realm else {}) | (settings or {})
        jars = os.environ.get(_JARS)
        self.is_pair = bool(pair or jars)
        names = ["namenode", "namenode2"] if self.is_pair else ["namenode"]
        self.namenodes = {name: Ports(free_port(), free_port()) for name in names}
        first, *others = self.namenodes.values()
        options = ["--rpc-port", first.rpc, "--http-port", first.http]
        options += ["--second-namenode", *others[0]] if others else []
        options += ["--jars", jars] if jars else []
        options += [part for pair in settings.items() for part in ("--set", "=".join(pair))]
        self.control("start", *map(str, options))
        self.cli("mkdir", "/data")
        self.cli("chown", "ingest", "/data")

    @property
    def active(self):
        return (self.directory / "active").read_text().strip()

    @property
    def port(self):
        return self.namenodes[self.active].rpc

    @property
    def http_port(self):
        return self.namenodes[self.active].http

    def url(self, path, scheme="hdfs"):
        ports = [one.rpc if scheme == "hdfs" else one.http for one in self.namenodes.values()]
        return f"{scheme}://{','.join(f'localhost:{port}' for port in ports)}{path}"

    def failover(self, *, crash=False):
        """Make the standby active. With `crash`, the active one dies first, and comes back last."""
        if crash:
            os.kill(pid := self._pid("namenode"), signal.SIGKILL)
            until(lambda: is_gone(pid))
        self.control("failover")
        if crash:
            self.control("start-namenode")

    def control(self, command, *options):
        done = subprocess.run(
            [SCRIPT, command, self.directory, *options],
            env=os.environ | self._kerberos,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    def cli(self, *arguments, check=True):
        environment = {"HADOOP_NAMENODE": f"127.0.0.1:{self.port}", "HADOOP_USER_NAME": "hdfs"}
        if self._kerberos:
            environment |= self._kerberos | {"HADOOP_CONF_DIR": str(self.directory / "conf")}
        done = subprocess.run(
            ["/usr/bin/hdfs", *arguments], env=environment, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def listing(self, path):
        """Everything in a directory, hidden files too."""
        lines = [line.split() for line in self.cli("ls", "-la", path, check=False).splitlines()]
        return [Entry(line[-1], line[1], line[0]) for line in lines if line[-1] not in (".", "..")]

    def fetch(self, path):
        """A local copy of a directory."""
        copy = Path(tempfile.mkdtemp(dir=self.directory)) / "copy"
        if self._kerberos:  # Debian's client cannot read from Hadoop 3's encrypting DataNodes.
            self.control("get", path, copy)
        else:
            self.cli("get", quote(path), str(copy))
        return copy

    def frozen(self, role):
        """The role is "datanode", "namenode" for the active NameNode, or "standby"."""
        return suspended(self._pid(role))

    def _pid(self, role):
        standby = "namenode2" if self.active == "namenode" else "namenode"
        name = {"namenode": self.active, "standby": standby}.get(role, role)
        return int((self.directory / f"{name}.pid").read_text())
