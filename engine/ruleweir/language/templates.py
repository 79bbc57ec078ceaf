"""One template syntax for names, URLs, subjects and bodies: `{rule}`, `{body.customer.id}`."""

import re
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import quote

from ruleweir.errors import BadMessage
from ruleweir.language.expressions import MESSAGE_NAMES, Expression, Scope
from ruleweir.language.json_text import write_json
from ruleweir.language.time_placeholders import TIME_LIKE, TIME_NAMES, TimePlaceholder

RUN_NAMES = (
    *("rule", "run", *TIME_NAMES, "count", "owner", "callbackReference"),
    *("payload", "properties", "events", "paths", "results", "error"),
)
NAMES = (*RUN_NAMES, *MESSAGE_NAMES)
Escape = Callable[[Any, str], str]
"""From a value, and the text before it, to what stands in its place."""

_PATH = r'[A-Za-z]\w*(?:\.[\w-]+|\."[^"{}]*"|\[-?\d+\])*'
_PLACEHOLDER = re.compile(
    rf"\{{(\{{(?:{_PATH}|{TIME_LIKE})\}})\}}|\{{({_PATH})\}}|\{{({TIME_LIKE})\}}"
)
_SPELLINGS = {name.lower(): name for name in NAMES} | {
    "epoch": "epoc",
    "period_start": "periodStart",
    "period_end": "periodEnd",
}


class Template:
    """A text with placeholders. Other braces are text, and `{{x}}` is the text `{x}`."""

    def __init__(self, text: str, names: Collection[str] = NAMES) -> None:
        self.text = text
        self.literals = [""]
        """The text before each placeholder, and after the last."""
        self.placeholders: list[Expression] = []
        at = 0
        for found in _PLACEHOLDER.finditer(text):
            self.literals[-1] += text[at : found.start()] + (found[1] or "")
            at = found.end()
            if found[2]:
                self.placeholders.append(Expression(_as_jmespath(found[2]), tuple(names)))
                self.literals.append("")
            elif found[3]:
                self.placeholders.append(TimePlaceholder(found[3], names))
                self.literals.append("")
        self.literals[-1] += text[at:]
        self.names = frozenset(name for one in self.placeholders for name in one.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and (self.literals, self.placeholders) == (
            other.literals,
            other.placeholders,
        )

    def __hash__(self) -> int:
        return hash(tuple(self.literals))

    def __bool__(self) -> bool:
        return bool(self.text)

    def __repr__(self) -> str:
        return f"Template({self.text!r})"

    def render(self, scope: Scope, escape: Escape) -> str:
        """Fill in the placeholders. What a value holds is never read as a placeholder."""
        text = self.literals[0]
        for placeholder, literal in zip(self.placeholders, self.literals[1:], strict=True):
            try:
                text += escape(placeholder.evaluate(scope), text) + literal
            except BadMessage as error:
                raise BadMessage(f"{{{placeholder.text}}} {error}") from None
        return text


def verbatim(text: str) -> str:
    """The template that renders as this text."""
    return re.sub(rf"\{{(?:{_PATH}|{TIME_LIKE})\}}", r"{\g<0>}", text)


def _as_jmespath(path: str) -> str:
    path = re.sub(r"^\w+", lambda name: _SPELLINGS.get(name[0].lower(), name[0]), path)
    return re.sub(
        r'"[^"]*"|(?<=\.)([\w-]+)',
        lambda key: (
            f'"{key[1]}"' if key[1] and not (key[1].isascii() and key[1].isidentifier()) else key[0]
        ),
        path,
    )


def as_text(value: Any, before: str = "") -> str:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return "" if value is None else write_json(value).decode()


def in_line(value: Any, before: str = "") -> str:
    """Write a value for a header or a subject, which a line break would end."""
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]+", " ", as_text(value))


def required(value: Any, before: str = "") -> str:
    if value is None:
        raise BadMessage("has no value")
    return as_text(value)


def in_url(value: Any, before: str) -> str:
    text = required(value)
    if "?" not in before and not text.strip("."):
        raise BadMessage("is empty or only dots, which would change the URL's path")
    return quote(text, safe="")


def in_json(value: Any, before: str) -> str:
    """Write a value as JSON or, between quotes, as part of a JSON string."""
    within_string = re.sub(r"\\.", "", before).count('"') % 2
    return (
        write_json(as_text(value)).decode()[1:-1] if within_string else write_json(value).decode()
    )
