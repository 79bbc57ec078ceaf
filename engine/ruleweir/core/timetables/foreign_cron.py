"""Recognising cron texts from other tools, so that a refusal can give the text to use."""

import json
import re
from collections.abc import Callable

from ruleweir.core.timetables.words import WEEKDAYS

_ZONE = re.compile(r"(?:CRON_)?TZ\s*=\s*[\"']?([^\s\"']+)[\"']?\s*(.*)", re.IGNORECASE | re.DOTALL)
_WRAPPED = re.compile(r"cron\s*\((.*)\)", re.IGNORECASE)
_RATE = re.compile(r"rate\s*\(\s*([0-9]+)\s+([mhd])[a-z]*\s*\)", re.IGNORECASE)
_HASHED = re.compile(r"\bH\b(?:\(([0-9]+)-([0-9]+)\))?(/[0-9]+)?")
_WEEKDAY_NUMBER = re.compile(r"(?<![#/0-9])[0-9]+")
_FIELD = re.compile(r"[-*?/,#0-9LW]+|(?i:(?:SUN|MON|TUE|WED|THU|FRI|SAT)\S*)")

Check = Callable[[str], bool]


def advice(expression: str, is_valid: Check) -> str | None:
    """Say what to write in place of a refused text, if it is in another tool's form."""
    text = expression.strip()
    if zone := _ZONE.fullmatch(text):
        cron = _translated(zone[2].strip(), is_valid) or zone[2].strip()
        return f'the zone has a key of its own. Write "cron": "{cron}", "timezone": "{zone[1]}".'
    if rate := _RATE.fullmatch(text):
        every = f"{rate[1]}{rate[2].lower()}"
        return f'this is a rate from AWS. Write "trigger": "every", "every": "{every}".'
    if cron := _from_aws(text, is_valid):
        return (
            f'this is in the order of AWS, with the minute first and the year last. Write "{cron}".'
        )
    if cron := _from_jenkins(text, is_valid):
        return (
            f'"H" is Jenkins\'s way to spread jobs out. Write "{cron}", and spread the runs with '
            'a "jitter" such as "10m".'
        )
    if cron := _from_crontab(text, is_valid):
        return (
            f"this looks like a whole crontab line. Write {json.dumps(cron)}, and put the command "
            "in a CommandAction."
        )
    return None


def check_weekdays(fields: list[str]) -> None:
    """Refuse six fields whose weekday is a number, unless a `?` shows that they are Quartz's."""
    if len(fields) != 6 or fields[3] != "*" or not _WEEKDAY_NUMBER.search(fields[5]):
        return
    numbers = list(map(int, _WEEKDAY_NUMBER.findall(fields[5])))
    if max(numbers) > 7:
        return

    def named(sunday: int) -> str:
        days = _WEEKDAY_NUMBER.sub(lambda n: WEEKDAYS[(int(n[0]) - sunday) % 7][:3], fields[5])
        # Spring's 0-7 runs from one Sunday to the next.
        days = "*" if "0-7" in fields[5].split(",") else days.upper()
        return " ".join([*fields[:5], days])

    quartz = f'"{named(1)}" if you mean Quartz\'s' if min(numbers) else "note that Quartz has no 0"
    raise ValueError(
        f'the weekday "{fields[5]}" is ambiguous in six fields: 1 is Monday in Spring, and Sunday '
        f'in Quartz. Use names. Write "{named(0)}" if you mean Spring\'s days, or {quartz}.'
    )


def _translated(text: str, is_valid: Check) -> str | None:
    forms = (_from_aws, _from_jenkins, _from_crontab)
    return None if is_valid(text) else next(filter(None, (f(text, is_valid) for f in forms)), None)


def _from_aws(text: str, is_valid: Check) -> str | None:
    fields = (wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text).split()
    if len(fields) != 6 or "?" not in (fields[2], fields[4]):
        return None
    cron = " ".join(["0", *fields]).removesuffix(" *" * (fields[5] == "*"))
    return cron if is_valid(cron) else None


def _from_jenkins(text: str, is_valid: Check) -> str | None:
    def plain(field: str, lowest: str) -> str:
        def unhashed(found: re.Match[str]) -> str:
            if found[3]:
                return (f"{found[1]}-{found[2]}" if found[1] else "*") + found[3]
            return found[1] or lowest

        return _HASHED.sub(unhashed, field.upper())

    if len(fields := text.split()) != 5 or not _HASHED.search(text.upper()):
        return None
    cron = " ".join(map(plain, fields, "00110"))
    return cron if is_valid(cron) else None


def _from_crontab(text: str, is_valid: Check) -> str | None:
    fields = text.split()
    count = 1 if text.startswith("@") else 5
    if len(fields) <= count or _FIELD.fullmatch(fields[count]):
        return None
    # With a sixth field, a short word is more likely a misspelt weekday than a command.
    if count == 5 and len(fields) == 6 and re.fullmatch(r"[A-Z,-]+|\w{1,3}", fields[5]):
        return None
    cron = " ".join(fields[:count])
    return cron if is_valid(cron) else None
