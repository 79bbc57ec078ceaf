"""The base of actions that write files, each of which appears whole and once."""

import posixpath
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ruleweir.action import (
    Batch,
    Context,
    NeedsAttention,
    Partition,
    Prepared,
    Result,
    TwoPhaseAction,
    Unavailable,
)
from ruleweir.language.time_placeholders import time_scope
from ruleweir_actions.storage import naming
from ruleweir_actions.storage.checking import DRAFT_PREFIX as DRAFT_PREFIX
from ruleweir_actions.storage.checking import try_writing, write_checked
from ruleweir_actions.storage.drafts import Draft, DraftWriter, draft_prefix
from ruleweir_actions.storage.filesystem import FileSystem, ObjectStore, SharesSyncs
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings

_MOST_NAMED = 3
_STORAGE_FIELDS = FileSettings.model_fields.keys() - {"file_name", "dataset"}


class CommitPlan(msgspec.Struct, frozen=True):
    """What `prepare` stores for `commit`: the drafts, and where they were written."""

    location: str
    rule: str
    drafts: list[Draft]
    sweep: bool
    """An earlier attempt may have left a draft behind."""
    notes: dict[str, Any]


class Revealed(NamedTuple):
    """A batch whose files have their names."""

    context: Context
    plan: CommitPlan
    result: Result


S = TypeVar("S", bound=FileSettings)


class FileWritingAction(TwoPhaseAction[S]):
    """A subclass writes drafts in `draft`, and returns their `plan`. `commit` reveals them."""

    extension: str
    takes_rows = True

    def __init__(self, settings: S) -> None:
        super().__init__(settings)
        self.location = Location.parse(settings.url)
        self.files = open_filesystem(self.location, settings)
        self.ahead = self.files.ahead
        self._uploads = self.files.uploads if isinstance(self.files, ObjectStore) else None
        self._sharing = self.files if isinstance(self.files, SharesSyncs) else None
        self.works_in_groups = self._sharing is not None

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any]:
        kept = {
            key: value
            for key, value in parameters.items()
            if cls.Settings.field_of(key) not in _STORAGE_FIELDS
        }
        return kept | {"url": str(directory)}

    @classmethod
    def datasets(cls, settings: S, rule: str) -> list[str]:
        return [settings.dataset or rule]

    @classmethod
    def target(cls, settings: S) -> Hashable:
        access = sorted(_STORAGE_FIELDS - {"url", "io_timeout"})
        return Location.parse(settings.url).identity, *(getattr(settings, key) for key in access)

    def check(self, context: Context) -> str:
        return try_writing(self.files, self.location, context)

    def close(self) -> None:
        self.files.close()

    @abstractmethod
    def draft(self, context: Context, batch: Batch, writer: DraftWriter) -> Prepared:
        """Write one batch's files."""

    def prepare(self, context: Context, batch: Batch) -> Prepared:
        return self.prepare_group([(context, batch)])[0]

    def prepare_group(self, calls: Sequence[tuple[Context, Batch]]) -> list[Prepared]:
        batches = self.read_ahead(calls)
        with self.draft_writer() as writer:
            return [self.draft(context, next(batches), writer) for context, _ in calls]

    def read_ahead(self, calls: Sequence[tuple[Context, Batch]]) -> Iterator[Batch]:
        """The batches of a group. A subclass may do here what costs less for several at once."""
        return (batch for _, batch in calls)

    def draft_writer(self) -> DraftWriter:
        def name_of(context: Context, draft: Draft) -> str:
            return self._name(context, context.rule, draft)

        return DraftWriter(self.files, self.location, self._uploads, name_of, self._sharing)

    def write_checked(self, context: Context, name: str, pieces: Iterable[bytes]) -> None:
        write_checked(self.files, self.location, context, name, pieces)

    def plan(
        self, context: Context, drafts: list[Draft], notes: dict[str, Any] | None = None
    ) -> CommitPlan:
        """The data of this action's `Prepared`."""
        return CommitPlan(
            self.location.identity, context.rule, drafts, context.repeated, notes or {}
        )

    def commit(self, context: Context, data: Any) -> Result | Prepared:
        plan = plan_of(data)
        if not self.reveal(context, plan):
            return Prepared(plan)
        return self.committed([Revealed(context, plan, self.result(context, plan))])[0]

    def commit_group(self, calls: Sequence[tuple[Context, Any]]) -> list[Result]:
        plans = ((context, plan_of(data)) for context, data in calls)
        usual = list(takewhile(lambda one: self.needs_only_renaming(*one), plans))
        names = [self._names(*one) for one in usual]
        hidden = (draft.hidden for _, plan in usual for draft in plan.drafts)
        renamed = self._rename_all(list(zip(hidden, chain.from_iterable(names), strict=True)))
        revealed = [
            Revealed(context, plan, self._result(context, plan, own))
            for (context, plan), own, end in zip(
                usual, names, accumulate(map(len, names)), strict=True
            )
            if end <= renamed
        ]
        return self.committed(revealed) if revealed else []

    def needs_only_renaming(self, context: Context, plan: CommitPlan) -> bool:
        return plan.location == self.location.identity and not plan.sweep

    def reveal(self, context: Context, plan: CommitPlan) -> bool:
        """Give the drafts their names. False if some were taken, and the plan has new ones."""
        if plan.location != self.location.identity:
            raise NeedsAttention(
                f"this batch was prepared in another directory than {self.location.url()}. Restore "
                "the variable or working directory that the URL depends on, and retry it."
            )
        if self._uploads:
            uploads = [draft.upload for draft in plan.drafts if draft.upload]
            self._uploads.complete(uploads, context.idempotency_key, sweep=plan.sweep)
        drafts = [draft for draft in plan.drafts if draft.hidden]
        pairs = [(draft.hidden, self._name(context, plan.rule, draft)) for draft in drafts]
        renamed = self._rename_all(pairs)
        # A missing draft was renamed before, even if a reader has since moved the file.
        blocked = [
            draft
            for draft, pair in zip(drafts[renamed:], pairs[renamed:], strict=True)
            if not self.files.rename(*pair) and self.files.size(draft.hidden) is not None
        ]
        for draft in blocked:
            self._find_free_name(context, plan, draft)
        if blocked:
            return False
        for entry in self.files.entries(prefix=draft_prefix(context)) if plan.sweep else ():
            self.files.delete(entry.name)
        return True

    def discard(self, context: Context, plan: CommitPlan) -> None:
        """Drop the drafts that have not been revealed."""
        for draft in plan.drafts:
            if self._uploads and draft.upload:
                self._uploads.abort(draft.upload)
        for entry in self.files.entries(prefix=draft_prefix(context)):
            self.files.delete(entry.name)

    def committed(self, batches: Sequence[Revealed]) -> list[Result]:
        """The last step of a commit, which may be repeated like the rest."""
        return [one.result for one in batches]

    def result(self, context: Context, plan: CommitPlan) -> Result:
        return self._result(context, plan, self._names(context, plan))

    def _rename_all(self, pairs: list[tuple[str, str]]) -> int:
        return self._sharing.rename_all(pairs) if self._sharing and pairs else 0

    def _names(self, context: Context, plan: CommitPlan) -> list[str]:
        """Most of a batch's files differ only in their directories."""
        bases: dict[tuple[int, str], str] = {}
        names = []
        for draft in plan.drafts:
            if draft.upload or (key := (draft.moved, draft.tag)) not in bases:
                name = self._name(context, plan.rule, draft)
                bases[draft.moved, draft.tag] = name.rpartition("/")[2]
            else:
                name = posixpath.join(draft.directory, bases[key])
            names.append(name)
        return names

    def _result(self, context: Context, plan: CommitPlan, names: list[str]) -> Result:
        urls, rows = list(map(self.location.url, names)), sum(draft.rows for draft in plan.drafts)
        where = ", ".join(urls)
        if len(urls) > _MOST_NAMED:
            where = f"{len(urls)} files in {self.location.url()}"
        text = f"wrote {rows} {'row' if rows == 1 else 'rows'} to {where}"
        (dataset,) = self.datasets(self.settings, context.rule)
        return Result(
            text if urls else "no rows to write",
            data={"files": urls, "rows": rows},
            partitions=list(map(Partition, [dataset] * len(names), names, urls)),
        )

    def _find_free_name(self, context: Context, plan: CommitPlan, draft: Draft) -> None:
        if self.files.size(self._name(context, plan.rule, draft)) is None:
            raise Unavailable(f"{self.location.url(draft.hidden)} could not be renamed")
        while self.files.size(self._name(context, plan.rule, draft)) is not None:
            draft.moved += 1

    def _name(self, context: Context, rule: str, draft: Draft) -> str:
        if draft.upload:
            return draft.upload.name
        has_key = draft.tag or not self.files.renames_atomically
        name = naming.render(
            self.settings.file_name,
            rule=rule,
            run=context.run_id,
            times=time_scope(
                context.logical_time, context.period_start, context.period_end, context.timezone
            ),
            moved=draft.moved,
            extension=self.extension,
            suffix=f"{draft.tag}_{context.idempotency_key}" if has_key else "",
        )
        return posixpath.join(draft.directory, name)


def plan_of(data: Any) -> CommitPlan:
    return data if isinstance(data, CommitPlan) else msgspec.convert(data, CommitPlan)


def open_filesystem(location: Location, settings: FileSettings) -> FileSystem:
    """Import only the client that the URL needs, since each is slow to load."""
    if location.scheme == "file":
        from ruleweir_actions.storage.local import LocalFiles

        return LocalFiles(location, settings)
    if location.scheme == "hdfs":
        from ruleweir_actions.storage.hdfs_rpc import HdfsFiles

        return HdfsFiles(location, settings)
    if location.scheme == "s3":
        from ruleweir_actions.storage.s3 import S3Files

        return S3Files(location, settings)
    from ruleweir_actions.storage.webhdfs import WebHdfsFiles

    return WebHdfsFiles(location, settings)
