"""`SummaryAction`: a ready-made grouping query, run as any SQL transform is."""

import math
import threading
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import msgspec
from pydantic import Field

from ruleweir.action import (
    Action,
    ActionSettings,
    BadMessage,
    Batch,
    Context,
    NeedsAttention,
    Result,
    example,
)
from ruleweir.language.expressions import path_expression
from ruleweir.language.fields import OneOrMore
from ruleweir.language.json_text import as_key
from ruleweir.language.rule_model import fault, shown
from ruleweir.model import to_iso, to_millis
from ruleweir.records.transform.base import Job, Transform

if TYPE_CHECKING:
    from ruleweir.records.transform.tables import Shelf

MOST_GROUPS = 100_000
Paths = Annotated[tuple[str, ...], OneOrMore]
_PLACES = 12
_MEASURES = ("sum", "min", "max", "mean")


class SummarySettings(ActionSettings):
    """Count and add up the batch by key. The next action gets a row for each key."""

    model_config = example({"by": "customer.country", "sum": "total", "mean": "total"})

    verbatim: ClassVar = frozenset({"by", *_MEASURES})
    synonyms: ClassVar = {"minimum": "min", "maximum": "max", "groupBy": "by"}

    by: Paths = Field(
        (),
        description="The fields to group by. Write a nested field with dots, as in "
        "customer.country.",
    )
    sum: Paths = Field((), description="The fields to add up. The field total gives sum_total.")
    min: Paths = Field((), description="The fields whose least value to find, as in min_total.")
    max: Paths = Field((), description="The fields whose greatest value to find, as in max_total.")
    mean: Paths = Field((), description="The fields to average, as in mean_total.")

    def outputs(self) -> list[tuple[str, str, str]]:
        """The name, measure and field of each."""
        return [
            (f"{m}_{path.replace('.', '_')}", m, path)
            for m in _MEASURES
            for path in getattr(self, m)
        ]

    def contradictions(self) -> list[Any]:
        names = [
            "count",
            *(path.replace(".", "_") for path in self.by),
            *(name for name, _, _ in self.outputs()),
        ]
        text = 'two fields of a row would have one name. Rename one with "select".'
        return [fault(("by",), text)] * (len(set(names)) < len(names))


class _Totals(NamedTuple):
    """One field's numbers under one key, as the query gives them."""

    numbers: int
    exact: Decimal | None
    rest: float | None
    """The sum of the numbers that are too large or too fine to be added up as decimals."""
    are_whole: bool
    least: str
    greatest: str

    def measure(self, name: str) -> float | None:
        if not self.numbers:
            return None
        if name in ("min", "max"):
            number: float = msgspec.json.decode(self.least if name == "min" else self.greatest)
            return number
        total = Fraction(self.exact or 0)
        if name == "mean":
            return float(total / self.numbers) + (self.rest or 0) / self.numbers
        return int(total) if self.are_whole else float(total) + (self.rest or 0)


def _query(fields: int) -> str:
    """The records hold each number as its text: in `exact_N` if a decimal can take it."""
    totals = (
        f"""count({text}), sum({decimal}), fsum(rest_{at}::DOUBLE),
        bool_and(regexp_full_match({text}, '-?[0-9]+')),
        arg_min({text}, {order}), arg_max({text}, {order})"""
        for at in range(fields)
        for text in [f"coalesce(exact_{at}, rest_{at})"]
        for decimal in [f"exact_{at}::DECIMAL(38, {_PLACES})"]
        for order in [f"row({text}::DOUBLE, {decimal})"]
    )
    columns = ", ".join(["key", "count(*)", *totals])
    return f"SELECT {columns} FROM records GROUP BY key ORDER BY key"


class SummaryAction(Action[SummarySettings]):
    Settings = SummarySettings
    takes_rows = True
    gives_rows = True
    splits_by_key = False

    def __init__(self, settings: SummarySettings) -> None:
        super().__init__(settings)
        self._keys = [path_expression(path, ".").evaluate for path in settings.by]
        self._fields = {
            path: path_expression(path, ".").evaluate for _, _, path in settings.outputs()
        }
        self._query: Transform | None = None
        self._opening = threading.Lock()

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any]:
        return parameters  # It reaches nothing outside.

    def run(self, context: Context, batch: Batch) -> Result:
        rejected: dict[int, str] = {}
        groups = self._groups(context, batch, rejected)
        names, outputs = (
            [path.replace(".", "_") for path in self.settings.by],
            self.settings.outputs(),
        )
        start, end = (to_iso(to_millis(at)) for at in (context.period_start, context.period_end))
        period = {"period_start": start, "period_end": end}
        period = {name: at for name, at in period.items() if name not in names}
        rows = [
            dict(zip(names, msgspec.json.decode(key), strict=True), count=count)
            | {name: totals[path].measure(measure) for name, measure, path in outputs}
            | period
            for key, count, totals in groups
        ]
        text = f"{len(rows)} {'key' if len(rows) == 1 else 'keys'}{self._absences(rows)}"
        return Result(text, rejected, rows, hands_on=True)

    def _absences(self, rows: list[dict[str, Any]]) -> str:
        """A mistyped field would otherwise pass for one that is missing from a few messages."""
        names = {path: path.replace(".", "_") for path in self.settings.by}
        names |= {path: name for name, _, path in self.settings.outputs()}
        absent = [path for path, name in names.items() if all(row[name] is None for row in rows)]
        if not (rows and absent):
            return ""
        fix = ' Write a field without "body.".' * any(path.startswith("body.") for path in absent)
        return f". No message has {' or '.join(map(shown, absent))}.{fix}"

    def _groups(
        self, context: Context, batch: Batch, rejected: dict[int, str]
    ) -> Iterator[tuple[bytes, int, dict[str, _Totals]]]:
        """Each key, in order, with its count and the totals of each field."""
        from ruleweir.records.transform.sql import SqlTransform

        with self._opening:
            self._query = self._query or SqlTransform(
                _query(len(self._fields)), context.state.directory
            )
        job = Job({}, context.cancelled, context.state.scratch)
        width = len(_Totals._fields)
        for part in self._query.run(self._records(batch, job, rejected), job).batches():
            for key, count, *cells in zip(*(one.to_pylist() for one in part.columns), strict=True):
                totals = (_Totals(*cells[at : at + width]) for at in range(0, len(cells), width))
                yield key, count, dict(zip(self._fields, totals, strict=True))

    def _records(self, batch: Batch, job: Job, rejected: dict[int, str]) -> "Shelf":
        """Keys are JSON and numbers are text, since their types may differ between records."""
        import pyarrow as pa

        from ruleweir.records.transform.tables import Shelf

        names = (f"{kind}_{at}" for at in range(len(self._fields)) for kind in ("exact", "rest"))
        schema = pa.schema([("key", pa.binary()), *((name, pa.string()) for name in names)])
        shelf, keys = Shelf(schema, job.scratch), set[bytes]()
        for chunk in batch.chunks():
            messages = batch.reader.map_records(self._row, chunk, rejected)
            if columns := list(zip(*(row for _, rows in messages for row in rows), strict=True)):
                keys.update(columns[0])
                shelf.add(pa.record_batch(columns, schema=schema))
            if len(keys) > MOST_GROUPS:
                raise NeedsAttention(
                    f"the batch has over {MOST_GROUPS:,} keys. "
                    "Use a coarser key or a smaller window."
                )
        return shelf

    def _row(self, record: dict[str, Any]) -> list[Any]:
        scope = {"body": record}
        row: list[Any] = [as_key([key(scope) for key in self._keys])]
        for path, read in self._fields.items():
            row += _exact_or_rest(read(scope), path)
        return row


def _exact_or_rest(value: Any, path: str) -> tuple[str | None, str | None]:
    if value is None:
        return None, None
    if type(value) is int and -(2**63) <= value < 2**63:
        return str(value), None
    if type(value) not in (float, Decimal) or not (math.isfinite(value) and abs(value) < 10**308):
        raise BadMessage(f'"{path}" is not a number that can be added up')
    # The shortest text of a double has the digits that it was sent with.
    number = float(value)
    is_exact = abs(number) < 2**63 and round(number, _PLACES) == number
    return (repr(number), None) if is_exact else (None, repr(number))
