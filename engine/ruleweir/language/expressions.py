"""JMESPath expressions, for `when`, `select`, keys and templates.

The library parses them and runs its functions. Paths, comparisons and logic become closures,
which are several times as fast as its interpreter. They also treat a missing field as SQL treats
NULL: whatever depends on it is unknown, and an unknown condition is false.
"""

import json
import operator
import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any

import jmespath
from jmespath import exceptions, functions, visitor

from ruleweir.language.rule_model import shown, suggest

MESSAGE_NAMES = ("body", "routingKey", "headers")
Scope = dict[str, Any]
_Node = dict[str, Any]
_Evaluate = Callable[[Any], Any]
_LONGEST = 10_000
_NUMBERS = (int, float, Decimal)
_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
# In these only the first child looks at the top of the scope.
_CHAINS = (
    *("subexpression", "index_expression", "pipe", "flatten"),
    *("projection", "value_projection", "filter_projection"),
)
_interpreter = visitor.TreeInterpreter()
_HINTS = (
    (r"[=<>]\s*-?\d", "Put a number in backticks, as in body.amount > `10`."),
    (r"(?<![=!<>])=(?!=)", "Compare with ==."),
    (r"(?i)\s(and|or)\s", "Join conditions with && or ||."),
    (r"\.\w+-\w", 'Put a name with a hyphen in double quotes, as in headers."x-region".'),
)


class Expression:
    def __init__(self, text: str, names: Collection[str] = MESSAGE_NAMES) -> None:
        """Raises ValueError, in words that say how to fix it."""
        if len(text) > _LONGEST:
            raise ValueError(f"this is over {_LONGEST:,} characters. Shorten it.")
        try:
            tree: Any = jmespath.compile(text).parsed
            self.names = frozenset(_top_names(tree))
            _check_functions(tree)
            self.evaluate = _compile(tree)
        except exceptions.JMESPathError as error:
            column = getattr(error, "lex_position", getattr(error, "lexer_position", 0)) + 1
            hint = next(
                (hint for pattern, hint in _HINTS if re.search(pattern, text)), "Check it there."
            )
            raise ValueError(f"{shown(text)} is not JMESPath, at column {column}. {hint}") from None
        except RecursionError:
            raise ValueError("this is nested too deeply. Simplify it.") from None
        for name in sorted(self.names - set(names)):
            fix = f"A field is written body.{name}, text '{name}', and true `true`."
            raise ValueError(
                f"{shown(name)} is not known here. "
                f"{fix if names is MESSAGE_NAMES else suggest(name, names)}"
            )
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def holds(self, scope: Scope) -> bool:
        return _truth(self.evaluate(scope)) is True


def path_expression(path: str, separator: str) -> Expression:
    """The field of the body that a path of plain keys leads to."""
    return Expression(
        ".".join(["body", *(json.dumps(key.strip()) for key in path.split(separator))])
    )


def _top_names(node: _Node) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] in ("current", "identity"):
        yield from MESSAGE_NAMES
    elif node["type"] != "expref":
        for child in node["children"][: 1 if node["type"] in _CHAINS else None]:
            yield from _top_names(child)


def _check_functions(node: _Node) -> None:
    if node["type"] == "function_expression":
        table: Any = functions.Functions.FUNCTION_TABLE
        if (name := node["value"]) not in table:
            raise ValueError(f"{shown(name)} is not a function. {suggest(name, table)}")
        wanted, given = table[name]["signature"], len(node["children"])
        if given != len(wanted) and not (wanted[-1].get("variadic") and given > len(wanted)):
            raise ValueError(
                f"{name}() takes {len(wanted)} arguments, not {given}. Correct the call."
            )
    for child in node["children"]:
        if isinstance(child, dict):
            _check_functions(child)


def _truth(value: Any) -> bool | None:
    if value is True or value is False or value is None:
        return value
    return not (isinstance(value, str | list | dict) and not value)


def _compile(node: _Node) -> _Evaluate:
    kind, children = node["type"], node["children"]
    if kind == "literal":
        value = node["value"]
        return lambda _: value
    if kind == "field" or (kind == "subexpression" and all(c["type"] == "field" for c in children)):
        return _path([one["value"] for one in children or [node]])
    if kind == "comparator":
        against_null = any(one["type"] == "literal" and one["value"] is None for one in children)
        return _comparison(
            node["value"], _compile(children[0]), _compile(children[1]), against_null
        )
    if kind == "not_expression":
        inner = _compile(children[0])
        return lambda scope: None if (truth := _truth(inner(scope))) is None else not truth
    if kind in ("and_expression", "or_expression"):
        return _junction(
            _compile(children[0]), _compile(children[1]), decides=kind == "or_expression"
        )

    def interpret(scope: Any) -> Any:
        try:
            return _interpreter.visit(node, scope)  # type: ignore[arg-type]
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            return None  # A function was given a missing field, or one of another type.

    return interpret


def _path(keys: list[str]) -> _Evaluate:
    def walk(value: Any) -> Any:
        try:
            for key in keys:
                value = value[key]
        except (KeyError, TypeError):
            return None
        return value

    return walk


def _comparison(name: str, left: _Evaluate, right: _Evaluate, against_null: bool) -> _Evaluate:
    order, wanted = _ORDERS.get(name), name == "eq"

    def compare(scope: Any) -> bool | None:
        a, b = left(scope), right(scope)
        if order:
            comparable = (type(a) in _NUMBERS and type(b) in _NUMBERS) or type(a) is type(b) is str
            return order(a, b) if comparable else None
        if (a is None or b is None) and not against_null:
            return None
        return (a == b and (type(a) is bool) == (type(b) is bool)) is wanted

    return compare


def _junction(left: _Evaluate, right: _Evaluate, *, decides: bool) -> _Evaluate:
    def join(scope: Any) -> Any:
        if (truth := _truth(a := left(scope))) is decides:
            return a
        b = right(scope)
        # `missing || 'default'` is the default, but `missing || false` is still unknown.
        return (
            None
            if (truth is None and b is (not decides))
            or (truth is None and not decides and _truth(b))
            else b
        )

    return join
