"""Finding the rows that a rule made earlier from the same source partitions."""

import pyarrow as pa
import pyarrow.compute as pc

from ruleweir.action import Context
from ruleweir_actions.parquet.encode.encoder import Encoder
from ruleweir_actions.tables.commits import TablePlan
from ruleweir_actions.tables.files import digest, rows_of, tag_of, write_files
from ruleweir_actions.tables.format import Commit, DataFile, Snapshot
from ruleweir_actions.tables.rewriting import UNKNOWN_TAG
from ruleweir_actions.tables.schema import MADE_FROM


def tags_of(context: Context) -> list[str]:
    """Return a tag for each of the run's sources. Its own rows get the first."""
    return [digest(context.rule_key, source) for source in context.sources]


def files_tagged(snapshot: Snapshot | None, tags: list[str]) -> list[DataFile]:
    return [file for file in snapshot.files() if tag_of(file) in tags] if snapshot else []


def removal(
    snapshot: Snapshot, encoder: Encoder, context: Context, plan: TablePlan
) -> Commit | None:
    """Return the commit that removes the earlier rows. None if they are newer than this run's."""
    tags = plan.replaces
    marks = {f"ruleweir.source.{tag}": plan.read_at for tag in tags}
    earlier = [found for name in marks if (found := snapshot.mark(name)) is not None]
    if max(earlier, default=0) > plan.read_at:
        return None
    added, removed, replaced = list[DataFile](), list[DataFile](), pa.array(tags)
    for file in snapshot.files() if earlier else ():
        if (tag := tag_of(file)) in tags:
            removed.append(file)
        elif tag in (None, UNKNOWN_TAG) and _holds(snapshot, file, replaced):
            # Another engine has merged our files, so only the rows themselves tell.
            rest = (
                rows.filter(pc.invert(pc.is_in(rows[MADE_FROM], replaced)))
                for rows in rows_of(snapshot, file)
            )
            added += write_files(
                snapshot, encoder, context, file.values, rest, UNKNOWN_TAG, rewritten=True
            )
            removed.append(file)
    return Commit(added, removed, marks)


def _holds(snapshot: Snapshot, file: DataFile, tags: pa.Array) -> bool:
    return MADE_FROM in snapshot.schema.names and any(
        MADE_FROM in rows.column_names
        and pc.any(pc.is_in(rows[MADE_FROM].cast(tags.type), tags)).as_py()
        for rows in snapshot.read(file, [MADE_FROM])
    )
