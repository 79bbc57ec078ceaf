"""Ruleweir and each peer drain the same messages in turn, and their rows are compared."""

import argparse
import dataclasses
import json
import random
import shutil
import statistics
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import duckdb
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import fill_queue, sinks
from benchmarks.cases import CASES
from benchmarks.clients import (
    HERE,
    cpu_seconds,
    drain_with_ruleweir,
    rate,
    result_of,
    script,
    start_script,
    until_idle,
)
from benchmarks.delays import far_away, with_slow_syncs
from tests.support.hdfs import Hdfs
from tests.support.rabbit import ProcessNode
from tests.support.rules import count_window, parquet, rule, time_window
from tests.support.sinks import Postgres
from tests.support.waiting import until

SHARES = {"aio-pika": 4, "faststream": 12}
LARGEST_PEER_WINDOW = 50_000
COLUMNS = ("rate", "cpu", "broker", "memory", "size")


class Servers:
    def __init__(self, stack):
        self._stack, self.scratch = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.rabbit = None

    @contextmanager
    def new_rabbit(self):
        """A used one moves messages from memory to disk at a point that differs between drains."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as home:
            self.rabbit = ProcessNode(home)
            try:
                self.rabbit.start()
                yield self.rabbit
            finally:
                self.rabbit.remove()

    @cached_property
    def hdfs(self):
        cluster = Hdfs(self.scratch / "hdfs")
        self._stack.callback(cluster.control, "stop")
        return cluster

    @cached_property
    def postgres(self):
        server = Postgres()
        self._stack.callback(server.remove)
        return server


class RunSlot:
    """One client, on the messages of one seed."""

    def __init__(self, servers, case, client, seed):
        self.servers, self.case, self.client, self.seed = servers, case, client, seed
        self.window = case.window if client == "ruleweir" else min(case.window, LARGEST_PEER_WINDOW)
        step = 1 if case.window_ms else self.window
        self.count = max(case.count // SHARES.get(client, 1) // step, 1) * step
        self.queues = [f"bench{n}" for n in range(case.rules)]
        self.home = Path(tempfile.mkdtemp(dir=servers.scratch))
        self.out = Path("/data", self.home.name) if case.hdfs else self.home / "out"
        self.published = self.broker_cpu = self.url = self.action = self.target = None

    def take(self):
        case = self.case
        with ExitStack() as stack:
            rabbit = stack.enter_context(self.servers.new_rabbit())
            self._publish(0 if case.live else self.count)
            self.url = stack.enter_context(far_away(rabbit, case.round_trip_ms))
            if case.sink and self.client != "discard":
                sink = getattr(sinks, case.sink)(self.servers, self.out, self.count)
                self.action, self.target = stack.enter_context(sink)
            found = (
                self._drain_ourselves() if self.client == "ruleweir" else self._drain_by_script()
            )
            found["broker"] = (cpu_seconds(rabbit.process.pid) - self.broker_cpu) / self.count * 1e6
        found["began"] = self.published["began"] if case.live else found["began"]
        found |= {
            "rate": rate(self.count, found),
            "cpu": found["cpu"] / self.count * 1e6,
            "size": 0,
        }
        if self.client != "discard":
            files = self.servers.hdfs.fetch(str(self.out)) if case.hdfs else self.out
            found |= _read_back(files, self.count)
            shutil.rmtree(files)
        shutil.rmtree(self.home)
        return found

    def _publish(self, count, **more):
        keys = {
            key: getattr(self.case, key) for key in ("type", "shape", "size", "format", "drift")
        }
        keys |= {"url": self.servers.rabbit.url, "queue": self.queues, "seed": self.seed}
        self.published = script("fill_queue.py", count=count, **keys, **more)

    def _begin(self, _=None):
        until_idle(self.servers.rabbit.process.pid)  # It goes on storing what was published.
        self.broker_cpu = cpu_seconds(self.servers.rabbit.process.pid)

    def _publish_live(self, _=None):
        if self.case.live:
            until(lambda: self.servers.rabbit.queue(self.queues[0]).consumer_count)
            self._publish(self.count, live=[])

    def _drain_by_script(self):
        case = self.case
        keys = {key: getattr(case, key) for key in ("type", "format", "window_ms", "partition_by")}
        keys |= {"url": self.url, "queue": self.queues[0], "out": self.out}
        keys |= {"sink": case.sink, "target": self.target} if self.target else {}
        keys |= {"prefix": with_slow_syncs(case.sync_ms)}
        keys |= {"hdfs": f"http://127.0.0.1:{self.servers.hdfs.http_port}"} if case.hdfs else {}
        keys |= {"filter": int(case.filter), "gzip_level": 1, "window": self.window}
        keys |= {"transform": case.transform} if case.transform else {}
        keys |= {"table": case.table} if case.table else {}
        self._begin()
        running = start_script("baseline.py", client=self.client, count=self.count, **keys)
        self._publish_live()
        return result_of(running)

    def _drain_ourselves(self):
        case, count, settings, keys = self.case, self.count, {}, {}
        window = count_window(case.window)
        if case.window_ms:
            window = time_window(case.window_ms, "milliseconds", countsize=case.window)
        if case.format == "protobuf":
            settings |= {"messageFormat": "protobuf", "protoFile": str(HERE / "event.proto")}
        if case.partition_by:
            settings["partitionBy"] = case.partition_by
        if case.hdfs:
            settings["hadoop_user_name"], keys["noOfInstance"] = "ingest", 3
        if case.transform:
            keys["transform"] = case.transform
        if case.filter:
            keys["when"] = "body.amount >= `500` && body.country != 'XX'"
            count = sum(row["amount"] >= 500 for row in _rows(case, count, self.seed))
            window = count_window(case.window // 2, maxWait="20ms")
        url = self.servers.hdfs.url(str(self.out)) if case.hdfs else str(self.out)
        kind = {"type": f"{case.table.title() or 'Parquet'}Action"}
        rules = [
            rule(
                name,
                self.action or parquet(f"{url}/{name}", **settings) | kind,
                schedule=window,
                **keys,
            )
            | {"input": {"type": "Stream" if case.type == "stream" else "MQ", "MQName": name}}
            for name in self.queues
        ]
        hooks = {"before": self._begin, "during": self._publish_live}
        hooks |= {"url": self.url, "prefix": with_slow_syncs(case.sync_ms)}
        return drain_with_ruleweir(self.servers.rabbit, self.home, rules, count, **hooks)


def _rows(case, count, seed):
    made = fill_queue.messages(count, case.size, case.shape, seed, case.drift)
    return (orjson.loads(body) for _, body in made)


def _read_back(directory, count):
    files = [str(one) for one in directory.rglob("*.parquet") if one.parent.name != "_delta_log"]
    with duckdb.connect() as connection:
        # MessageToDict gives 64-bit integers as text.
        rows = connection.execute(
            "SELECT seq::BIGINT, hash(event, amount::DOUBLE, country, note) "
            "FROM read_parquet(?, union_by_name = true, hive_partitioning = true) ORDER BY 1",
            [files],
        ).fetchall()
    return {"rows": rows, "size": sum(Path(file).stat().st_size for file in files) / count}


def _default_size(case, seed):
    """Bytes a row, as `baseline.py` writes one window with its own default, level 6."""
    table = pa.Table.from_pylist(list(_rows(case, min(case.window, case.count), seed)))
    pq.write_table(table, sink := pa.BufferOutputStream(), compression="gzip", compression_level=6)
    return sink.tell() / len(table)


def compare(servers, case, clients, repeat):
    """For each client, the medians."""
    results, sizes = {client: [] for client in clients}, []
    for _ in range(repeat):
        seed, rows = random.randrange(10**9), None
        sizes.append(_default_size(case, seed))
        for client in clients:
            found = (turn := RunSlot(servers, case, client, seed)).take()
            if client != "discard":
                own, rows = found["rows"], rows or found["rows"]
                assert own == [row for row in rows if row[0] < turn.count], f"{client} differs"
                assert case.filter or case.transform or len(own) == turn.count
            results[client].append([found[key] for key in COLUMNS])
    return {
        client: dict(zip(COLUMNS, map(statistics.median, zip(*found, strict=True)), strict=True))
        | {"default_size": statistics.median(sizes)}
        for client, found in results.items()
    }


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks drain", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--clients", nargs="+", help="default: Ruleweir, the peers and the ceiling")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--count", type=int, help="in place of each case's own")
    parser.add_argument("--save", type=Path, help="add the medians to this file, for `report`")
    options = parser.parse_args(arguments)
    results = json.loads(options.save.read_text()) if options.save and options.save.exists() else {}
    print("| case | client | messages/s | CPU µs | broker's | peak MB | bytes/row |")
    print("| --- | --- |" + " --: |" * 5)
    with ExitStack() as stack:
        servers = Servers(stack)
        for name in options.cases:
            case = dataclasses.replace(CASES[name], count=options.count or CASES[name].count)
            clients = options.clients or ["ruleweir", *case.peers, *["discard"] * (case.rules == 1)]
            results[name] = compare(servers, case, clients, options.repeat)
            for client, found in results[name].items():
                figures = "{rate:,.0f} | {cpu:,.1f} | {broker:,.1f} | {memory:.0f} | {size:,.1f}"
                print(f"| {name} | {client} | {figures.format(**found)} |", flush=True)
            if options.save:
                options.save.write_text(json.dumps(results))
