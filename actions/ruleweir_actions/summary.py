"""`SummaryAction`."""

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
from pydantic import Field

from ruleweir.action import (
    Action,
    ActionSettings,
    BadMessage,
    Batch,
    Chunk,
    Context,
    NeedsAttention,
    OneOrMore,
    Result,
    as_key,
    fault,
    path_expression,
    read_json,
    shown,
)

if TYPE_CHECKING:
    import pyarrow as pa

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


class SummaryAction(Action[SummarySettings]):
    """Whole numbers and fractions are added up apart, so that a sum of whole numbers is exact."""

    Settings = SummarySettings
    takes_rows = True
    gives_rows = True
    splits_by_key = False

    def __init__(self, settings: SummarySettings) -> None:
        super().__init__(settings)
        self._keys = [path_expression(path, ".").evaluate for path in settings.by]
        self._paths = list(dict.fromkeys(path for _, _, path in settings.outputs()))
        self._values = [path_expression(path, ".").evaluate for path in self._paths]
        self._parts = [("count", "sum")] + [(f"n{at}", "sum") for at in range(len(self._paths))]
        self._parts += [
            (f"{kind}{at}{m}", m)
            for at in range(len(self._paths))
            for kind in "if"
            for m in _MEASURES[:3]
        ]

    @classmethod
    def redirected(cls, parameters: dict[str, Any], directory: Path) -> dict[str, Any]:
        return parameters  # It reaches nothing outside.

    def run(self, context: Context, batch: Batch) -> Result:
        import pyarrow as pa

        rejected: dict[int, str] = {}
        total = None
        for chunk in batch.chunks():
            table = self._table(chunk, rejected)
            grouped = (
                pa.concat_tables([table] if total is None else [total, table])
                .group_by("key", use_threads=False)
                .aggregate(self._parts)
            )
            total = pa.table(
                {"key": grouped["key"]}
                | {name: grouped[f"{name}_{how}"] for name, how in self._parts}
            )
            if len(total) > MOST_GROUPS:
                raise NeedsAttention(
                    f"the batch has over {MOST_GROUPS:,} keys. "
                    "Use a coarser key or a smaller window."
                )
        rows = [] if total is None else list(map(self._row, total.sort_by("key").to_pylist()))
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

    def _table(self, chunk: Chunk, rejected: dict[int, str]) -> "pa.Table":
        import pyarrow as pa

        keys, values = [], []
        for message in chunk:
            try:
                body = read_json(message.body, message.envelope)
                objects = body if isinstance(body, list) else [body]
                if not all(isinstance(one, dict) for one in objects):
                    raise BadMessage("the body is not a JSON object, or an array of them")
                scopes = [{"body": one} for one in objects]
                new = [as_key([key(scope) for key in self._keys]) for scope in scopes]
                values += [
                    [
                        _number(value(scope), path)
                        for value, path in zip(self._values, self._paths, strict=True)
                    ]
                    for scope in scopes
                ]
                keys += new
            except BadMessage as error:
                rejected[message.number] = str(error)
        columns = {"key": pa.array(keys, pa.binary()), "count": pa.repeat(1, len(keys))}
        for at in range(len(self._paths)):
            whole = pa.array(
                [row[at] if type(row[at]) is int else None for row in values], pa.int64()
            )
            fractions = pa.array(
                [row[at] if type(row[at]) is float else None for row in values], pa.float64()
            )
            columns[f"n{at}"] = pa.array([int(row[at] is not None) for row in values], pa.int64())
            for kind, array in (("i", whole.cast(pa.decimal128(38, 0))), ("f", fractions)):
                columns |= {f"{kind}{at}{measure}": array for measure in _MEASURES[:3]}
        return pa.table(
            {name: columns[name] for name in ("key", *(name for name, _ in self._parts))}
        )

    def _row(self, parts: dict[str, Any]) -> dict[str, Any]:
        names = (path.replace(".", "_") for path in self.settings.by)
        row = dict(zip(names, msgspec.json.decode(parts["key"]), strict=True), count=parts["count"])
        for name, measure, path in self.settings.outputs():
            at, kept = self._paths.index(path), "sum" if measure == "mean" else measure
            whole, fraction = parts[f"i{at}{kept}"], parts[f"f{at}{kept}"]
            both = [
                one for one in (None if whole is None else int(whole), fraction) if one is not None
            ]
            value = _COMBINE[kept](both) if both else None
            row[name] = (
                value / parts[f"n{at}"] if measure == "mean" and value is not None else value
            )
        return row


_COMBINE: dict[str, Any] = {"sum": sum, "min": min, "max": max}


def _number(value: Any, path: str) -> int | float | None:
    if value is None or type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    if type(value) is Decimal and abs(value) < 10**308:
        return float(value)
    raise BadMessage(f'"{path}" is not a number that can be added up')
