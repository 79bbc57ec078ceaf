"""The base of actions that write files, each of which appears whole and once."""

import posixpath
import secrets
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ruleweir.action import (
    Cancelled,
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
from ruleweir_actions.storage.filesystem import FileSystem, ObjectStore, Upload
from ruleweir_actions.storage.location import Location
from ruleweir_actions.storage.settings import FileSettings

_MOST_NAMED = 3
_STORAGE_FIELDS = FileSettings.model_fields.keys() - {"file_name", "dataset"}


class Draft(msgspec.Struct, omit_defaults=True):
    """A complete file that no reader sees yet: it has a hidden name, or is an upload."""

    hidden: str = ""
    rows: int = 0
    directory: str = ""
    """Where it belongs, below the action's own."""
    moved: int = 0
    """How many milliseconds its `{epoc}` has moved on, because the name was taken."""
    upload: Upload | None = None
    tag: str = ""
    """Goes in its name, with its run's key, so that a later run can find and replace it."""


class CommitPlan(msgspec.Struct, frozen=True):
    """What `prepare` stores for `commit`: the drafts, and where they were written."""

    location: str
    rule: str
    drafts: list[Draft]
    sweep: bool
    """An earlier attempt may have left a draft behind."""
    notes: dict[str, Any]


S = TypeVar("S", bound=FileSettings)


class FileWritingAction(TwoPhaseAction[S]):
    """A subclass writes drafts in `prepare`, and returns their `plan`. `commit` reveals them."""

    extension: str
    takes_rows = True

    def __init__(self, settings: S) -> None:
        super().__init__(settings)
        self.location = Location.parse(settings.url)
        self.files = open_filesystem(self.location, settings)
        self.ahead = self.files.ahead
        self._uploads = self.files.uploads if isinstance(self.files, ObjectStore) else None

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

    def write_draft(
        self, context: Context, pieces: Iterable[bytes], directory: str = "", tag: str = ""
    ) -> Draft:
        """Write a file for that directory where no reader looks. The caller sets its `rows`."""
        if self._uploads:
            name = self._name(context, context.rule, Draft(directory=directory, tag=tag))
            upload = self._uploads.begin(name, pieces, context.idempotency_key)
            if context.cancelled.is_set():
                self._uploads.abort(upload)
                raise Cancelled("the attempt was cancelled")
            return Draft(directory=directory, upload=upload)
        hidden = f"{_prefix(context)}{secrets.token_hex(6)}.tmp"
        self.write_checked(context, hidden, pieces)
        return Draft(hidden, directory=directory, tag=tag)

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
        plan = data if isinstance(data, CommitPlan) else msgspec.convert(data, CommitPlan)
        if not self.reveal(context, plan):
            return Prepared(plan)
        return self.committed(context, plan, self.result(context, plan))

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
        # A missing draft was renamed before, even if a reader has since moved the file.
        blocked = [
            draft
            for draft in plan.drafts
            if draft.hidden
            and not self.files.rename(draft.hidden, self._name(context, plan.rule, draft))
            and self.files.size(draft.hidden) is not None
        ]
        for draft in blocked:
            self._find_free_name(context, plan, draft)
        if blocked:
            return False
        for entry in self.files.entries(prefix=_prefix(context)) if plan.sweep else ():
            self.files.delete(entry.name)
        return True

    def discard(self, context: Context, plan: CommitPlan) -> None:
        """Drop the drafts that have not been revealed."""
        for draft in plan.drafts:
            if self._uploads and draft.upload:
                self._uploads.abort(draft.upload)
        for entry in self.files.entries(prefix=_prefix(context)):
            self.files.delete(entry.name)

    def committed(self, context: Context, plan: CommitPlan, result: Result) -> Result:
        """The last step of a commit, which may be repeated like the rest."""
        return result

    def result(self, context: Context, plan: CommitPlan) -> Result:
        names = [self._name(context, plan.rule, draft) for draft in plan.drafts]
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


def _prefix(context: Context) -> str:
    return f"{DRAFT_PREFIX}{context.idempotency_key}."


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
