"""The names of files."""

import re
from typing import Any

from ruleweir.language.rule_model import shown
from ruleweir.language.templates import Template, as_text
from ruleweir.model import to_iso

_NAMES = ("epoc", "rule", "run", "date")
_LONGEST_NAME = 200
_LONGEST_VALUE = 60


def name_template(text: Any) -> Template:
    template = Template(str(text).strip(), _NAMES)
    if odd := re.search(r"[{}/\\:%\x00-\x1f]", "".join(template.literals)):
        raise ValueError(f"{shown(odd[0])} cannot be in a file's name. Remove it.")
    if template.text.startswith((".", "_")):
        raise ValueError("readers skip a file whose name begins with . or _. Begin it otherwise.")
    if (
        len(render(template, rule="x" * _LONGEST_VALUE, run="x" * 20, epoc=10**12).encode())
        > _LONGEST_NAME
    ):
        raise ValueError("this is too long for a file's name. Shorten it.")
    return template


def render(
    template: Template, *, rule: str, run: str, epoc: int, extension: str = "", suffix: str = ""
) -> str:
    """Each `epoc` gives another name, whatever the template."""
    name = template.render(
        {"epoc": epoc, "rule": rule, "run": run, "date": to_iso(epoc)[:10]}, _in_name
    )
    if extension and name.lower().endswith(extension):
        name = name[: -len(extension)]
    return name + ("" if "epoc" in template.names else f"_{epoc}") + suffix + extension


def _in_name(value: Any, before: str) -> str:
    """A rule's name is any text, so only what is harmless in a path is taken from it."""
    word = re.sub(r"[^\w-]+", "_", as_text(value)).strip("_")
    return word.encode()[:_LONGEST_VALUE].decode(errors="ignore") or "rule"
