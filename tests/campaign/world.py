"""The servers, nodes and rules of a campaign."""

import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from tests.campaign.feed import KEYS, Feed
from tests.support.cluster import Cluster, order
from tests.support.hdfs import Hdfs
from tests.support.proxy import Proxy
from tests.support.rabbit import ProcessNode
from tests.support.rules import count_window, parquet, rule
from tests.support.sinks import Postgres
from tests.support.waiting import until

RULES = sorted(set(KEYS))
ACTIONS = {"parquet": "ParquetAction", "delta": "DeltaAction", "iceberg": "IcebergAction"}


class World:
    def __init__(self, directory, options, stack):
        self.directory, self.options = Path(directory), options
        (self.directory / "rabbit").mkdir(parents=True)
        self.rabbit = ProcessNode(self.directory / "rabbit")
        stack.callback(self.rabbit.remove)
        self.rabbit.start()
        self._declare_limited_queue()
        self.postgres = self.hdfs = None
        if options.store == "postgresql":
            self.postgres = Postgres()
            stack.callback(self.postgres.remove)
        if options.target == "hdfs":
            self.hdfs = Hdfs(self.directory / "hdfs")
            stack.callback(self.hdfs.control, "stop")
        self.standby = self.hdfs and self.hdfs.is_pair
        self.store = self.postgres.new_database() if self.postgres else ""
        self.nodes = stack.enter_context(closing(Cluster(self.directory, "", "")))
        for number in range(options.nodes):
            self._add_node(stack, *["--processes", "2"] * (number == 0))
        # A tick from before its rule was loaded is not due, so schedules wait for the nodes.
        self.first_tick = None
        self.edit(1000)
        for node in self.nodes:
            node.start()
        self.first_tick = int(time.time()) + 5
        self.edit(1000)
        until(lambda: len(self.nodes[0].statuses() or ()) == len(RULES) + options.schedules, 60)
        self.feed = Feed(self.rabbit, max(options.messages / options.faults / 2.5, 200))

    def edit(self, size):
        """Write every rule anew. Windows and texts change, but not when a schedule ticks."""
        rules = []
        for name in RULES:
            target = self.hdfs.url(f"/data/{name}") if self.hdfs else self.directory / "out" / name
            settings = {"hadoop_user_name": "ingest", "ioTimeout": "3s"} if self.hdfs else {}
            settings |= {"partitionBy": "part"} if name == "classic" else {}
            window = count_window(size, maxWait="2s")
            action = parquet(target, **settings) | {"type": ACTIONS[self.options.action]}
            rules.append(rule(name, action, schedule=window, noOfInstance=3))
            rules[-1]["input"] |= {
                "classic": {"queueType": "classic"},
                "limited": {"type": "MQ", "MQName": "limited", "exchange": "", "topic": ""},
                "sharded": {"shards": 2},
                "stream": {"type": "Stream", "MQName": "stream", "exchange": "", "topic": ""},
            }.get(name, {})
        for number in range(self.options.schedules if self.first_tick else 0):
            start = datetime.fromtimestamp(self.first_tick_of(number), UTC).isoformat()
            schedule = {"trigger": "every", "every": self.options.period, "startAt": start}
            schedule["catchUp"] = ("one", "all", "none")[number % 3]
            said = {"type": "LogAction", "parameter": {"message": f"{size * (number % 10 == 0)}"}}
            rules.append({"RuleName": f"s{number}", "schedule": schedule, "actions": [said]})
        self.nodes[0].put(rules, ".draft").replace(self.nodes[0].rules / "all.json")

    def first_tick_of(self, schedule):
        return self.first_tick + schedule % self.options.period

    def come_to_rest(self):
        """Let every message through, and every tick up to `last_tick`."""
        options, first = self.options, self.nodes[0]
        until(lambda: self.feed.sent == options.messages, 900)
        self.last_tick, last, since = int(time.time()), None, time.monotonic()
        sure = options.messages - len(self.feed.unsure)
        # Longer than the longest backoff, unless all is there.
        while time.monotonic() - since < (8 if options.sabotage else 90):
            time.sleep(1)
            books = [first.books(name) for name in RULES]
            counts = [(one.received, one.done, one.pending) for one in books]
            if counts != last:
                last, since = counts, time.monotonic()
            is_whole = sum(one.done + one.dead_letters for one in books) >= sure
            if (
                is_whole
                and not any(one.pending for one in books)
                and time.monotonic() - since > (8 if self.feed.unsure else 4)
            ):
                break
        until(lambda: not self._is_overdue(), 120, 1)
        for node in self.nodes:
            node.until(lambda node=node: node.answers("/readyz") == 200, 120)
        for node in self.nodes:
            node.stop()

    def _declare_limited_queue(self):
        """An operator's queue. It drops a message after 20 deliveries, RabbitMQ 4's default."""
        with self.rabbit.channel() as channel:
            version = channel.connection._impl.server_properties["version"]
            limit = {"x-delivery-limit": 20} if version.startswith("3.") else {}
            channel.queue_declare(
                "limited", durable=True, arguments={"x-queue-type": "quorum"} | limit
            )

    def _is_overdue(self):
        with self.nodes[0].client() as client:
            due = client.overview().next_due
            going = client.history(status="running").items + client.history(status="waiting").items
        times = [run.logical_time for run in going] + ([due.at] if due else [])
        return any(datetime.fromisoformat(at).timestamp() <= self.last_tick for at in times)

    def _add_node(self, stack, *options):
        """Each reaches the broker and the store through relays of its own."""
        relays = [stack.enter_context(closing(Proxy(self.rabbit.port)))]
        self.nodes.broker = f"amqp://guest:guest@127.0.0.1:{relays[0].port}/?heartbeat=2"
        if self.postgres:
            relays.append(stack.enter_context(closing(Proxy(self.postgres.port))))
            self.nodes.store = self.store.replace(f":{self.postgres.port}", f":{relays[1].port}")
        node = self.nodes.add(*options)
        node.relays, node.command = relays, [sys.executable, "-m", "faulty"]
        order(node, "sabotage", self.options.sabotage)
