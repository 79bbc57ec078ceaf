"""The datasets that rules write. They are opened in this process, with its environment."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ruleweir.model import to_iso
from ruleweir.replies import ColumnView, Dialect
from ruleweir.service.base import ServiceBase

if TYPE_CHECKING:
    from ruleweir.action import Context, Dataset


class DatasetService(ServiceBase):
    @contextmanager
    def dataset(self, name: str, dataset: str = "") -> Iterator[tuple["Dataset", "Context"]]:
        from ruleweir.log.notices import NoticeBoard
        from ruleweir.rules.datasets import open_dataset

        rule = self._find(name).rule.name
        with (
            closing(NoticeBoard(self.store, self.clock)) as notices,
            open_dataset(self.store, notices, threading.Event(), rule, dataset) as opened,
        ):
            yield opened

    def columns(self, name: str, *, dataset: str = "") -> list[ColumnView]:
        with self.dataset(name, dataset) as (found, context):
            return [
                ColumnView(one.name, one.type, to_iso(one.since), one.partition)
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
