"""Operations on recent messages, dead letters and datasets."""

from typing import Annotated, Any

from fastapi import Path, Query
from pydantic import Field

from ruleweir.api.router import LARGEST_ID, Limit, Name, Router, Wait
from ruleweir.api.runs import PATIENCE, carried_out
from ruleweir.app import Engine
from ruleweir.replies import (
    ColumnView,
    ContentsView,
    DatasetView,
    Dialect,
    LetterCount,
    LetterView,
    Page,
    Receipt,
    Tail,
)

Ids = Annotated[
    tuple[Annotated[int, Field(ge=1, le=LARGEST_ID)], ...], Query(alias="id", max_length=1000)
]
Last = Annotated[int, Query(ge=0, le=LARGEST_ID, description="Leave out those with a higher id.")]


def add_letters(route: Router, engine: Engine) -> None:
    service = engine.service

    @route("GET", "/rules/{name}/messages", "read")
    def tail_messages(name: Name, cursor: str = "", limit: Limit = 100) -> Tail:
        """The newest that the rule was delivered, decoded. It still gets them all."""
        return service.tail(name, cursor=cursor, limit=limit)

    @route("GET", "/dead-letters", "read")
    def list_dead_letters(
        rule: str | None = None,
        run: str = "",
        ids: Ids = (),
        whole: bool = False,
        cursor: str = "",
        limit: Limit = 20,
    ) -> Page[LetterView]:
        """Oldest first. Each has only the start of its body, unless `whole` is set."""
        return service.dead_letters(rule, run=run, ids=ids, whole=whole, cursor=cursor, limit=limit)

    @route("GET", "/dead-letters/{number}", "read")
    def get_dead_letter(number: Annotated[int, Path(ge=1, le=LARGEST_ID)]) -> LetterView:
        return service.dead_letter(number)

    @route("GET", "/dead-letter-count", "read")
    def count_dead_letters(
        rule: str | None = None, run: str = "", ids: Ids = (), last: Last = 0
    ) -> LetterCount:
        return service.count_letters(rule, run=run, ids=ids, last=last)

    @route("POST", "/rules/{name}/dead-letters/replay", "admin")
    async def replay_dead_letters(
        name: Name, run: str = "", ids: Ids = (), last: Last = 0, wait: Wait = PATIENCE
    ) -> Receipt:
        """They go through the rule as it is now."""
        return await carried_out(
            engine, lambda: service.replay(name, run=run, ids=ids, last=last), wait
        )

    @route("DELETE", "/rules/{name}/dead-letters", "admin")
    def purge_dead_letters(name: Name, run: str = "", ids: Ids = (), last: Last = 0) -> int:
        """Delete them for good, and say how many. The message counts still include them."""
        return service.purge(name, run=run, ids=ids, last=last)


def add_datasets(route: Router, engine: Engine) -> None:
    service = engine.service

    @route("GET", "/rules/{name}/datasets", "read")
    def list_datasets(name: Name) -> list[DatasetView]:
        return service.datasets(name)

    @route("GET", "/rules/{name}/contents", "read")
    def get_contents(name: Name, dataset: str = "") -> ContentsView:
        """The files and partitions that a dataset holds now. It lists all of the dataset."""
        return service.contents(name, dataset=dataset)

    @route("GET", "/rules/{name}/columns", "read")
    def list_columns(name: Name, dataset: str = "") -> list[ColumnView]:
        return service.columns(name, dataset=dataset)

    @route("GET", "/rules/{name}/ddl", "read")
    def get_ddl(name: Name, dialect: Dialect = "hive", dataset: str = "") -> str:
        return service.ddl(name, dialect, dataset=dataset)

    @route("GET", "/rules/{name}/rows", "read")
    def list_rows(
        name: Name, count: Annotated[int, Query(ge=1, le=10_000)] = 10, dataset: str = ""
    ) -> list[dict[str, Any]]:
        """The newest that the rule has written."""
        return service.peek(name, count, dataset=dataset)

    @route("POST", "/rules/{name}/compact", "admin")
    def compact_dataset(
        name: Name,
        partitions: Annotated[tuple[str, ...], Query(alias="partition")] = (),
        size: Annotated[int, Query(ge=1, le=LARGEST_ID)] = 128 * 2**20,
        dataset: str = "",
    ) -> str:
        """Merge small files up to `size` bytes. It answers once that is done."""
        return service.compact(name, partitions=partitions, size=size, dataset=dataset)

    @route("POST", "/rules/{name}/repair", "admin")
    def repair_dataset(name: Name, dataset: str = "") -> str:
        """Rewrite the files whose columns have outdated types. It answers once that is done."""
        return service.repair(name, dataset=dataset)
