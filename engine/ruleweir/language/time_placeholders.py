"""Placeholders for a run's times, which take an offset and a format: `{time-1h:%Y%m%d%H}`."""

import re
from calendar import monthrange
from collections.abc import Collection
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from ruleweir.language.expressions import Expression, Scope
from ruleweir.language.rule_model import shown, suggest
from ruleweir.model.stamps import to_iso, to_millis

TIME_NAMES = ("date", "time", "epoc", "periodStart", "periodEnd")

_NAME = r"(?i:date|time|epoch?|period_?start|period_?end)"
_REST = r"[^{}]{0,100}"
TIME_LIKE = "|".join(
    (
        rf" ?{_NAME} ?[-+] ?\d{_REST}",
        rf" ?{_NAME} ?[:|](?: ?%|[\w./-]{{0,40}}(?:%|yy|YY|HH)){_REST}",
        r"[A-Za-z]\w{2,20}[-+]\d{1,5}[dhw]",
        rf"[A-Za-z]\w{{1,20}}(?:[-+]\d{{1,5}}[a-z]+)?:%[YymdH]{_REST}",
    )
)
"""Matches what is meant as a time placeholder, even misspelt, but not jq, awk or shell code."""

_PARTS = re.compile(r"(\w+)((?:[-+]\d{1,5}[A-Za-z]+)*)(?::(\S.*))?")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_DAYS = {"d": 1, "w": 7}
_MONTHS = {"mo": 1, "y": 12}
_DIRECTIVE = re.compile(r"%(?:-?[dHIjmMSUVW]|[aAbBfFGpTuwyYzZ%])")
_FURTHEST_YEARS = 500


def time_scope(logical: datetime, start: datetime, end: datetime, zone: tzinfo) -> Scope:
    """The values under `TIME_NAMES`, and the zone that offsets and formats use."""
    epoc = to_millis(logical)
    return {
        "epoc": epoc,
        "date": logical.astimezone(zone).date().isoformat(),
        "time": to_iso(epoc),
        "periodStart": to_iso(to_millis(start)),
        "periodEnd": to_iso(to_millis(end)),
        "timezone": zone,
    }


class TimePlaceholder(Expression):
    """A time with an offset, a format or both."""

    def __init__(self, text: str, names: Collection[str]) -> None:
        """Raises ValueError, in words that say how to fix it."""
        self.text = text
        try:
            self._parse(text, [name for name in TIME_NAMES if name in names])
        except ValueError as error:
            raise ValueError(f"{{{text}}}: {error} If it is text, write {{{{{text}}}}}.") from None
        self.names = frozenset([self._name])
        self.evaluate = self._render

    def _render(self, scope: Scope) -> Any:
        written = scope.get(self._name if self._name.startswith("period") else "time")
        if written is None:
            return None
        moment = datetime.fromisoformat(written).astimezone(scope["timezone"])
        for count, unit in self._offsets:
            moment = _shifted(moment, count, unit)
        if self._format:
            return moment.strftime(self._format)
        if self._name == "date":
            return moment.date().isoformat()
        return to_millis(moment) if self._name == "epoc" else to_iso(to_millis(moment))

    def _parse(self, text: str, names: list[str]) -> None:
        if not (parts := _PARTS.fullmatch(text)):
            raise ValueError("write a time as {date-1d} or {time-1h:%Y%m%d%H}, with no spaces.")
        spellings = {name.lower(): name for name in names} | {"epoch": "epoc"}
        self._name = spellings.get(parts[1].lower().replace("_", ""), "")
        if self._name not in names:
            raise ValueError(f"{shown(parts[1])} is not a time. {suggest(parts[1], names)}")
        self._offsets = [
            _offset(int(count), unit, self._name)
            for count, unit in re.findall(r"([-+]\d+)([A-Za-z]+)", parts[2])
        ]
        if sum(map(_years_in, self._offsets)) > _FURTHEST_YEARS:
            raise ValueError(f"the offset is over {_FURTHEST_YEARS} years. Shorten it.")
        self._format = parts[3] or ""
        if self._format and (
            "%" not in self._format or re.search("%|yy|YY", _DIRECTIVE.sub("\0", self._format))
        ):
            raise ValueError(
                f"{shown(self._format)} is not a format. Use strftime's, such as %Y-%m-%d %H:%M:%S."
            )


def _offset(count: int, unit: str, name: str) -> tuple[int, str]:
    if unit == "M" or (unit == "m" and name == "date"):
        raise ValueError(f'"{unit}" could be months or minutes. Write "mo" or "min".')
    if unit.lower() not in {*_SECONDS, *_DAYS, *_MONTHS}:
        raise ValueError(f"{shown(unit)} is not a unit. Use s, min, h, d, w, mo or y.")
    return count, unit.lower()


def _years_in(offset: tuple[int, str]) -> float:
    count, unit = offset
    return abs(count) * (_MONTHS.get(unit, 0) / 12 + _DAYS.get(unit, 0) / 365)


def _shifted(moment: datetime, count: int, unit: str) -> datetime:
    """Hours and less are elapsed time. Days and more keep the time on the zone's clocks."""
    if unit in _SECONDS:
        elapsed = timedelta(seconds=count * _SECONDS[unit])
        return (moment.astimezone(UTC) + elapsed).astimezone(moment.tzinfo)
    if unit in _DAYS:
        return moment + timedelta(days=count * _DAYS[unit])
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS[unit], 12)
    return moment.replace(year, month + 1, min(moment.day, monthrange(year, month + 1)[1]))
