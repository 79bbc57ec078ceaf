"""Which values fit a column, one value at a time. The bulk readers must agree with this."""

import math
import re
import struct
from contextlib import suppress
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Any, NamedTuple

from ruleweir.records.json.documents import LongInteger, Number, is_unicode, loses_digits
from ruleweir.records.schema.columns import EXACT, Column, Kind
from ruleweir.records.schema.times import to_date
from ruleweir.records.schema.times import to_micros as to_micros

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,19})((?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_EXACTLY = Context(prec=80, traps=[Inexact, InvalidOperation])


class Stored(NamedTuple):
    """A value from a file that already has its column's type, which `fit` leaves as it is."""

    value: Any


class Misfits:
    """The values of one record that no column took, and the first field that had no column."""

    def __init__(self) -> None:
        self.rescued: dict[str, Any] = {}
        """By JSON Pointer."""
        self.new_field: str | None = None

    def count(self) -> int:
        return sum(not is_empty(value) for value in self.rescued.values())


def is_empty(value: Any) -> bool:
    """Whether it is null, or a list or object with nothing else in it. No column misses it."""
    if isinstance(value, dict | list):
        return all(map(is_empty, value.values() if isinstance(value, dict) else value))
    return value is None


def scalar_kind(value: object) -> Kind | None:
    """The kind of column that this value would start. None if no column can hold it."""
    if type(value) is str:
        return "string" if is_unicode(value) else None
    if type(value) is int:
        return "long" if -(2**63) <= value < 2**63 else None
    if type(value) is Number:
        return "double" if math.isfinite(float(value)) else None
    return "boolean" if type(value) is bool else None


def whole_number(column: Column, value: Number) -> int | None:
    """The integer that a number such as `2.0` or `1e3` stands for in an integer column.

    A column that may widen judges by the nearest double, which is all that widening would keep.
    """
    number = float(value)
    if number.is_integer() and abs(number) < EXACT:
        with suppress(InvalidOperation):
            return None if column.pinned and Decimal(value) != int(number) else int(number)
    return None


def fit(column: Column | None, value: Any, path: str, misfits: Misfits) -> Any:
    """The part of a value that its column holds, as Arrow takes it. The rest goes to `misfits`."""
    if value is None:
        return None
    if column is None or column.kind == "null":
        misfits.new_field = misfits.new_field or path
    elif column.kind in ("timestamp", "date") and (fitted := _time(column, value)) is not None:
        return fitted
    elif isinstance(value, dict):
        if column.kind == "struct":
            return {
                key: fit(column.fields.get(key), item, f"{path}/{pointer(key)}", misfits)
                for key, item in value.items()
            }
        if column.key and column.key.kind == "string" and all(map(is_unicode, value)):
            return [
                (key, fit(column.element, item, f"{path}/{pointer(key)}", misfits))
                for key, item in value.items()
            ]
    elif isinstance(value, list):
        if column.kind == "list":
            return [fit(column.element, one, f"{path}/{n}", misfits) for n, one in enumerate(value)]
    elif (fitted := _scalar(column, value)) is not None:
        if column.kind == "double" and type(value) is Number and loses_digits(value):
            misfits.rescued[path] = value
        return fitted
    elif type(value) is Stored:
        return value.value
    elif column.declared and (fitted := _scalar(column, _other_form(column, value))) is not None:
        return fitted
    misfits.rescued[path] = value
    return None


def pointer(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _scalar(column: Column, value: Any) -> Any:
    kind = scalar_kind(value)
    match column.kind:
        case "string" | "boolean" if kind == column.kind:
            return value
        case "long" if kind == "long":
            return value if -(limit := 2 ** (column.bits - 1)) <= value < limit else None
        case "long" if kind == "double":
            return _scalar(column, whole_number(column, value))
        case "double" if kind == "double" or (kind == "long" and abs(value) <= EXACT):
            return float(value) if column.bits == 64 or _is_short(float(value)) else None
        case "decimal":
            return _decimal(value, column)
    return None


def _time(column: Column, value: Any) -> Any:
    if column.kind == "date":
        return to_date(value, column.format)
    return to_micros(value, column.unit, column.format)


def _other_form(column: Column, value: Any) -> Any:
    """The value as the JSON type of a declared column, if it plainly stands for one."""
    text = str(value).lower() if type(value) is bool else str(value)
    if column.kind == "string":
        return text
    if column.kind == "boolean":
        return _BOOLEANS.get(text.lower())
    if type(value) is str and (found := _NUMBER.fullmatch(value)):
        return Number(value) if found[1] else int(value)
    return None


def _decimal(value: Any, column: Column) -> Decimal | None:
    if type(value) in (int, Number, LongInteger, str):
        with suppress(ArithmeticError, ValueError):
            number = Decimal(value).quantize(Decimal(1).scaleb(-column.scale), context=_EXACTLY)
            return number if number.copy_abs() < 10 ** (column.precision - column.scale) else None
    return None


def _is_short(number: float) -> bool:
    """Whether a 32-bit float reads back as the same number."""
    with suppress(OverflowError):
        (narrowed,) = struct.unpack("f", struct.pack("f", number))
        return number in (narrowed, float(f"{narrowed:.7g}"))
    return False
