"""A cluster that requires Kerberos, with encrypted calls and data."""

import subprocess
from contextlib import closing, suppress

import pytest
from pydantic import ValidationError

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.delta.action import DeltaAction
from tests.support.actions import Bodies, context
from tests.support.delta import delta_numbers
from tests.support.hdfs import Hdfs
from tests.support.kerberos import Realm
from tests.support.rules import numbered, numbers_in
from tests.support.waiting import until


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    server = Realm(tmp_path_factory.mktemp("realm"))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def secure(tmp_path_factory, realm):
    cluster = Hdfs(tmp_path_factory.mktemp("secure"), realm=realm)
    yield cluster
    cluster.control("stop")


@pytest.fixture(scope="module")
def login(realm):
    return {"kerberosPrincipal": "ingest", "kerberosKeytab": realm.keytab("ingest")}


@pytest.fixture(autouse=True)
def no_ticket(realm, monkeypatch, tmp_path):
    monkeypatch.setenv("KRB5_CONFIG", str(realm.config))
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "no-tickets"))


def write(action, start=0):
    action.run(context(), Bodies(numbered(start, start + 3)))


@pytest.mark.parametrize("has_xml", [False, True])
@pytest.mark.parametrize("has_keytab", [False, True])
def test_a_keytab_or_a_ticket_is_enough(
    build, realm, secure, login, name, monkeypatch, has_xml, has_keytab
):
    if not has_keytab:
        monkeypatch.setenv("KRB5CCNAME", realm.ticket("ingest", login["kerberosKeytab"]))
    xml = {"hadoopConfDir": str(secure.directory / "conf")} if has_xml else {}
    write(build(secure.url(f"/data/{name}"), **xml, **(login if has_keytab else {})))
    assert numbers_in(secure.fetch(f"/data/{name}")) == [0, 1, 2]
    assert [entry.owner for entry in secure.listing(f"/data/{name}")] == ["ingest"]


def test_bad_credentials_need_attention_in_plain_words(build, realm, secure, login, tmp_path):
    check_keytab = 'Check that "kerberosKeytab" can be read'
    for given, fix in [
        ({}, "Run kinit"),
        ({"kerberosPrincipal": "ingest"}, "Run kinit"),
        (login | {"kerberosKeytab": str(tmp_path / "absent")}, check_keytab),
        (login | {"kerberosKeytab": realm.keytab("another")}, check_keytab),
    ]:
        with pytest.raises(NeedsAttention, match=rf"Kerberos failed: [^{{}}]+\. {fix}") as raised:
            write(build(secure.url("/data/x"), **given))
        assert "GSS" not in str(raised.value)


def test_a_keytab_outlasts_its_ticket_and_an_absent_kdc(build, realm, secure, name):
    secure.cli("mkdir", path := f"/data/{name}")
    secure.cli("chown", "brief", path)
    login = {"kerberosPrincipal": "brief", "kerberosKeytab": realm.keytab("brief", life="5s")}
    action = build(secure.url(path), hadoop_user_name="", **login)
    write(action)
    later = realm.ticket("brief", login["kerberosKeytab"])
    until(lambda: subprocess.run(["klist", "-s", later]).returncode, every=0.5)
    secure.control("stop-namenode")  # The next connection needs a new ticket.
    secure.control("start-namenode")
    realm.stop()
    try:
        with pytest.raises(Unavailable, match="Kerberos failed"):
            write(action, 3)
        with pytest.raises(Unavailable, match="Kerberos failed: Cannot contact any KDC"):
            write(action, 3)
    finally:
        realm.start()
    write(action, 3)
    assert numbers_in(secure.fetch(path)) == list(range(6))


def test_a_user_other_than_the_tickets_is_refused(build, realm, secure, login, name, monkeypatch):
    monkeypatch.setenv("KRB5CCNAME", realm.ticket("ingest", login["kerberosKeytab"]))
    with pytest.raises(NeedsAttention, match=r'"ingest", and not to "etl"\. Remove "hadoop_user'):
        write(build(secure.url(f"/data/{name}"), hadoop_user_name="etl"))
    assert secure.listing(f"/data/{name}") == []


def test_a_principal_is_not_ignored_by_a_cluster_without_kerberos(build, hdfs, login, name):
    with pytest.raises(NeedsAttention, match="the cluster does not use Kerberos"):
        write(build(hdfs.url(f"/data/{name}"), **login))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kerberosKeytab": "/a.keytab"}, 'a keytab needs "kerberosPrincipal"'),
        ({"kerberosPrincipal": "etl/host@REALM"}, 'belong to the principal, "etl"'),
    ],
)
def test_settings_that_kerberos_would_ignore_are_refused(build, given, message):
    with pytest.raises(ValidationError, match=message):
        build("hdfs://localhost:1/data", **given)


def test_a_delta_table_is_written_with_a_keytab(secure, login, name):
    def despite_one_outage(step, given):
        """deltalake now and then reports a block as failed that the DataNode has stored."""
        with suppress(Unavailable):
            return step(context(), given)
        return step(context(repeated=True), given)

    settings = DeltaAction.Settings.model_validate({"url": secure.url(f"/data/{name}"), **login})
    with closing(DeltaAction(settings)) as action:
        prepared = despite_one_outage(action.prepare, Bodies(numbered(0, 3)))
        despite_one_outage(action.commit, prepared.data)
    assert delta_numbers(secure.fetch(f"/data/{name}")) == [0, 1, 2]
