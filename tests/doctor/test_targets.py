"""`ruleweir doctor` on each built-in action's target, healthy and broken."""

import json
import sqlite3
import ssl
from contextlib import closing

import pytest
import trustme

from tests.support import sinks
from tests.support.doctor import Doctor, failures
from tests.support.ports import free_port, listens
from tests.support.proxy import Proxy
from tests.support.rules import parquet, rule
from tests.support.waiting import until

DOWN = "Check that it is up"


@pytest.fixture
def doctor(tmp_path, rabbit):
    return Doctor(tmp_path, rabbit.url)


def expect(doctor, kind, cases, *options, **environment):
    """Each case is its parameters, whether it passes, and words of the finding."""
    doctor.put_targets({f"case {n:02}": (kind, case[0]) for n, case in enumerate(cases)})
    findings = doctor.run(*options, **environment)
    found = [one for one in findings if one["check"] == kind]
    assert len(found) == len(cases), findings
    for one, (_, ok, words) in zip(found, cases, strict=True):
        assert (one["ok"], words in one["text"]) == (ok, True), one
    assert "s3cret" not in json.dumps(findings)


def test_a_target_is_checked_once_for_all_its_rules_and_failover_counts(doctor, out, tmp_path):
    out.mkdir()
    lines = {"type": "FileAction", "parameter": {"url": f"file://{out}/"}}
    doctor.put(rule("a", parquet(out), parquet(out, fileName="other_{epoc}")))
    doctor.put(rule("b", lines, {"type": "LogAction"}, failover=[parquet(tmp_path / "other")]))
    found = [one for one in doctor.run() if one["check"].endswith("Action")]
    assert [(one["rules"], one["text"]) for one in found] == [
        (["a", "b"], f"{out} can be written to"),
        (["b"], f"{tmp_path / 'other'} can be made"),
    ]
    assert not list(out.iterdir())


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_hdfs_is_written_to_as_the_rule_s_user_and_left_clean(doctor, hdfs, name, scheme):
    home = f"/data/{name}"
    hdfs.cli("mkdir", home)
    hdfs.cli("chown", "ingest", home)

    def at(path, user="ingest"):
        return {"url": hdfs.url(path, scheme), "hadoop_user_name": user}

    cases = [
        (at(home), True, "can be written to"),
        (at(f"{home}/not/yet"), True, "can be made"),
        (at(home, "stranger"), False, 'change "hadoop_user_name"'),
        (at(f"/{name}/not/yet"), False, "Permission denied"),
        ({"url": f"{scheme}://localhost:{free_port()}/data"}, False, DOWN),
    ]
    expect(doctor, "ParquetAction", cases)
    assert hdfs.listing(home) == []


def test_a_frozen_namenode_runs_out_of_time(doctor, hdfs, name):
    doctor.put(rule(name, parquet(hdfs.url(f"/data/{name}"), hadoop_user_name="ingest")))
    with hdfs.frozen("namenode"):
        assert failures(doctor.run("--timeout", "5s"))[name].startswith("no answer in 5 s. Check")


def test_s3_is_left_with_no_file(doctor, s3, name, tmp_path):
    cases = [
        ({"url": f"s3://tests/{name}", "s3Endpoint": s3.endpoint}, True, "can be written to"),
        ({"url": f"s3://absent/{name}", "s3Endpoint": s3.endpoint}, False, "Check the bucket"),
    ]
    expect(doctor, "FileAction", cases)
    assert not list(s3.fetch(name, tmp_path / "copy").iterdir())


def test_postgres_judges_an_insert_and_keeps_no_trace(doctor, postgres, name):
    table = name.replace("-", "_")
    postgres.sql(
        f"CREATE TABLE {table} (id int GENERATED ALWAYS AS IDENTITY, n int UNIQUE, t jsonb);"
        f"CREATE USER {table}; GRANT SELECT, INSERT ON {table} TO {table};"
        f"CREATE USER {table}_reader; GRANT SELECT ON {table} TO {table}_reader"
    )

    def to(user="tests", **more):
        return {"url": postgres.url.replace("tests@", f"{user}:s3cret@"), "table": table} | more

    cases = [
        (to(), True, "can be written to"),
        (to(key="n"), True, "can be written to"),
        (to(table), True, "can be written to"),
        (to(table, key="n"), False, "permission denied"),
        (to(f"{table}_reader"), False, "the user's grants"),
        (to("nobody"), False, "Check the URL"),
        (to(key="t"), False, "unique index"),
        (to(key="absent"), False, 'no column "absent"'),
        (to() | {"table": "absent"}, False, "Create it"),
        (to(url=f"postgresql://tests:s3cret@127.0.0.1:{free_port()}/db"), False, DOWN),
    ]
    expect(doctor, "SqlAction", cases)
    assert postgres.sql(f"INSERT INTO {table} DEFAULT VALUES RETURNING id") == [(1,)]


def test_sqlite_s_file_is_not_made(doctor, tmp_path):
    with closing(sqlite3.connect(tmp_path / "there")) as database:
        database.execute("CREATE TABLE t (n PRIMARY KEY, text)")
    cases = [
        ({"url": f"sqlite:///{tmp_path}/there", "table": "t", "key": "n"}, True, "written to"),
        ({"url": f"sqlite:///{tmp_path}/absent", "table": "t"}, False, "there is no file"),
    ]
    expect(doctor, "SqlAction", cases)
    assert not (tmp_path / "absent").exists()


def test_smtp_is_asked_about_the_addresses_and_gets_no_mail(doctor):
    class Choosy(sinks.Smtp):
        async def handle_RCPT(self, server, session, envelope, address, options):
            return "250 OK" if address == "ops@example.com" else "550 unknown"

    def mail(authority, to="Ops <ops@example.com>"):
        return {"url": f"smtp://{authority}", "from": "engine@example.com", "to": to}

    smtp = Choosy()
    cases = [
        (mail(f"127.0.0.1:{smtp.port}"), True, "takes mail from engine@example.com"),
        (mail(f"127.0.0.1:{smtp.port}", "typo@example.com"), False, "refused typo@example.com"),
        (mail(f"me:s3cret@127.0.0.1:{smtp.port}"), False, "Check the user, the password"),
        (mail(f"127.0.0.1:{free_port()}"), False, DOWN),
    ]
    try:
        expect(doctor, "EmailAction", cases)
    finally:
        smtp.stop()
    assert not smtp.mails


def test_mqtt_is_logged_in_to_and_gets_no_message(doctor, mosquitto):
    closed = sinks.Daemon()
    (closed.directory / "conf").write_text(f"listener {closed.port} 127.0.0.1\n")
    closed.spawn("/usr/sbin/mosquitto", "-c", "conf")
    cases = [
        ({"url": f"mqtt://me:s3cret@127.0.0.1:{port}", "topic": "open/a"}, ok, words)
        for port, ok, words in [
            (mosquitto.port, True, "accepts the login"),
            (closed.port, False, "Check the user and the password"),
            (free_port(), False, DOWN),
        ]
    ]
    try:
        until(lambda: listens(closed.port))
        expect(doctor, "MqttAction", cases)
    finally:
        closed.remove()
    assert not mosquitto.messages


def test_http_is_connected_to_and_gets_no_request(doctor, web, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(Proxy(web.port, tls)) as front:
        secure = f"https://localhost:{front.port}/hook"
        cases = [
            ({"url": f"{web.url}/s3cret/{{rule}}"}, True, "takes connections"),
            ({"url": secure, "caFile": str(tmp_path / "ca.pem")}, True, "is trusted"),
            ({"url": secure}, False, "TLS failed"),
            ({"url": secure, "caFile": "absent.pem"}, False, "a PEM file"),
            ({"url": f"http://me:s3cret@127.0.0.1:{free_port()}/s3cret"}, False, DOWN),
        ]
        expect(doctor, "HttpAction", cases, no_proxy="*")
    assert not web.requests


def test_behind_a_proxy_only_the_proxy_is_tried(doctor, web):
    cases = [({"url": f"http://127.0.0.1:{free_port()}/"}, True, f"proxy 127.0.0.1:{web.port}")]
    proxy = web.url.replace("//", "//me:s3cret@")
    expect(doctor, "HttpAction", cases, http_proxy=proxy, no_proxy="", NO_PROXY="")


def test_a_command_is_found_and_not_run(doctor):
    for script, mode in (("job", 0o755), ("plain", 0o644)):
        (doctor.rules / script).write_text("#!/bin/sh\n: > ran\n")
        (doctor.rules / script).chmod(mode)
    cases = [
        ({"command": ["./job", "s3cret"]}, True, "job is executable"),
        ({"command": ["sh"]}, True, "/sh is executable"),
        ({"command": ["job"], "env": {"PATH": "."}}, True, "job is executable"),
        ({"command": ["job"]}, False, "not on the PATH"),
        ({"command": ["./plain"]}, False, "Check its path and mode"),
        ({"command": ["sh"], "directory": "absent"}, False, 'change "directory"'),
    ]
    expect(doctor, "CommandAction", cases)
    assert not (doctor.rules / "ran").exists()


def test_a_function_is_imported_and_not_called(doctor):
    (doctor.rules / "good.py").write_text("number = 1\ndef f(data): raise SystemExit")
    (doctor.rules / "bad.py").write_text("import absent_package")
    (doctor.rules / "loud.py").write_text("import os\nraise ValueError(os.environ['WORD'])")
    header = {"url": f"http://127.0.0.1:{free_port()}", "headers": {"Key": "${env:WORD}"}}
    doctor.put_targets({"knows the word": ("HttpAction", header)})
    cases = [
        ({"function": "good:f"}, True, "can be imported"),
        ({"function": "good:g"}, False, "has no attribute 'g'"),
        ({"function": "good:number"}, False, "not a function"),
        ({"function": "bad:f"}, False, "absent_package"),
        ({"function": "loud:f"}, False, "ValueError: ${env:WORD}"),
    ]
    expect(doctor, "PythonAction", cases, WORD="s3cret-word")
