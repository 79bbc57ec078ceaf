"""The columns and first rows of each transform's result, which `ruleweir try` shows."""

from ruleweir.records.row_chunk import json_rows
from ruleweir.records.schema.arrays import column_of
from ruleweir.records.transform.base import Job, Transform
from ruleweir.records.transform.tables import HeldRecords, Records, Shelf
from ruleweir.replies import TransformSample

_MOST_ROWS = 20
_MOST_BYTES = 2**20


class Sampled(Transform):
    """A transform that keeps a sample of its latest result that had rows, under its place."""

    def __init__(self, inner: Transform, place: str, samples: dict[str, TransformSample]) -> None:
        self.metadata, self.names_rescued = inner.metadata, inner.names_rescued
        self._inner, self._place, self._samples = inner, place, samples

    def run(self, records: Records, job: Job) -> Shelf:
        result = self._inner.run(records, job)
        is_search = isinstance(records, HeldRecords)  # For the message that made it fail.
        if not is_search and (result.rows or self._place not in self._samples):
            columns = {field.name: column_of(field.type).sql() for field in result.schema}
            self._samples[self._place] = TransformSample(self._place, columns, _first_rows(result))
        return result

    def fields_read(self, records: Records, job: Job) -> list[str] | None:
        return self._inner.fields_read(records, job)

    def hides(self, field: str) -> bool:
        return self._inner.hides(field)


def _first_rows(result: Shelf) -> list[dict[str, object]]:
    rows: list[dict[str, object]] = []
    weight = 0
    for batch in result.batches():
        for row in (batch[at : at + 1] for at in range(len(batch))):
            if len(rows) == _MOST_ROWS or (weight := weight + row.nbytes) > _MOST_BYTES:
                return rows
            rows += json_rows(row)
    return rows
