"""Limits on the functions that build a list or a text of a given length.

DuckDB neither counts that memory nor stops inside such a call, so one message with a huge number
could end the engine. A macro of the function's own name checks the length first.
"""

from collections.abc import Iterable

LONGEST = 20_000
"""DuckDB builds the values of 2,048 rows at once, so such lists of integers take 330 MB."""

_SERIES = {
    "a": "a",
    "a, b": "b - a",
    "a BIGINT, b BIGINT, c BIGINT": "(b - a) / nullif(c, 0)",
    "a, b, c INTERVAL": "(epoch(b::TIMESTAMPTZ) - epoch(a::TIMESTAMPTZ)) / nullif(epoch(c), 0)",
}
_RESIZING = {"a, b": "b", "a, b, c": "b"}
LENGTHS = {
    "range": _SERIES,
    "generate_series": _SERIES,
    "list_resize": _RESIZING,
    "array_resize": _RESIZING,
    "repeat": {"a, b": "b"},
    "bitstring": {"a, b": "b"},
    "lpad": {"a, b, c": "b"},
    "rpad": {"a, b, c": "b"},
}
"""For each function, the length of its result by its list of parameters."""


def guards(functions: Iterable[str]) -> list[str]:
    """Return the statements that limit those of these functions that need it."""
    return [
        f"CREATE MACRO {name}{', '.join(_guard(name, *one) for one in LENGTHS[name].items())}"
        for name in LENGTHS.keys() & set(functions)
    ]


def _guard(name: str, parameters: str, length: str) -> str:
    first, *rest = (one.split()[0] for one in parameters.split(", "))
    refusal = f"error('{name}() would make a value that is over {LONGEST:,} long')"
    checked = f"CASE WHEN {length} > {LONGEST} THEN {refusal} ELSE {first} END"
    return f"({parameters}) AS system.main.{name}({', '.join([checked, *rest])})"
