"""Each action's parameters for people, from the same models that validate them."""

import inspect
import json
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
        lead = "Any" if get_origin(info.annotation) is tuple else "One"
        described = (info.description, choices and f"{lead} of: {choices}.")
        description = " ".join(filter(None, described))
        spellings = [key, *(other for other, same in settings.synonyms.items() if same == key)]
        found.append(Parameter(", ".join(spellings), _default(info), description))
    return found


def example(action: str) -> str:
    """Return the action with its example parameters as JSON, or "" if it has no example."""
    extra = action_class(action).Settings.model_config.get("json_schema_extra")
    examples: Any = extra.get("examples") if isinstance(extra, dict) else None
    if not examples:
        return ""
    pairs = (f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in examples[0].items())
    lines = ["{", f'  "type": "{action}",', '  "parameter": {', ",\n".join(pairs), "  }", "}"]
    return "\n".join(lines)


def markdown(actions: list[str]) -> str:
    introduction = (
        "This page lists each action's parameters, with an example for a rule's `actions`.\n"
        "[Actions](actions.md) says how they behave. `ruleweir actions --markdown` writes the page."
    )
    sections = (part for action in actions for part in _section(action, actions))
    return "\n\n".join(["# Action reference", introduction, *sections])


def _section(action: str, actions: list[str]) -> list[str]:
    """Return the action's paragraphs. What it inherits from another action is left to a link."""
    parts, own = [f"## {action}", summary(action)], parameters(action)
    if sample := example(action):
        parts.append(f"```json\n{sample}\n```")
    for other in actions:
        if action_class(other).Settings in action_class(action).Settings.__mro__[1:]:
            parts.append(f"It takes the parameters of [{other}](#{other.lower()}), and these:")
            inherited = parameters(other)
            own = [one for one in own if one not in inherited]
    rows = ["| parameter | default | meaning |", "| --- | --- | --- |"]
    for name, default, description in map(astuple, own):
        shown = default if default in ("", "required") else f"`{default}`"
        rows.append(f"| `{name.replace(', ', '`, `')}` | {shown} | {description} |")
    return [*parts, "\n".join(rows)]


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
