"""JMESPath expressions, for `when`, `select`, keys and templates.

The library parses them and runs its functions. Paths, comparisons and logic become closures,
which are several times as fast as its interpreter, and give the same results.

Evaluating one raises `BadMessage` if it orders text against a number, or gives a function a value
of the wrong type. A function that is given a missing field has a missing result.
"""

import json
import operator
import re
from collections.abc import Callable, Collection, Iterator
from decimal import Decimal
from typing import Any

import jmespath
from jmespath import exceptions, functions, visitor

from ruleweir.errors import BadMessage
from ruleweir.language.rule_model import shown, suggest

MESSAGE_NAMES = ("body", "routingKey", "headers", "messageId")
Scope = dict[str, Any]
_Node = dict[str, Any]
_Evaluate = Callable[[Any], Any]
_LONGEST = 10_000
_NUMBERS = (int, float, Decimal)
_WHOLE, _BODY = "@", ("field", "body")
_KEEP_DIGITS = ("to_string", "to_array", "not_null")
_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
# In these only the first child looks at the top of the scope.
CHAINS = (
    *("subexpression", "index_expression", "pipe", "flatten"),
    *("projection", "value_projection", "filter_projection"),
)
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
            tree: Any = _negating_paths(jmespath.compile(text).parsed)
            top, fields = set(_top_names(tree)), set(_body_fields(tree))
            self.names = frozenset(top - {_WHOLE} | set(MESSAGE_NAMES if _WHOLE in top else ()))
            self.body_fields = None if _WHOLE in fields else frozenset(fields)
            """The fields at the top of the body that it reads. None if it may read any."""
            _check_functions(tree)
            self.evaluate = _compile(tree)
        except exceptions.JMESPathError as error:
            column = getattr(error, "lex_position", getattr(error, "lexer_position", 0)) + 1
            hint = next(
                (hint for pattern, hint in _HINTS if re.search(pattern, text)),
                "Correct the syntax.",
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
        return _truth(self.evaluate(scope))


def path_expression(path: str, separator: str) -> Expression:
    """The field of the body that a path of plain keys leads to."""
    return Expression(
        ".".join(["body", *(json.dumps(key.strip()) for key in path.split(separator))])
    )


def _negating_paths(node: Any) -> Any:
    """The library parses `!a.b` as `(!a).b`, which is always null. Make that `!(a.b)`."""
    if not isinstance(node, dict):
        return node
    children = list(map(_negating_paths, node["children"]))
    is_path = node["type"] in CHAINS and node["type"] != "pipe"
    if is_path and children[0]["type"] == "not_expression":
        path = _negating_paths(node | {"children": [*children[0]["children"], *children[1:]]})
        return children[0] | {"children": [path]}
    return node | {"children": children}


def _top_names(node: _Node) -> Iterator[str]:
    if node["type"] == "field":
        yield node["value"]
    elif node["type"] in ("current", "identity"):
        yield _WHOLE
    elif node["type"] != "expref":
        for child in node["children"][: 1 if node["type"] in CHAINS else None]:
            yield from _top_names(child)


def _body_fields(node: _Node) -> Iterator[str]:
    kind, children = node["type"], node["children"]
    if kind == "subexpression" and (children[0]["type"], children[0].get("value")) == _BODY:
        yield from _top_names(children[1])
    elif kind in ("current", "identity") or (kind, node.get("value")) == _BODY:
        yield _WHOLE
    elif kind != "expref":
        for child in children[: 1 if kind in CHAINS else None]:
            yield from _body_fields(child)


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


def _truth(value: Any) -> bool:
    """Unlike in Python, zero is true."""
    return value is True or bool(value) or type(value) in _NUMBERS


def _compile(node: _Node) -> _Evaluate:
    kind, children = node["type"], node["children"]
    if kind == "literal":
        value = node["value"]
        return lambda _: value
    if kind == "field" or (kind == "subexpression" and all(c["type"] == "field" for c in children)):
        return _path([one["value"] for one in children or [node]])
    if kind == "comparator":
        compare, left, right = _COMPARISONS[node["value"]], *map(_compile, children)
        return lambda scope: compare(left(scope), right(scope))
    if kind == "not_expression":
        inner = _compile(children[0])
        return lambda scope: not _truth(inner(scope))
    if kind in ("and_expression", "or_expression"):
        decides, left, right = kind == "or_expression", *map(_compile, children)
        return lambda scope: a if _truth(a := left(scope)) is decides else right(scope)
    return lambda scope: _interpreter.visit(node, scope)  # type: ignore[arg-type]


def _path(keys: list[str]) -> _Evaluate:
    def walk(value: Any) -> Any:
        try:
            for key in keys:
                value = value[key]
        except (KeyError, TypeError):
            return None
        return value

    return walk


def _equal(a: Any, b: Any) -> bool:
    return bool(a == b) and (type(a) is bool) == (type(b) is bool)


def _ordering(order: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool | None]:
    def compare(a: Any, b: Any) -> bool | None:
        if (type(a) in _NUMBERS and type(b) in _NUMBERS) or type(a) is type(b) is str:
            return order(a, b)
        if (type(a) is str and type(b) in _NUMBERS) or (type(b) is str and type(a) in _NUMBERS):
            text, number = (a, b) if type(a) is str else (b, a)
            raise BadMessage(
                f"the text {shown(text)} cannot be ordered against the number {number}. "
                "Put to_number() around the text"
            )
        return None

    return compare


_COMPARISONS: dict[str, Callable[[Any, Any], bool | None]] = {
    "eq": _equal,
    "ne": lambda a, b: not _equal(a, b),
    **{name: _ordering(order) for name, order in _ORDERS.items()},
}


def _without_decimals(value: Any) -> Any:
    """The library's functions know only int and float as numbers."""
    if type(value) is list and Decimal in map(type, value):
        return [float(item) if type(item) is Decimal else item for item in value]
    return float(value) if type(value) is Decimal else value


class _Interpreter(visitor.TreeInterpreter):
    """The library's interpreter, with our comparisons and our errors."""

    _library = functions.Functions()

    def visit_comparator(self, node: Any, value: Any) -> bool | None:
        return _COMPARISONS[node["value"]](*(self.visit(one, value) for one in node["children"]))

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        name, given = node["value"], [self.visit(one, value) for one in node["children"]]
        if name == "to_number" and type(given[0]) is Decimal:
            return given[0]
        try:
            arguments = given if name in _KEEP_DIGITS else list(map(_without_decimals, given))
            return self._library.call_function(name, arguments)
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            if None in given or getattr(error, "current_value", error) is None:
                return None
            wanted = " or ".join(getattr(error, "expected_types", ()))
            why = f", since it takes {wanted}" if wanted else ""
            found = getattr(error, "current_value", given[-1])
            raise BadMessage(f"{name}() cannot be given {shown(found)}{why}") from None


_interpreter = _Interpreter()
