"""Several nodes on one PostgreSQL, and several processes in one node."""

import json
import shutil
from collections import Counter
from contextlib import closing

import pytest

from ruleweir.service import open_service
from tests.support.cluster import frozen, workers_of
from tests.support.engine import cli
from tests.support.proxy import Proxy
from tests.support.rabbit import Subscriber
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule

LOG = {"type": "LogAction"}


def scheduled(name, *actions, **schedule):
    return {"RuleName": name, "schedule": schedule, "actions": list(actions)}


def ran(node):
    return Counter(event["rule"] for event in node.events("run.completed"))


def ticks_of(node, name):
    runs = node.history(name)
    return sorted(t for r in runs for t in range(r.tick, (r.through or r.tick) + 1, 1000))


def nodes_seen_by(node):
    with open_service(node.state) as service:
        return {one.path: one for one in service.nodes()}


def both_consume(node, rabbit, name):
    node.until(lambda: rabbit.queue(f"ruleweir.{name}").consumer_count == 2)


def test_nodes_share_a_queue_a_schema_and_tokens(cluster, rabbit, name, out):
    a, b = cluster.add(), cluster.add()
    a.put(rule(name, parquet(out, fileName="same"), schedule=count_window(100)))
    a.start(), b.start()
    bodies = [json.dumps({"n": n, f"field{n // 500}": n}).encode() for n in range(3001)]
    rabbit.publish("tests", name, bodies, ids=range(3001))
    b.until_books(name, received=3001)
    assert b.cli("flush", name).returncode == 0
    a.until_books(name, done=3001, pending=0)
    assert numbers_in(out) == list(range(3001))
    assert ran(a)[name] > 5 < ran(b)[name]
    with b.client(a.token) as client:
        assert {f"field{n}" for n in range(7)} < {column.name for column in client.columns(name)}


def test_schedules_are_spread_and_a_frozen_node_is_taken_over_and_records_nothing(cluster, probe):
    a, b = cluster.add(), cluster.add()
    a.put([scheduled(f"s{n}", LOG, trigger="every", every="1s") for n in range(30)], "all.json")
    a.put(scheduled("slow", probe.action(), trigger="status", program="go", statuses="COMPLETED"))
    a.put(scheduled("after", LOG, trigger="status", program="slow", statuses="COMPLETED"))
    a.start(), b.start()
    b.until(lambda: len(ran(b)) > 5 and a.events("leases.released"))
    probe.mode("hang")
    b.cli("report", "status", "go", "COMPLETED")
    a.until(lambda: probe.calls)
    with open_service(a.state) as service, service.store.database.reading() as connection:
        query = "SELECT node FROM workers JOIN agendas ON holder = id WHERE rule = 'slow'"
        holder = connection.value(query)
    lost, heir = (a, b) if a.events("engine.started")[0]["node"] == holder else (b, a)

    with frozen(lost):
        probe.mode("")
        heir.until(lambda: ran(heir)["after"], 30)
        assert nodes_seen_by(heir)[str(lost.state)].state == "lost"
    lost.until(lambda: lost.events("engine.superseded") and len(lost.events("engine.started")) == 2)
    lost.until(lambda: len(lost.events("leases.taken")) > 1)
    a.until(lambda: all(len(ticks_of(a, f"s{n}")) > 15 for n in range(30)))
    assert (ran(lost)["slow"], ran(heir)["slow"]) == (0, 1)
    assert [run.status for name in ("slow", "after") for run in a.history(name)] == [
        "COMPLETED"
    ] * 2
    assert len({call["key"] for call in probe.calls}) == 1
    for n in range(30):
        ticks = ticks_of(a, f"s{n}")
        assert ticks == list(range(ticks[0], ticks[-1] + 1, 1000))


@pytest.mark.parametrize("first_copy", ["still spooled", "written"])
def test_a_redelivery_to_another_node_is_settled_in_the_store(
    cluster, rabbit, proxy, name, out, first_copy
):
    a, b = cluster.add(), cluster.add()
    a.broker = rabbit.url.replace(str(rabbit.port), str(proxy.port))
    a.put(rule(name, parquet(out), schedule=count_window(50 if first_copy == "written" else 999)))
    a.start()
    proxy.lose_acks()
    rabbit.publish("tests", name, numbered(0, 50), ids=range(50))
    a.until_books(name, **{"done" if first_copy == "written" else "pending": 50})
    a.until(lambda: first_copy == "written" or nodes_seen_by(a)[str(a.state)].pending == 50)
    a.stop() if first_copy == "written" else a.kill()
    proxy.cut()
    b.start()
    # The same id and body again, and no redelivery: the publisher meant it.
    rabbit.publish("tests", name, [b'{"n": 99}'] * 2, ids=[99, 99])
    b.until_books(name, received=102)
    assert b.cli("drain").stdout == "The node is empty.\n"
    assert b.answers("/readyz") == 503
    assert a.cli("drain", "--broker", rabbit.url).returncode == 0
    b.until_books(name, done=52, duplicates=50, pending=0)
    assert numbers_in(out) == [*range(50), 99, 99]


def test_a_redelivery_with_no_id_to_another_node_raises_a_notice(cluster, rabbit, proxy, name, out):
    a, b = cluster.add(), cluster.add()
    a.broker = rabbit.url.replace(str(rabbit.port), str(proxy.port))
    a.put(rule(name, parquet(out), schedule=count_window(5)))
    a.start()
    proxy.lose_acks()
    rabbit.publish("tests", name, numbered(0, 5))
    a.until_books(name, done=5)
    a.kill()
    proxy.cut()
    b.start()
    expected = [("unknown-redelivery", 5)]
    b.until(lambda: [(one.kind, one.count) for one in b.books(name).notices] == expected)


def test_a_lost_nodes_messages_are_shown_and_its_volume_is_adopted(
    cluster, rabbit, name, out, tmp_path
):
    a, b = cluster.add(), cluster.add()
    bodies = [b'{"n": %d, "at": "2024-01-0%dT10:00:00Z"}' % (n, 1 + n // 10) for n in range(30)]
    by_day = parquet(out, partitionBy={"time": "at", "unit": "day"}, lateness="1s")
    a.put(rule(name, by_day, schedule=count_window(20)))
    a.start()
    rabbit.publish("tests", name, bodies[:5])
    a.until(lambda: nodes_seen_by(a)[str(a.state)].pending == 5)
    shutil.copytree(a.state, b.state)
    assert "never a copy" in b.cli("drain").stderr
    shutil.rmtree(b.state)
    a.kill()
    b.start()
    rabbit.publish("tests", name, bodies[5:])
    b.until(lambda: "lost node" in b.books(name).problem and "holds 5" in b.books(name).problem)
    assert not list(out.glob("*/_SUCCESS")), "the lost node may hold rows of any day"
    with b.client() as client:
        assert [one.name for one in client.overview().troubled] == [name]
    adopted = a.state.rename(tmp_path / "mounted elsewhere")
    assert cli("drain", "--state", adopted, "--broker", rabbit.url).returncode == 0
    b.cli("flush", name)
    b.until_books(name, done=30, pending=0, problem="")
    b.until(lambda: len(list(out.glob("*/_SUCCESS"))) == 3)
    assert numbers_in(out) == list(range(30))
    assert list(nodes_seen_by(b)) == [str(b.state)]


def test_a_trigger_closes_every_nodes_window(cluster, rabbit, name, probe):
    a, b = cluster.add(), cluster.add()
    on_go = {"trigger": "status", "program": "go", "statuses": "COMPLETED", "payload": "p"}
    a.put(rule(name, probe.action(), schedule=on_go))
    a.start(), b.start()
    rabbit.publish("tests", name, numbered(0, 10))
    a.until_books(name, pending=10), b.until_books(name, pending=10)
    a.cli("report", "status", "go", "COMPLETED")
    a.until_books(name, done=10)
    assert [(len(call["bodies"]), call["payload"]) for call in probe.calls] == [(5, "p")] * 2
    assert len({call["time"] for call in probe.calls}) == 1


@pytest.mark.parametrize("kind", ["stream", "ordered"])
def test_one_node_reads_where_order_matters_and_hands_over(cluster, rabbit, name, out, kind):
    a, b = cluster.add(), cluster.add()
    made = rule(name, parquet(out), RoutingLogic="ConsistentHashing", Key="text")
    if kind == "stream":
        made = rule(name, parquet(out))
        made["input"] |= {"type": "Stream", "MQName": name, "exchange": "topics"}
    a.put(made)
    a.start(), b.start()

    def send(start):
        with rabbit.channel() as channel:
            channel.confirm_delivery()
            for body in numbered(start, start + 40):
                channel.basic_publish(made["input"]["exchange"], name, body)
        b.until_books(name, done=start + 40, pending=0)

    send(0)
    a.until(lambda: ran(a)[name] or ran(b)[name])
    reader, other = (a, b) if ran(a)[name] else (b, a)
    assert not ran(other)[name]
    assert reader.cli("drain").returncode == 0
    send(40)
    other.until(lambda: ran(other)[name])
    assert numbers_in(out) == list(range(80))


def test_a_node_runs_only_the_actions_that_it_has(cluster, probe, name):
    a, b = cluster.add(), cluster.add(own_rules=True)
    del b.environment["PYTHONPATH"]
    a.put(
        [scheduled(f"s{n}", probe.action(), trigger="every", every="1s") for n in range(9)],
        "s.json",
    )
    a.start(), b.start()
    before = ran(a)
    a.until(lambda: all(ran(a)[f"s{n}"] > before[f"s{n}"] + 2 for n in range(9)))
    assert (ran(b), b.books("s0").problem) == ({}, "")
    a.put(rule(name, probe.action(), schedule=count_window(9)))
    b.until(lambda: len(b.events("rule.unloadable")) == 10)
    a.until(lambda: a.cli("flush", name).stdout == "The window is closed.\n")
    a.stop()
    b.until(lambda: "not an installed action" in b.books("s0").problem)


def test_nodes_whose_files_change_one_after_another_do_not_undo_each_other(cluster):
    a, b = cluster.add(), cluster.add(own_rules=True)
    old = scheduled("r", LOG, trigger="every", every="1h")
    a.put(old), b.put(old)
    a.start(), b.start()
    with a.client() as client:
        a.put(old | {"owner": "new"})
        a.until(lambda: client.rule("r").summary.version == 2)
        b.stop(), b.start()
        assert client.rule("r").definition["owner"] == "new"
        b.put(old | {"owner": "new"}), b.put(old | {"RuleName": "later"})
        b.until(lambda: b.books("later"))
        assert client.rule("r").summary.version == 2
        (b.rules / "r.json").unlink()
        a.until_books("r", status="Removed")
        a.stop(), a.start()
        assert a.books("r").status == "Removed"


def test_a_lost_answer_to_a_commit_counts_nothing_twice(cluster, postgres, rabbit, name, out):
    with closing(Proxy(postgres.port)) as relay:
        cluster.store = cluster.store.replace(str(postgres.port), str(relay.port))
        a = cluster.add()
        a.put(rule(name, parquet(out), schedule=count_window(5)))
        a.start()
        relay.cut_after = (b"COMMIT", 7)
        rabbit.publish("tests", name, numbered(0, 200))
        a.until(lambda: len(list(out.glob("*.parquet"))) == 40 and a.events("store.recovered"), 90)
        relay.cut_after = None
        a.until_books(name, done=200, pending=0, runs=40, received=200)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_another_node_publishes_the_events_once_the_first_is_gone(cluster, rabbit, name, end):
    heard = Subscriber(rabbit, "ruleweir.events", f"status.{name}.*")
    a, b = cluster.add(), cluster.add()
    a.start(), b.start()
    b.cli("report", "status", name, "RUNNING")
    b.until(heard.messages)
    getattr(a, end)()
    b.cli("report", "status", name, "COMPLETED")
    b.until(lambda: heard.messages()[-1][1]["status"] == "COMPLETED", 60)


def test_a_state_directory_stays_with_its_store(cluster, postgres, engine):
    a = cluster.add()
    a.start().stop()
    run = ["run", a.rules, "--listen", "127.0.0.1:0", "--store"]
    assert "belongs to another store" in a.cli(*run, postgres.new_database()).stderr
    engine.start().stop()
    assert "has a store of its own" in engine.cli(*run, cluster.store).stderr
    for url in ("mysql://localhost/x", "postgresql://u:hush/hush@localhost:1/x"):
        said = a.cli(*run, url).stderr
        assert ("not a PostgreSQL URL" in said, "hush" in said) == (True, False)
    assert a.cli("status").returncode == 0


def test_processes_share_rules_and_shards_and_one_that_dies_is_restarted(engine, rabbit, name, out):
    engine.options += ["--processes", "2"]
    made = rule(name, parquet(out), schedule=count_window(100, maxWait="300ms"))
    engine.put(made | {"input": made["input"] | {"shards": 4}})
    engine.put([scheduled(f"s{n}", LOG, trigger="every", every="1s") for n in range(8)], "s.json")
    engine.start()
    rabbit.publish("tests", name, numbered(0, 2000), ids=range(2000))
    engine.until_books(name, done=2000)
    assert {run.shard for run in engine.history(name)} == {0, 1, 2, 3}
    for turn, worker in enumerate(workers_of(engine), 1):
        worker.kill()
        rabbit.publish("tests", name, numbered(2000 * turn, 2000 * turn + 2000), ids=range(2000))
        engine.until_books(name, done=2000 * turn + 2000)
    assert len(engine.events("process.restarting")) == 2
    before = ran(engine)
    engine.until(lambda: all(ran(engine)[f"s{n}"] > before[f"s{n}"] for n in range(8)))

    engine.put(made)
    engine.until(lambda: len(engine.events("intake.unbound")) == 5)
    rabbit.publish("tests", name, numbered(6000, 6100), ids=range(100))
    engine.until_books(name, done=6100, pending=0)
    assert (engine.history(name)[-1].shard, numbers_in(out)) == (0, list(range(6100)))
    engine.stop()
