"""The names of files."""

import re
from datetime import UTC
from typing import Any

from ruleweir.language.expressions import Scope
from ruleweir.language.rule_model import shown
from ruleweir.language.templates import Template, as_text
from ruleweir.language.time_placeholders import TIME_NAMES, time_scope
from ruleweir.model import to_datetime

_NAMES = ("rule", "run", *TIME_NAMES)
_LONGEST_NAME = 200
_LONGEST_VALUE = 60


def name_template(text: Any) -> Template:
    template = Template(str(text).strip(), _NAMES)
    if odd := re.search(r"[{}/\\:%\x00-\x1f]", "".join(template.literals)):
        raise ValueError(f"{shown(odd[0])} cannot be in a file's name. Remove it.")
    if template.text.startswith((".", "_")):
        raise ValueError(
            "readers skip a file whose name begins with . or _. Begin it with a letter."
        )
    moment = to_datetime(10**12)
    times = time_scope(moment, moment, moment, UTC)
    sample = render(template, rule="x" * _LONGEST_VALUE, run="x" * 20, times=times)
    if len(sample.encode()) > _LONGEST_NAME:
        raise ValueError("this is too long for a file's name. Shorten it.")
    return template


def render(
    template: Template,
    *,
    rule: str,
    run: str,
    times: Scope,
    moved: int = 0,
    extension: str = "",
    suffix: str = "",
) -> str:
    """Each value of `moved`, which is added to `{epoc}`, gives another name for any template."""
    epoc = times["epoc"] + moved
    name = template.render(times | {"epoc": epoc, "rule": rule, "run": run}, in_name)
    if extension and name.lower().endswith(extension):
        name = name[: -len(extension)]
    has_epoc = any(one.text == "epoc" for one in template.placeholders)
    return name + ("" if has_epoc else f"_{epoc}") + suffix + extension


def in_name(value: Any, before: str = "") -> str:
    """A rule's name is any text, so only what is harmless in a path is taken from it."""
    word = re.sub(r"[^\w-]+", "_", as_text(value)).strip("_")
    return word.encode()[:_LONGEST_VALUE].decode(errors="ignore") or "rule"
