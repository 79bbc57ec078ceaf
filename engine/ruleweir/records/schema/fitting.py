"""Which values fit a column, one value at a time. The bulk readers must agree with this."""

import math
import re
import struct
from bisect import bisect_right
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_FLOOR, Context, Decimal, Inexact, InvalidOperation
from typing import Any

from ruleweir.language.fields import from_iso
from ruleweir.records.json.documents import LongInteger, Number, is_unicode
from ruleweir.records.schema.columns import EXACT, Column, Kind

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
MICROS_PER: dict[str, int | Decimal] = {"s": 10**6, "ms": 1000, "us": 1, "ns": Decimal("0.001")}
FIRST_MICRO, LAST_MICRO = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1
_DIGITS = r"[0-9]{10,19}(\.[0-9]+)?"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WIDE = Context(prec=80)
_EXACTLY = Context(prec=80, traps=[Inexact, InvalidOperation])


class Misfits:
    """The values of one record that no column took, and the first field that had no column."""

    def __init__(self) -> None:
        self.rescued: dict[str, Any] = {}
        """By JSON Pointer."""
        self.new_field: str | None = None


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
        case "timestamp":
            return to_micros(value, column.unit)
        case "date" if kind == "string" and re.fullmatch(DATE, value):
            with suppress(ValueError):
                return date.fromisoformat(value)
        case "decimal":
            return _decimal(value, column)
    return None


def epoch_unit(number: int | Decimal) -> str:
    """The unit that a number's size implies. The range of each reaches from 1973 to 5138."""
    return ("s", "ms", "us", "ns")[bisect_right((10**11, 10**14, 10**17), number)]


def to_micros(value: Any, unit: str = "") -> int | None:
    """ISO 8601, in UTC unless it says otherwise, or an epoch number. Finer digits are cut."""
    with suppress(ValueError, ArithmeticError):
        if type(value) in (int, Number) or (type(value) is str and re.fullmatch(_DIGITS, value)):
            factor = MICROS_PER[unit or epoch_unit(abs(Decimal(value)))]
            micros: Any = _WIDE.multiply(Decimal(value), factor).to_integral_value(ROUND_FLOOR)
        elif type(value) is str:
            moment = from_iso(re.sub(r" (?=[+-]\d|Z$)", "", value.upper()))
            micros = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta.resolution
        else:
            return None
        return int(micros) if FIRST_MICRO <= micros <= LAST_MICRO else None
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
