"""Telling a field that is absent from one that is null, which JMESPath does not."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any

import jmespath

from ruleweir.language.expressions import CHAINS, Expression, Scope


def absence_test(expression: Expression) -> Callable[[Scope], bool]:
    """Return a test of whether a null result is due to absent fields, and to no explicit null."""
    paths = list(_paths(jmespath.compile(expression.text).parsed))

    def is_absent(scope: Scope) -> bool:
        endings = {_ending(scope, path) for path in paths}
        return "absent" in endings and "null" not in endings

    return is_absent


def _paths(node: Any) -> Iterator[list[str]]:
    """The paths of plain names that an expression follows from the top of its scope."""
    kind, children = node["type"], node["children"]
    if kind == "field":
        yield [node["value"]]
    elif kind == "subexpression" and children[0]["type"] == "field":
        path = [one["value"] for one in takewhile(lambda one: one["type"] == "field", children)]
        rests = list(_paths(children[len(path)])) if len(path) < len(children) else []
        yield from (path + rest for rest in rests or [[]])
    elif kind != "expref":
        for child in children[: 1 if kind in CHAINS else None]:
            yield from _paths(child)


def _ending(value: Any, path: list[str]) -> str:
    for name in path:
        if value is None:
            break
        if type(value) is not dict or name not in value:
            return "absent"
        value = value[name]
    return "null" if value is None else "value"
