"""Hadoop's XML files are read as Hadoop's own client reads them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleweir_actions.storage.hadoop_config import UMASK, HadoopSetupError, read_config, umask_of
from ruleweir_actions.storage.namenodes import name_service
from tests.support.hdfs import site_xml

OPENING = '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'


def setting(name, value, more=""):
    return f"<property><name>{name}</name><value>{value}</value>{more}</property>"


def test_includes_and_entities_are_followed_in_order(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/one.xml").write_text(f'{OPENING}<xi:include href="two.xml"/></configuration>')
    (tmp_path / "more/two.xml").write_text(site_xml({"a": "included", "b": "included"}))
    (tmp_path / "entity.xml").write_text(setting("c", "entity"))
    (tmp_path / "core-site.xml").write_text(
        f'\ufeff<!DOCTYPE configuration [<!ENTITY part SYSTEM "entity.xml">]>{OPENING}\r\n'
        f'{setting("a", "early")}<xi:include href="more/one.xml"/>{setting("b", "late")}&part;'
        f'<xi:include href="absent.xml"><xi:fallback>{setting("d", "fallback")}</xi:fallback>'
        "</xi:include></configuration>"
    )
    assert read_config(tmp_path) == {"a": "included", "b": "late", "c": "entity", "d": "fallback"}


def test_values_are_trimmed_and_filled_in_and_a_final_one_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("RPC_PORT", "9000")
    (tmp_path / "core-site.xml").write_text(
        f"{OPENING}{setting('kept', 'core', '<final>true</final>')}"
        '<property name="host" value="nn"/></configuration>'
    )
    later = {"kept": "hdfs", " a ": "\n ${host}:${env.RPC_PORT} \n", "loop": "${loop}"}
    later |= {"b": "${unknown}/${env.RULEWEIR_UNSET:-default}/${a}"}
    (tmp_path / "hdfs-site.xml").write_text(site_xml(later))
    assert read_config(tmp_path) == {
        "kept": "core",
        "host": "nn",
        "a": "nn:9000",
        "b": "${unknown}/default/nn:9000",
        "loop": "${loop}",
    }


@pytest.mark.parametrize("variable", ["HADOOP_CONF_DIR", "HADOOP_HOME"])
def test_the_environment_names_the_default_directory(tmp_path, monkeypatch, variable):
    (directory := tmp_path / "etc/hadoop").mkdir(parents=True)
    (directory / "core-site.xml").write_text(site_xml({"a": "b"}))
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    monkeypatch.setenv(variable, str(tmp_path if variable == "HADOOP_HOME" else directory))
    assert read_config(None) == {"a": "b"}


@pytest.mark.parametrize(
    ("inside", "message"),
    [
        ('<xi:include href="absent.xml"/>', "absent.xml cannot be read: No such file"),
        ('<xi:include href="./core-site.xml"/>', "core-site.xml includes itself"),
        ("<property>", "core-site.xml is not valid XML: mismatched tag: line 1"),
    ],
)
def test_a_broken_file_is_named(tmp_path, inside, message):
    (tmp_path / "core-site.xml").write_text(f"{OPENING}{inside}</configuration>")
    with pytest.raises(HadoopSetupError, match=message):
        read_config(tmp_path)


def test_a_misspelled_directory_is_refused(tmp_path):
    with pytest.raises(HadoopSetupError, match='Correct "hadoopConfDir"'):
        read_config(tmp_path / "absent")


@given(st.integers(0, 0o777))
def test_every_umask_reads_the_same_in_each_spelling(umask):
    allowed = [one if not umask & 0o400 >> n else "" for n, one in enumerate("rwx" * 3)]
    symbolic = ",".join(
        f"{who}={''.join(allowed[3 * n : 3 * n + 3])}" for n, who in enumerate("ugo")
    )
    for text in (f"{umask:o}", f"{umask:04o}", symbolic):
        assert umask_of({UMASK: text}) == umask


def test_the_clauses_of_a_umask_build_on_each_other():
    assert umask_of({UMASK: "a=rx,u+w,o-rx"}) == 0o027


@pytest.mark.parametrize(
    ("authority", "name", "addresses"),
    [
        ("host", "", ["host:8020"]),
        ("[::1]", "", ["[::1]:8020"]),
        ("host:9000", "", ["host:9000"]),
        ("a,b:1", "listed", ["a:8020", "b:1"]),
        ("Lake", "Lake", ["one:8020", "two:9000"]),
        ("", "Lake", ["one:8020", "two:9000"]),
        ("federated", "", ["three:1"]),
    ],
)
def test_an_authority_names_its_namenodes(authority, name, addresses):
    config = {
        "fs.defaultFS": "hdfs://Lake/",
        "dfs.ha.namenodes.Lake": "nn1, nn2,\n",
        "dfs.namenode.rpc-address.Lake.nn1": "one",
        "dfs.namenode.rpc-address.Lake.nn2": "two:9000",
        "dfs.namenode.rpc-address.federated": "three:1",
    }
    assert name_service(authority, config) == (name, addresses)


def test_no_cluster_at_all_is_refused():
    with pytest.raises(HadoopSetupError, match="names no NameNode"):
        name_service("", {"fs.defaultFS": "file:///"})
