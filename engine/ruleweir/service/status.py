"""Each rule's status: its message counts, its problem and its notices."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ruleweir.adapters.spool.spool import read_totals
from ruleweir.adapters.store.rules import RuleSnapshot, ShardSnapshot
from ruleweir.adapters.store.waiting_room import WAITING_LETTERS
from ruleweir.core.troubles import hold_up, last_failure
from ruleweir.model import Gauge, Lifecycle, ShardId
from ruleweir.replies import NoticeView, Page, RuleStatus
from ruleweir.service.base import page_size
from ruleweir.service.notices import NoticeService


class NodeBacklog(NamedTuple):
    """What one node still has to do."""

    pending: int
    parked: int
    takes_more: bool

    @property
    def is_at_rest(self) -> bool:
        return not self.takes_more and self.pending == self.parked

    @property
    def is_empty(self) -> bool:
        return not self.takes_more and not self.pending


class StatusService(NoticeService):
    def statuses(self) -> list[RuleStatus]:
        return self.statuses_of(self.store.snapshots())

    def status_page(self, *, cursor: str = "", limit: int = 50) -> Page[RuleStatus]:
        found = self.store.snapshots(after=cursor, limit=page_size(limit) + 1)
        return Page(
            self.statuses_of(found[:limit]),
            found[limit - 1].rule.name_key if found[limit:] else None,
        )

    def status(self, name: str) -> RuleStatus:
        return self.statuses_of([self._find(name)])[0]

    def node_backlog(self) -> NodeBacklog:
        node = self.store.node
        workers = [one for one in self._living(self.store.roster()[1]) if one.node == node]
        statuses = [worker.status for worker in workers]
        done = [one for one in statuses if one.started and one.draining and not one.unready]
        pending = parked = 0
        for snapshot in self.store.snapshots():
            runs = [run for run in snapshot.open_runs if run.node == node]
            pending += sum(one.unbatched for one in self.shards_of(snapshot) if one.id.node == node)
            pending += sum(run.pending for run in runs)
            parked += sum(run.pending for run in runs if run.parked)
        return NodeBacklog(pending, parked, not workers or len(done) < workers[0].share.of)

    def statuses_of(self, snapshots: Sequence[RuleSnapshot]) -> list[RuleStatus]:
        faults, absent = self.store.file_faults(), self._absent_nodes()
        notices = self.notices_of([snapshot.rule.key for snapshot in snapshots])
        full, waiting = self.state.disk_trouble(), self.store.load(WAITING_LETTERS)[1] or {}
        disk = {key: self.state.disk_trouble(needed) for key, needed in waiting.items()}
        return [
            self._status(one, faults, absent, notices[one.rule.key], disk.get(one.rule.key, full))
            for one in snapshots
        ]

    def shards_of(self, snapshot: RuleSnapshot) -> list[ShardSnapshot]:
        rule, shards = snapshot.rule, {one.id: one for one in snapshot.shards}
        for shard in range(rule.shards) if self.reads_spools and rule.has_spool else ():
            shard_id = ShardId(self.store.node, shard)
            known = shards.get(shard_id) or ShardSnapshot(shard_id, 0, Gauge(), "")
            # Read after the store, so the spool is never behind the runs that were made from it.
            found = read_totals(self.state.spool_of(rule.key, shard))
            spooled, duplicates, filtered, _ = found.at_least(known.gauge)
            exact = replace(known.gauge, spooled=spooled, duplicates=duplicates, filtered=filtered)
            shards[shard_id] = known._replace(gauge=exact)
        return list(shards.values())

    def _absent_nodes(self) -> dict[str, str]:
        """The other nodes that are not running, each with how to name it."""
        if not self.store.is_shared:
            return {}
        nodes, workers = self.store.roster()
        up = {self.store.node, *(worker.node for worker in self._living(workers))}
        return {
            node.id: f"the {'stopped' if node.stopped else 'lost'} node {node.id} on {node.host}"
            for node in nodes
            if node.id not in up
        }

    def _status(
        self,
        snapshot: RuleSnapshot,
        faults: dict[str, str],
        absent: dict[str, str],
        notices: list[NoticeView],
        disk: str,
    ) -> RuleStatus:
        rule, counters, runs = snapshot.rule, snapshot.counters, snapshot.open_runs
        shards, by_node = self.shards_of(snapshot), dict[str, int]()
        for one in shards:
            by_node[one.id.node] = by_node.get(one.id.node, 0) + one.unbatched
        unbatched = sum(by_node.values())
        for run in runs:
            by_node[run.node] = by_node.get(run.node, 0) + run.pending
        duplicates = sum(one.gauge.duplicates for one in shards)
        filtered = sum(one.gauge.filtered for one in shards)
        parked = [run for run in runs if run.parked]
        troubles = [one.problem for one in shards if one.problem and one.id.node not in absent]
        stranded = (
            f"{words} holds {by_node[node]:,} of its messages. Start it, or run `ruleweir drain` "
            "on its state directory."
            for node, words in absent.items()
            if by_node.get(node)
        )
        troubles = troubles or [run.reason for run in parked[-1:]]
        if rule.lifecycle is Lifecycle.ACTIVE:
            troubles = troubles or [last_failure(snapshot.last_outcome, rule.changed_at)]
        elif not (runs or unbatched):
            troubles = []  # Nothing is left to go wrong, and no later run would clear them.
        held_up = hold_up(runs, snapshot.newest_run, self.clock()) if runs else ""
        problems = [faults.get(rule.source), *troubles, held_up]
        return RuleStatus(
            name=rule.name,
            status=rule.status,
            received=counters.batched + unbatched + counters.unspooled + duplicates + filtered,
            done=counters.done,
            filtered=filtered + counters.untaken,
            duplicates=duplicates + counters.repeats,
            dead_letters=counters.dead_letters,
            pending=sum(by_node.values()),
            parked=sum(run.pending for run in parked),
            rescued=counters.rescued,
            throttled=counters.throttled,
            runs=counters.runs,
            problem="; ".join(dict.fromkeys(filter(None, [disk, *problems, *stranded]))),
            notices=notices,
        )
