"""The datasets that rules write. They are opened in this process, with its environment."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ruleweir.language.secrets import mask
from ruleweir.replies import ColumnView, ContentsView, DatasetView, Dialect, FileView, PartitionView
from ruleweir.service.base import ServiceBase
from ruleweir.service.run_views import iso

if TYPE_CHECKING:
    from ruleweir.action import Context, Dataset
    from ruleweir.action.contents import Contents

_MOST_LATEST = 10
_MOST_RESCUED = 20


class DatasetService(ServiceBase):
    def dataset(
        self, name: str, dataset: str = ""
    ) -> AbstractContextManager[tuple["Dataset", "Context"]]:
        from ruleweir.action import Dataset

        return self._opened(name, dataset, Dataset)

    @contextmanager
    def _opened(self, name: str, dataset: str, kind: type[Any]) -> Iterator[tuple[Any, "Context"]]:
        from ruleweir.log.notices import NoticeBoard
        from ruleweir.rules.datasets import open_dataset

        rule, cancelled = self._find(name).rule.name, threading.Event()
        with (
            closing(NoticeBoard(self.store, self.clock)) as notices,
            open_dataset(self.store, notices, cancelled, rule, dataset, kind=kind) as opened,
        ):
            yield opened

    def datasets(self, name: str) -> list[DatasetView]:
        """List those of a rule's datasets whose files or columns can be asked for."""
        from ruleweir.action import Dataset
        from ruleweir.action.contents import ListsContents
        from ruleweir.rules.catalog import action_class
        from ruleweir.rules.datasets import datasets_of
        from ruleweir.rules.stored import rule_of

        return [
            DatasetView(one.id, one.name, one.spec.type, issubclass(kind, Dataset))
            for one in datasets_of(rule_of(self._find(name).rule))
            if issubclass(kind := action_class(one.spec.type), Dataset | ListsContents)
        ]

    def contents(self, name: str, *, dataset: str = "") -> ContentsView:
        from ruleweir.action.contents import ListsContents

        with self._opened(name, dataset, ListsContents) as (found, context):
            return _contents_view(found.contents(context, _MOST_LATEST))

    def columns(self, name: str, *, dataset: str = "") -> list[ColumnView]:
        with self.dataset(name, dataset) as (found, context):
            return [
                ColumnView(one.name, one.type, iso(one.since or None), one.partition)
                for one in found.columns(context)
            ]

    def ddl(self, name: str, dialect: Dialect, *, dataset: str = "") -> str:
        with self.dataset(name, dataset) as (found, context):
            return found.ddl(context, dialect)

    def peek(self, name: str, count: int = 10, *, dataset: str = "") -> list[dict[str, Any]]:
        with self.dataset(name, dataset) as (found, context):
            return found.peek(context, count)

    def compact(
        self,
        name: str,
        *,
        partitions: Sequence[str] = (),
        size: int = 128 * 2**20,
        dataset: str = "",
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> str:
        with self.dataset(name, dataset) as (found, context):
            return _interruptible(
                lambda: found.compact(context, partitions, size, on_progress), context.cancelled
            )

    def repair(
        self,
        name: str,
        *,
        dataset: str = "",
        on_progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> str:
        with self.dataset(name, dataset) as (found, context):
            return _interruptible(lambda: found.repair(context, on_progress), context.cancelled)


def _contents_view(contents: "Contents") -> ContentsView:
    counts, sizes = Counter[str](), Counter[str]()
    for file in contents.files:
        counts[file.partition] += 1
        sizes[file.partition] += file.size
    partitions = sorted(filter(None, counts), reverse=True)
    return ContentsView(
        mask(contents.location),
        counts.total(),
        sizes.total(),
        len(partitions),
        [FileView(one.name, one.size, one.rows, iso(one.written_at)) for one in contents.latest],
        [PartitionView(name, counts[name], sizes[name]) for name in partitions[:_MOST_LATEST]],
        dict(Counter(contents.rescued).most_common(_MOST_RESCUED)),
    )


def _interruptible(work: Callable[[], str], cancelled: threading.Event) -> str:
    """Run the work. Ctrl-C asks it to stop and waits, so that no file swap is left half done."""
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(1, "upkeep") as worker:
        job = worker.submit(work)
        try:
            return job.result()
        finally:
            cancelled.set()
            while not job.done():
                with suppress(KeyboardInterrupt):
                    wait([job])
