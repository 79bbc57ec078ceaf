import os
import secrets
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ruleweir import log
from ruleweir.runtime import live_rule
from tests.support import sinks
from tests.support.cluster import Cluster
from tests.support.engine import EngineProcess
from tests.support.hdfs import HADOOP_HELP, Hdfs, choose_hadoop
from tests.support.probe import Probe
from tests.support.proxy import Proxy
from tests.support.rabbit import OPTION_HELP, choose_rabbit, start_rabbit
from tests.support.s3 import S3
from tests.support.simulation import Simulation

pytest_plugins = ["tests.support.targets"]

# Without these, the AWS SDK would look for credentials and a region beyond this machine.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
os.environ |= {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing-secret"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the fault tests at full size")
    parser.addoption("--s3", help="the URL of an S3 server on loopback, in place of moto")
    parser.addoption("--rabbitmq", metavar="DIR", help=OPTION_HELP)
    parser.addoption("--hadoop", metavar="DIR", help=HADOOP_HELP)


def pytest_configure(config):
    choose_rabbit(config.getoption("--rabbitmq"))
    choose_hadoop(config.getoption("--hadoop"))


@pytest.fixture(autouse=True)
def log_goes_to_the_logger(monkeypatch):
    """A command that a test calls in this process takes over the log, which must not last."""
    monkeypatch.setattr(log, "_write", log._to_logger)


@pytest.fixture(scope="session")
def rabbit(tmp_path_factory):
    node = start_rabbit(tmp_path_factory.mktemp("rabbit"))
    yield node
    node.remove()


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    cluster = Hdfs(tmp_path_factory.mktemp("hdfs"))
    yield cluster
    cluster.control("stop")


@pytest.fixture(scope="session")
def s3(request):
    with S3(request.config.getoption("--s3")) as store:
        yield store


@pytest.fixture(scope="session")
def postgres():
    server = sinks.Postgres()
    yield server
    server.remove()


@pytest.fixture
def mosquitto():
    server = sinks.Mosquitto()
    yield server
    server.remove()


@pytest.fixture
def web():
    server = sinks.Web()
    yield server
    server.stop()


@pytest.fixture
def smtp():
    server = sinks.Smtp()
    yield server
    server.stop()


@pytest.fixture
def engine(tmp_path, rabbit):
    process = EngineProcess(tmp_path, rabbit.url)
    process.environment["PYTHONPATH"] = str(Path(__file__).with_name("plugin"))
    yield process
    process.close()
    assert not process.events("engine.crashed"), process.log
    assert not [line for line in process.log.splitlines() if not line.startswith("{")]


@pytest.fixture
def client(engine):
    """An admin of the engine, which it starts."""
    with engine.start().client() as admin:
        yield admin


@pytest.fixture
def proxy(rabbit):
    relay = Proxy(rabbit.port)
    yield relay
    relay.close()


@pytest.fixture
def name():
    """A rule's name that no other test uses, since the servers are shared."""
    return f"rule-{secrets.token_hex(4)}"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def probe(tmp_path):
    return Probe(tmp_path / "probe")


@pytest.fixture
def cluster(tmp_path, rabbit, postgres):
    nodes = Cluster(tmp_path, rabbit.url, postgres.new_database())
    yield nodes
    nodes.close()
    for node in nodes:
        assert not node.events("engine.crashed"), node.log


@pytest.fixture(params=["steady", "restarting", "on PostgreSQL"])
async def sim(request, tmp_path, monkeypatch):
    monkeypatch.setattr(live_rule, "_RUN_GRACE_SECONDS", 0)
    store = "PostgreSQL" in request.param and request.getfixturevalue("postgres").new_database()
    simulation = Simulation(tmp_path, restarts=request.param == "restarting", store=store or "")
    await simulation.start()
    yield simulation
    await simulation.stop()
    simulation.service.store.close()
