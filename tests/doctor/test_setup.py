"""`ruleweir doctor` on the broker, the store, the disk and the rules."""

import json
import shutil

import psutil
import pytest

from tests.support.doctor import Doctor, failures
from tests.support.engine import cli
from tests.support.ports import free_port
from tests.support.rabbit import ProcessNode
from tests.support.rules import numbered, parquet, rule
from tests.support.waiting import until


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """A broker of our own, since an alarm or a list of all queues would meet other tests."""
    made = ProcessNode(tmp_path_factory.mktemp("doctor-rabbit"))
    try:
        made.start()
        yield made
    finally:
        made.remove()


def contents(node):
    """Every queue, exchange and binding."""
    names = "rabbit_amqqueue:list_names(), rabbit_exchange:list_names()"
    return node.control("eval", f'[lists:sort(L) || L <- [{names}, rabbit_binding:list(<<"/">>)]].')


@pytest.fixture
def doctor(tmp_path, node):
    return Doctor(tmp_path, node.url)


def test_a_new_setup_passes_and_is_left_as_it_was(doctor, node, name, out, tmp_path):
    publish = {"type": "PublishAction", "parameter": {"exchange": f"{name}-out"}}
    doctor.put(rule(name, parquet(out / "deep"), publish))
    before = contents(node)
    done = cli("doctor", doctor.rules, "--broker", node.url, "--state", doctor.state)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert f'input of "{name}": the queue "ruleweir.{name}" may be declared, bound' in done.stdout
    assert done.stdout.endswith("All 10 checks passed.\n")
    assert "amq.topic" in before
    assert contents(node) == before
    assert [path.name for path in tmp_path.iterdir()] == ["rules"]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_queue_in_use_keeps_its_binding_and_its_messages_unseen(doctor, node, name, kind):
    with node.channel() as channel:
        channel.exchange_declare(name, "fanout", durable=True)
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": kind})
        channel.queue_bind(name, name, "")
    node.publish(name, "", numbered(0, 1))
    publish = {"type": "PublishAction", "parameter": {"exchange": name}}
    doctor.put(rule(name, publish, input={"type": "Fanout", "exchange": name, "MQName": name}))
    assert not failures(doctor.run())
    node.publish(name, "", numbered(1, 2))
    with node.channel() as channel:
        got = [channel.basic_get(name, auto_ack=True) for _ in range(3)]
    assert [body for _, _, body in got] == [*numbered(0, 2), None]
    assert not got[0][0].redelivered


def test_a_stream_passes_and_a_name_that_cannot_be_sent_fails(doctor, node, name):
    with node.channel() as channel:
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": "stream"})
    doctor.put(rule(name, {"type": "LogAction"}, input={"type": "Stream", "MQName": name}))
    failed = failures(doctor.run("--reports-queue", "q" * 300))
    assert failed.keys() == {"reports"}
    assert "Choose another name" in failed["reports"]


def test_a_queue_or_an_exchange_of_another_type_is_named(doctor, node, name):
    with node.channel() as channel:
        channel.exchange_declare(name, "direct")
        for kind in ("stream", "quorum"):
            channel.queue_declare(name + kind, durable=True, arguments={"x-queue-type": kind})
    inputs = {
        "MQ": ({"MQName": f"{name}stream"}, 'it is a stream. Give the input the type "Stream"'),
        "Stream": ({"MQName": f"{name}quorum"}, 'it is not a stream. Give the input the type "MQ"'),
        "Topic": ({"exchange": name, "topic": ["a", "b.#"]}, "is a direct exchange"),
        "Fanout": ({"exchange": name}, 'Give the input the type "Direct"'),
    }
    for kind, (keys, _) in inputs.items():
        doctor.put(rule(kind, {"type": "LogAction"}, input={"type": kind, **keys}))
    plain = {"type": "Topic", "exchange": name, "topic": "a.b"}
    doctor.put(rule("plain", {"type": "LogAction"}, input=plain))
    before, failed = contents(node), failures(doctor.run())
    assert (failed.keys(), contents(node)) == (inputs.keys(), before)
    for kind, (_, text) in inputs.items():
        assert text in failed[kind]


def test_each_missing_permission_is_named(doctor, node, name):
    node.control("add_user", name, "s3cret-word")
    allowed = ["^(?!.*no-configure)", "^(?!.*no-write|amq.default)", "^(?!.*no-read)"]
    node.control("set_permissions", name, *allowed)
    with node.channel() as channel:
        channel.queue_declare("there-no-configure", durable=True)
        channel.queue_declare("there-no-read", durable=True)
    inputs = {
        "fine": ("q", "x", None),
        "declared by others": ("there-no-configure", "x", None),
        "queue": ("q-no-configure", "x", 'configure the queue "q-no-configure"'),
        "exchange": ("q", "x-no-configure", 'configure the exchange "x-no-configure"'),
        "bind to": ("q-no-write", "x", "access to queue 'q-no-write'"),
        "bind from": ("q", "x-no-read", "access to exchange 'x-no-read'"),
        "consume": ("there-no-read", "x", 'read the queue "there-no-read"'),
    }
    for title, (queue, exchange, _) in inputs.items():
        given = {"type": "Fanout", "exchange": exchange, "MQName": queue}
        doctor.put(rule(title, {"type": "LogAction"}, input=given))
    doctor.put_targets({"publish": ("PublishAction", {"exchange": "x-no-write"})})
    doctor.broker = node.url.replace("guest:guest", f"{name}:s3cret-word")
    failed = failures(doctor.run("--events-exchange", "events-no-write"))
    expected = {title: text for title, (*_, text) in inputs.items() if text}
    expected |= {"publish": 'write to the exchange "x-no-write"', "events": '"events-no-write"'}
    assert failed.keys() == expected.keys()
    for title, text in expected.items():
        assert text in failed[title]
        assert "set_permissions" in failed[title]


def test_an_alarm_is_seen_and_its_end_too(doctor, node):
    node.control("set_vm_memory_high_watermark", "0.000001")
    try:
        failed = until(lambda: failures(doctor.run()))
    finally:
        node.control("set_vm_memory_high_watermark", "0.4")
    assert "low on memory" in failed["alarms"]
    until(lambda: not failures(doctor.run()))


def test_every_node_is_tried_and_no_password_is_shown(doctor, node):
    wrong = node.url.replace("guest:guest", "guest:s3cret-word")
    down = f"amqp://guest:s3cret-word@127.0.0.1:{free_port()}/"
    doctor.broker = f"{down},{wrong},{node.url}nowhere,{node.url}"
    findings = doctor.run()
    logins = [one for one in findings if one["check"] == "broker"]
    assert [one["ok"] for one in logins] == [False, False, False, True]
    assert "connection refused. Start RabbitMQ" in logins[0]["text"]
    assert "Check the user, password" in logins[1]["text"]
    assert "the vhost does not exist" in logins[2]["text"]
    assert any(one["check"] == "alarms" and one["ok"] for one in findings)
    assert "s3cret" not in json.dumps(findings)


def test_a_mistake_in_tls_is_not_taken_for_an_outage(doctor, node):
    doctor.broker = f"amqps://localhost:{node.tls_port}/,amqps://localhost:{node.port}/"
    untrusted, plain = (one["text"] for one in doctor.run() if one["check"] == "broker")
    assert untrusted.endswith("?cafile=FILE.")
    assert "That port has no TLS" in plain


def test_a_shared_store_that_is_not_yet_joined_passes(doctor, postgres):
    findings = doctor.run("--store", postgres.new_database())
    assert not failures(findings)
    assert any(one["text"].startswith("it answers") for one in findings)


def test_a_damaged_store_and_a_small_disk_fail(doctor):
    doctor.state.mkdir()
    (doctor.state / "store.sqlite").write_text("not a database" * 100)
    failed = failures(doctor.run("--min-free", f"{shutil.disk_usage(doctor.state).total + 1}B"))
    assert failed.keys() == {"store", "disk"}
    assert "Restore it from a backup" in failed["store"]
    assert "Free some space" in failed["disk"]


def test_a_state_directory_that_cannot_be_made_fails(doctor):
    doctor.state.touch()
    doctor.state /= "below-a-file"
    assert "Give --state a directory" in failures(doctor.run())["disk"]


def test_a_bad_rule_file_fails_and_the_others_are_still_checked(doctor, out):
    doctor.put(rule("good", parquet(out)))
    doctor.put(rule("unset", parquet("${env:DOCTOR_UNSET}")))
    findings = doctor.run()
    assert "DOCTOR_UNSET is not set" in failures(findings)["rules"]
    assert findings[-1]["rules"] == ["good"]
    doctor.rules /= "absent"
    assert "is not a directory" in failures(doctor.run())["rules"]


def test_the_stored_rules_are_checked_beside_a_running_engine(engine, name, out):
    engine.put(rule(name, parquet(out)))
    engine.start()
    assert engine.cli("doctor", "--broker", engine.broker).returncode == 0
    out.touch()
    done = engine.cli("doctor", "--broker", engine.broker)
    assert done.returncode == 1
    assert f'FAIL  ParquetAction of "{name}": {out}: Not a directory. Give' in done.stdout


def test_checks_that_hang_run_side_by_side_and_are_ended(doctor):
    source = (
        "import os, pathlib, time\n"
        "here = pathlib.Path(__file__).parent\n"
        "(here / f'{os.getpid()}.began').touch()\n"
        "while len(list(here.glob('*.began'))) < 4: time.sleep(0.05)\n"
        "(here / f'{os.getpid()}.met').touch()\n"
        "time.sleep(600)"
    )
    for number in range(4):
        (doctor.rules / f"slow{number}.py").write_text(source)
    doctor.put_targets({f"{n}": ("PythonAction", {"function": f"slow{n}:f"}) for n in range(4)})
    failed = failures(doctor.run("--timeout", "15s"))
    assert [text[:18] for text in failed.values()] == ["no answer in 15 s."] * 4
    pids = [path.stem for path in doctor.rules.glob("*.met")]
    assert len(pids) == 4
    until(lambda: not any(map(is_running, pids)))


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
