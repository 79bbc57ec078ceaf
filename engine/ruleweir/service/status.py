"""Each rule's books."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ruleweir.adapters.spool.spool import read_totals
from ruleweir.adapters.store.room import WAITING_LETTERS
from ruleweir.adapters.store.rules import RuleSnapshot, ShardSnapshot
from ruleweir.model import Gauge, ShardId
from ruleweir.replies import NoticeView, Page, RuleStatus
from ruleweir.service.base import page_size
from ruleweir.service.notices import Notices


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


class Statuses(Notices):
    def statuses(self) -> list[RuleStatus]:
        return self.books_of(self.store.standings())

    def books(self, *, cursor: str = "", limit: int = 50) -> Page[RuleStatus]:
        found = self.store.standings(after=cursor, limit=page_size(limit) + 1)
        return Page(
            self.books_of(found[:limit]), found[limit - 1].rule.name_key if found[limit:] else None
        )

    def status(self, name: str) -> RuleStatus:
        return self.books_of([self._find(name)])[0]

    def holding(self) -> NodeBacklog:
        node = self.store.node
        workers = [one for one in self._living(self.store.roster()[1]) if one.node == node]
        offers = [worker.offer for worker in workers]
        done = [one for one in offers if one.started and one.draining and not one.unready]
        pending = parked = 0
        for standing in self.store.standings():
            runs = [run for run in standing.open_runs if run.node == node]
            pending += sum(
                one.unbatched for one in self.seats_of(standing) if one.seat.node == node
            )
            pending += sum(run.pending for run in runs)
            parked += sum(run.pending for run in runs if run.parked)
        return NodeBacklog(pending, parked, not workers or len(done) < workers[0].share.of)

    def books_of(self, standings: Sequence[RuleSnapshot]) -> list[RuleStatus]:
        faults, absent = self.store.file_faults(), self._absent_nodes()
        notices = self.notices_of([standing.rule.key for standing in standings])
        full, waiting = self.state.disk_trouble(), self.store.load(WAITING_LETTERS)[1] or {}
        disk = {key: self.state.disk_trouble(needed) for key, needed in waiting.items()}
        return [
            self._status(one, faults, absent, notices[one.rule.key], disk.get(one.rule.key, full))
            for one in standings
        ]

    def seats_of(self, standing: RuleSnapshot) -> list[ShardSnapshot]:
        rule, seats = standing.rule, {one.seat: one for one in standing.seats}
        for shard in range(rule.shards) if self.reads_spools and rule.has_spool else ():
            seat = ShardId(self.store.node, shard)
            known = seats.get(seat) or ShardSnapshot(seat, 0, Gauge(), "")
            # Read after the store, so the spool is never behind the runs that were made from it.
            found = read_totals(self.state.spool_of(rule.key, shard))
            spooled, duplicates, filtered, _ = found.at_least(known.gauge)
            exact = replace(known.gauge, spooled=spooled, duplicates=duplicates, filtered=filtered)
            seats[seat] = known._replace(gauge=exact)
        return list(seats.values())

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
        standing: RuleSnapshot,
        faults: dict[str, str],
        absent: dict[str, str],
        notices: list[NoticeView],
        disk: str,
    ) -> RuleStatus:
        rule, progress, runs = standing.rule, standing.progress, standing.open_runs
        seats, held = self.seats_of(standing), dict[str, int]()
        for one in seats:
            held[one.seat.node] = held.get(one.seat.node, 0) + one.unbatched
        unbatched = sum(held.values())
        for run in runs:
            held[run.node] = held.get(run.node, 0) + run.pending
        duplicates = sum(one.gauge.duplicates for one in seats)
        filtered = sum(one.gauge.filtered for one in seats)
        parked = [run for run in runs if run.parked]
        troubles = [one.problem for one in seats if one.problem and one.seat.node not in absent]
        stranded = (
            f"{words} holds {held[node]:,} of its messages. Start it, or run `ruleweir drain` on "
            "its state directory."
            for node, words in absent.items()
            if held.get(node)
        )
        problems = [faults.get(rule.source), *(troubles or [r.reason for r in parked[-1:]])]
        return RuleStatus(
            name=rule.name,
            status=rule.status,
            received=progress.batched + unbatched + progress.unspooled + duplicates + filtered,
            done=progress.done,
            filtered=filtered,
            duplicates=duplicates + progress.repeats,
            dead_letters=progress.dead_letters,
            pending=sum(held.values()),
            parked=sum(run.pending for run in parked),
            rescued=progress.rescued,
            runs=progress.runs,
            problem="; ".join(dict.fromkeys(filter(None, [disk, *problems, *stranded]))),
            notices=notices,
        )
