"""Queries about nodes, their workers, and the leases that those hold."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from ruleweir.adapters.store.changes import encode
from ruleweir.adapters.store.connection import Connection, portions
from ruleweir.adapters.store.database import Queries
from ruleweir.adapters.store.runs import open_runs
from ruleweir.adapters.store.tables import HAS_SPOOL
from ruleweir.errors import Refused
from ruleweir.model import (
    LEASE_MS,
    Event,
    Gauge,
    LeasedState,
    Node,
    ShardId,
    Share,
    TriggerState,
    Worker,
    WorkerStatus,
)

decode_trigger_state = msgspec.json.Decoder(TriggerState).decode
decode_gauge = msgspec.json.Decoder(Gauge).decode
_event = msgspec.json.Decoder(Event).decode
_worker_status = msgspec.json.Decoder(WorkerStatus).decode
_NODE = "id, host, path, seen_at, stopped"
_WORKER = "id, node, share, shares, seen_at, offer"
# A lease that this worker holds counts as free, since the reply to its claim may have been lost.
_ARE_FREE = "rule IN ? AND (holder IS NULL OR holder = ?)"


def read_roster(connection: Connection) -> tuple[list[Node], list[Worker]]:
    nodes = connection.rows(f"SELECT {_NODE} FROM nodes ORDER BY host, id")
    workers = connection.rows(f"SELECT {_WORKER} FROM workers")
    return [Node(id_, host, path, at, bool(stopped)) for id_, host, path, at, stopped in nodes], [
        Worker(id_, node, Share(share, shares), at, _worker_status(status))
        for id_, node, share, shares, at, status in workers
    ]


def settled_until(connection: Connection, rule: str, but: ShardId | None = None) -> int | None:
    """Return the time before which all of a rule's messages are done or parked. None if all are."""
    shards = connection.rows("SELECT node, shard, gauge FROM progress WHERE rule = ?", rule)
    times = [decode_gauge(gauge).oldest_at for node, shard, gauge in shards if (node, shard) != but]
    # What a node has taken since its last report is not known.
    others = "SELECT seen_at FROM nodes WHERE NOT stopped AND id <> ?"
    times += connection.column(others, but.node if but else "")
    return min(filter(None, times), default=None)


class NodeQueries(Queries):
    def roster(self) -> tuple[list[Node], list[Worker]]:
        with self.database.reading() as connection:
            return read_roster(connection)

    def join(self, node: Node, worker: Worker) -> None:
        """Register a worker. The state directory's lock proves that its predecessor has ended."""
        database = self.database
        with database.writing() as connection:
            nodes, workers = read_roster(connection)
            now, own = database.clock(), [one for one in workers if one.node == node.id]
            known = next((one for one in nodes if one.id == node.id), node)
            moved = database.is_shared and (known.host, known.path) != (node.host, node.path)
            if moved and any(one.is_alive(now) for one in own):
                raise Refused(
                    f"this state directory is node {node.id}, which is running on {known.host} in "
                    f"{known.path}. Stop it, and wait {LEASE_MS // 1000} s. A new node needs an "
                    "empty --state, never a copy."
                )
            for one in own:
                if one.share == worker.share or one.share.of != worker.share.of:
                    self._remove(connection, one.id)
            connection.run("DELETE FROM nodes WHERE id = ?", node.id)
            connection.run_many(
                f"INSERT INTO nodes ({_NODE}) VALUES {{}}",
                [(node.id, node.host, node.path, now, node.stopped)],
            )
            connection.run_many(
                f"INSERT INTO workers ({_WORKER}) VALUES {{}}",
                [(worker.id, node.id, *worker.share, now, encode(worker.status))],
            )
        database.worker = worker.id
        database.reconnect()  # Connections are named after their worker when they are made.

    def leave(self, worker: Worker) -> None:
        with self.database.writing() as connection:
            self._remove(connection, worker.id)
            if not connection.value("SELECT count(*) FROM workers WHERE node = ?", worker.node):
                connection.run("UPDATE nodes SET stopped = TRUE WHERE id = ?", worker.node)

    def expire_workers(self) -> list[Worker]:
        with self.database.writing() as connection:
            now, own = self.database.clock(), self.database.worker
            workers = read_roster(connection)[1]
            silent = [one for one in workers if not one.is_alive(now) and one.id != own]
            for worker in silent:
                self._remove(connection, worker.id)
                self.database.disconnect(connection, worker.id)
        return silent

    def free_leases(self, keys: Sequence[str]) -> list[str]:
        query, worker = f"SELECT rule FROM agendas WHERE {_ARE_FREE}", self.database.worker
        with self.database.reading() as connection:
            return [
                key for some in portions(keys) for key in connection.column(query, some, worker)
            ]

    def claim(self, keys: Sequence[str]) -> dict[str, LeasedState]:
        """Take those of these leases that are free."""
        found, worker = {}, self.database.worker
        taking = f"UPDATE agendas SET holder = ? WHERE {_ARE_FREE} RETURNING rule, memory, heard"
        with self.database.writing() as connection:
            for some in portions(keys):
                taken = []
                for rule, state, heard in connection.rows(taking, worker, some, worker):
                    found[rule] = LeasedState(decode_trigger_state(state), heard, [], [])
                    taken.append(rule)
                gathered = "SELECT rule, record FROM gathered WHERE rule IN ?"
                for rule, record in connection.rows(gathered, taken):
                    found[rule].gathered.append(_event(record))
                for run in open_runs(connection, taken, with_inputs=True):
                    if not run.node:
                        found[run.rule].open_runs.append(run)
        for state in found.values():
            state.gathered.sort(key=lambda event: (event.at, event.id))
        return found

    def settled_until(self, rule: str, but: ShardId) -> int | None:
        with self.database.reading() as connection:
            return settled_until(connection, rule, but)

    def own_gauge(self, rule: str, shard: int) -> Gauge:
        """What this node last reported of one spool."""
        query = "SELECT gauge FROM progress WHERE rule = ? AND node = ? AND shard = ?"
        with self.database.reading(once=True) as connection:
            return decode_gauge(connection.value(query, rule, self.node, shard) or "{}")

    def pending_by_node(self) -> Counter[str]:
        pending = Counter[str]()
        spools = f"SELECT rule, node, batched, gauge FROM progress WHERE {HAS_SPOOL}"
        with self.database.reading() as connection:
            rows = connection.rows(spools)
            for _, node, batched, gauge in rows:
                pending[node] += max(decode_gauge(gauge).spooled - batched, 0)
            for some in portions(list({row[0] for row in rows})):
                for run in open_runs(connection, some):
                    pending[run.node] += run.pending
        return pending

    def forget_node(self, node: str) -> None:
        """Remove a lost node. Its message counts stay, so its messages stay pending for good."""
        with self.database.writing() as connection:
            for worker in connection.column("SELECT id FROM workers WHERE node = ?", node):
                self._remove(connection, worker)
            connection.run("DELETE FROM nodes WHERE id = ?", node)
            for table in ("file_faults", "commands", "identities"):
                connection.run(f"DELETE FROM {table} WHERE node = ?", node)
            shards = connection.rows("SELECT rule, shard, gauge FROM progress WHERE node = ?", node)
            for rule, shard, gauge in shards:
                old = decode_gauge(gauge)
                connection.run(
                    "UPDATE progress SET gauge = ?, problem = '' "
                    "WHERE rule = ? AND node = ? AND shard = ?",
                    *(encode(Gauge(old.spooled, old.duplicates, old.filtered)), rule, node, shard),
                )

    @staticmethod
    def _remove(connection: Connection, worker: str) -> None:
        connection.run("DELETE FROM workers WHERE id = ?", worker)
        connection.run("UPDATE agendas SET holder = NULL WHERE holder = ?", worker)
