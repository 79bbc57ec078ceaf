"""A rule's transform and an action's, as one."""

from ruleweir.records.schema.columns import RESCUED
from ruleweir.records.transform.base import Job, Transform
from ruleweir.records.transform.tables import HeldRecords, Records, Shelf


class Chained(Transform):
    """Runs one transform over another's result, so that a fault is traced back to a message."""

    def __init__(self, first: Transform, second: Transform) -> None:
        self.metadata = first.metadata
        self.names_rescued = first.names_rescued or second.names_rescued
        self._first, self._second = first, second

    def run(self, records: Records, job: Job) -> Shelf:
        return self._second.run(self._first.run(records, job), job)

    def fields_read(self, records: Records, job: Job) -> list[str] | None:
        first = self._first.fields_read(records, job)
        between = self._first.run(records, job).schema
        if RESCUED not in between.names:
            return first
        if (second := self._second.fields_read(HeldRecords(between, []), job)) is None:
            return None
        # A field that the first does not pass on by name may be in any column that it computes.
        used = records.schema.names if first is None else first
        return second + [path for path in used if path.partition(".")[0] not in between.names]

    def hides(self, field: str) -> bool:
        return self._first.hides(field) or self._second.hides(field)
