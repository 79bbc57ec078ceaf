"""Which process serves a rule, and which node should hold its lease.

Every worker works this out alone, by rendezvous hashing. If two disagree for a moment, the lease
in the store decides.
"""

from collections.abc import Iterable, Sequence

from xxhash import xxh3_64_intdigest

from ruleweir.model import Share, Worker


def serves(share: Share, rule: str, shard: int = 0) -> bool:
    """Whether a process handles this shard. A rule's shards are spread over the processes."""
    return share.of == 1 or (xxh3_64_intdigest(rule.encode()) + shard) % share.of == share.number


def takers(rule: str, workers: Iterable[Worker]) -> list[Worker]:
    """Return the workers that could take a rule's lease now."""
    return [
        worker
        for worker in workers
        if worker.status.started
        and not worker.status.draining
        and rule not in worker.status.refuses
        and serves(worker.share, rule)
    ]


def nodes_with(rule: str, workers: Sequence[Worker]) -> set[str]:
    """Return the nodes that are up and can load a rule."""
    refusing = {worker.node for worker in workers if rule in worker.status.refuses}
    return {worker.node for worker in workers} - refusing


def favourite(rule: str, workers: Iterable[Worker]) -> Worker | None:
    """Return the worker that should hold a rule's lease. Few change when a node comes or goes."""
    return max(
        takers(rule, workers),
        key=lambda worker: xxh3_64_intdigest(f"{worker.node} {rule}".encode()),
        default=None,
    )
