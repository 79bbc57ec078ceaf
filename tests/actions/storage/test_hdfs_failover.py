"""Finding the active NameNode, whatever state the others are in."""

import socket

import pytest

from ruleweir.action import Unavailable
from tests.support.actions import Bodies, context
from tests.support.hdfs import Hdfs, site_xml
from tests.support.ports import free_port
from tests.support.rules import numbered, numbers_in

SCHEMES = ["hdfs", "webhdfs"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    cluster = Hdfs(tmp_path_factory.mktemp("pair"), pair=True)
    yield cluster
    cluster.control("stop")


@pytest.fixture
def silent():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", free_port())) as server:
        yield server.getsockname()[1]


def write(action, start):
    action.run(context(), Bodies(numbered(start, start + 3)))


def name_service(directory, *ports):
    settings = {f"dfs.namenode.rpc-address.lake.n{one}": f"127.0.0.1:{one}" for one in ports}
    settings["dfs.ha.namenodes.lake"] = ", ".join(f"n{one}" for one in ports)
    (directory / "hdfs-site.xml").write_text(site_xml(settings))
    return str(directory)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_silent_first_namenode_is_passed(build, hdfs, name, silent, scheme):
    url = hdfs.url(f"/data/{name}", scheme).replace("//", f"//127.0.0.1:{silent},")
    write(build(url, ioTimeout="5s"), 0)
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0, 1, 2]


def test_the_last_of_five_namenodes_in_a_name_service_is_found(build, hdfs, name, tmp_path, silent):
    directory = name_service(tmp_path, free_port(), free_port(), free_port(), silent, hdfs.port)
    write(build(f"hdfs://lake/data/{name}", hadoopConfDir=directory), 0)
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0, 1, 2]


def test_with_no_namenode_at_all_it_is_an_outage(build, tmp_path):
    directory = name_service(tmp_path, free_port(), free_port())
    with pytest.raises(Unavailable, match="refused"):
        write(build("hdfs://lake/data", hadoopConfDir=directory), 0)


def test_writers_follow_a_failover_and_leave_a_frozen_namenode(build, pair, name):
    actions = {one: build(pair.url(f"/data/{name}/{one}", one), ioTimeout="5s") for one in SCHEMES}
    for action in actions.values():
        write(action, 0)
    pair.failover(crash=True)
    for action in actions.values():
        write(action, 3)

    pair.failover()
    with pair.frozen("standby"):  # Both writers still take it for the active one.
        with pytest.raises(Unavailable, match="no answer"):
            actions["hdfs"].files.size("")
        write(actions["hdfs"], 6)
        # WebHDFS moves data through a DataNode, which may itself wait for the frozen NameNode.
        assert len(actions["webhdfs"].files.entries()) == 2
    write(actions["webhdfs"], 6)
    for scheme in SCHEMES:
        assert numbers_in(pair.fetch(f"/data/{name}/{scheme}")) == list(range(9))
