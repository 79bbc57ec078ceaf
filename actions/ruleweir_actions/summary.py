"""`SummaryAction`."""

import math
from collections import Counter, defaultdict
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar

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
)
from ruleweir.language.expressions import path_expression
from ruleweir.language.fields import OneOrMore
from ruleweir.language.json_text import as_key
from ruleweir.language.rule_model import fault, shown
from ruleweir.model import to_iso, to_millis

MOST_GROUPS = 100_000
Paths = Annotated[tuple[str, ...], OneOrMore]
_MEASURES = ("sum", "min", "max", "mean")


class SummarySettings(ActionSettings):
    """Count and add up the batch by key. The next action gets a row for each key."""

    verbatim: ClassVar = frozenset({"by", *_MEASURES})
    synonyms: ClassVar = {"minimum": "min", "maximum": "max", "groupBy": "by"}

    by: Paths = Field((), description="The fields of the key. Dots lead into objects.")
    sum: Paths = Field((), description="Each gives a field such as sum_total.")
    min: Paths = Field((), description="Each gives min_….")
    max: Paths = Field((), description="Each gives max_….")
    mean: Paths = Field((), description="Each gives mean_….")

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


class _Totals:
    """One field's numbers under one key. Integers are added up apart, so their sum is exact."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: dict[type, float] = {}
        self._min, self._max = math.inf, -math.inf

    def add(self, number: float) -> None:
        self._count += 1
        self._sums[type(number)] = self._sums.get(type(number), 0) + number
        if number < self._min or (number == self._min and type(number) is int):
            self._min = number
        if number > self._max or (number == self._max and type(number) is int):
            self._max = number

    def measure(self, name: str) -> float:
        total = sum(self._sums.values())
        return {"sum": total, "min": self._min, "max": self._max, "mean": total / self._count}[name]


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

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any]:
        return parameters  # It reaches nothing outside.

    def run(self, context: Context, batch: Batch) -> Result:
        rejected: dict[int, str] = {}
        counts: Counter[bytes] = Counter()
        totals: dict[tuple[bytes, str], _Totals] = defaultdict(_Totals)
        for chunk in batch.chunks():
            for _, records in batch.reader.map_records(self._key_and_numbers, chunk, rejected):
                for key, numbers in records:
                    counts[key] += 1
                    for path, number in numbers:
                        totals[key, path].add(number)
                if len(counts) > MOST_GROUPS:
                    raise NeedsAttention(
                        f"the batch has over {MOST_GROUPS:,} keys. "
                        "Use a coarser key or a smaller window."
                    )
        names, outputs = (
            [path.replace(".", "_") for path in self.settings.by],
            self.settings.outputs(),
        )
        start, end = (to_iso(to_millis(at)) for at in (context.period_start, context.period_end))
        period = {"period_start": start, "period_end": end}
        period = {name: at for name, at in period.items() if name not in names}
        rows = [
            dict(zip(names, msgspec.json.decode(key), strict=True), count=counts[key])
            | {
                name: totals[key, path].measure(measure) if (key, path) in totals else None
                for name, measure, path in outputs
            }
            | period
            for key in sorted(counts)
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

    def _key_and_numbers(self, record: dict[str, Any]) -> tuple[bytes, list[tuple[str, float]]]:
        scope = {"body": record}
        return as_key([key(scope) for key in self._keys]), [
            (path, _number(value, path))
            for path, read in self._fields.items()
            if (value := read(scope)) is not None
        ]


def _number(value: Any, path: str) -> float:
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    if type(value) is Decimal and abs(value) < 10**308:
        return float(value)
    raise BadMessage(f'"{path}" is not a number that can be added up')
