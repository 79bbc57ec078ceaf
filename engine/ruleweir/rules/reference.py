"""Each action's parameters for people, from the same models that validate them."""

import inspect
from typing import Any, Literal, get_args, get_origin

from msgspec.structs import astuple
from pydantic.fields import FieldInfo

from ruleweir.language.fields import format_duration, format_size, parse_duration, parse_size
from ruleweir.language.templates import Template
from ruleweir.replies import ActionView, Parameter
from ruleweir.rules.catalog import action_class


def view(action: str) -> ActionView:
    return ActionView(action, summary(action), parameters(action))


def summary(action: str) -> str:
    return " ".join(
        (inspect.getdoc(action_class(action).Settings) or "").partition("\n\n")[0].split()
    )


def parameters(action: str) -> list[Parameter]:
    settings = action_class(action).Settings
    found = []
    for name, info in settings.model_fields.items():
        key = info.alias or name
        choices = ", ".join(_choices(info.annotation))
        description = " ".join(filter(None, (info.description, choices and f"One of: {choices}.")))
        spellings = [key, *(other for other, same in settings.synonyms.items() if same == key)]
        found.append(Parameter(", ".join(spellings), _default(info), description))
    return found


def markdown(actions: list[str]) -> str:
    lines = [
        "# Action reference",
        "",
        "`ruleweir actions --markdown` writes this page. See also [actions](actions.md).",
    ]
    for action in actions:
        lines += [
            "",
            f"## {action}",
            "",
            summary(action),
            "",
            "| parameter | default | meaning |",
            "| --- | --- | --- |",
        ]
        for name, default, description in map(astuple, parameters(action)):
            shown = default if default in ("", "required") else f"`{default}`"
            lines.append(f"| `{name.replace(', ', '`, `')}` | {shown} | {description} |")
    return "\n".join(lines)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(map(str, get_args(annotation)))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _default(info: FieldInfo) -> str:
    if info.is_required():
        return "required"
    value, readers = (
        info.get_default(call_default_factory=True),
        [getattr(one, "func", None) for one in info.metadata],
    )
    if isinstance(value, bool):
        return str(value).lower()
    if value and parse_duration in readers:
        return format_duration(value)
    if value and parse_size in readers:
        return format_size(value)
    return value.text if isinstance(value, Template) else str(value or "")
