"""The notices about values that missed their column, and declared types that wait for `repair`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ruleweir.action import Context
from ruleweir.language.wording import plural
from ruleweir.records.schema.columns import Column
from ruleweir.records.schema.declared import TypeChange
from ruleweir.records.schema.rescued import RescuedCounts, locate, steps_of
from ruleweir.records.schema.survey import kind_of

_RESCUED, _WAITS = "rescued-values", "type-waits"
_MOST_NAMED = 20
_REPAIR = "run `ruleweir repair` for this rule"
_VALUES = {
    "string": "text",
    "long": "numbers",
    "boolean": "booleans",
    "struct": "objects",
    "list": "lists",
    None: "values that no column can hold",
}


def report_rescued(context: Context, root: Column, rescued: RescuedCounts) -> None:
    """Raise a notice for each field with rescued values in one file."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for pointer, count in rescued.counts.items():
        path, column = locate(root, pointer)
        subject = path if column else _new_keys_of(path)
        counts[subject] += count
        examples.setdefault(subject, pointer)
    for subject, count in counts.most_common(_MOST_NAMED):
        pointer = examples[subject]
        path, column = locate(root, pointer)
        if column:
            why = _misfit(column, rescued.examples[pointer])
        else:
            why = _no_column(path, steps_of(pointer)[-1])
        values = plural(count, "value")
        text = f'{values} of "{subject}" went to _rescued in the latest file with any. {why}'
        context.notices.report(_RESCUED, text, subject, count)


def clear_rescued(context: Context, *roots: Column) -> None:
    for path in {path for root in roots for path, _ in root.walk()}:
        context.notices.clear(_RESCUED, path)
        context.notices.clear(_RESCUED, _new_keys_of(path))


def report_waiting(context: Context, dataset: str, changes: Sequence[TypeChange]) -> None:
    """Raise the notice about declared types that the dataset does not have yet, or end it."""
    if not changes:
        context.notices.clear(_WAITS, dataset)
        return
    named = ", and ".join(
        f'"{path}" is declared {wanted.sql()} but stored as {stored.sql()[:80]}'
        for path, stored, wanted in changes[:5]
    )
    text = f"{named}. New rows keep the stored type until you {_REPAIR}."
    context.notices.report(_WAITS, text, dataset)


def _new_keys_of(path: str) -> str:
    return f"{path}.*" if path else "*"


def _misfit(column: Column, value: Any) -> str:
    kind = kind_of(value)
    if column.kind in ("timestamp", "date"):
        return (
            f"They cannot be read as a {column.kind}. Declare their format in `schema`, as in "
            f"{column.kind}('%Y%m%d'), and {_REPAIR}."
        )
    if kind == "long" and column.kind in ("long", "double", "decimal"):
        return (
            f"They are numbers that {column.sql()} cannot hold exactly. Declare double or a "
            f"decimal that is large enough in `schema`, and {_REPAIR}."
        )
    stored = column.kind if column.fields or column.element else column.sql()
    return (
        f"They are {_VALUES[kind]}, and the column is {stored}. Correct the sender, or declare "
        f"the right type in `schema` and {_REPAIR}."
    )


def _no_column(path: str, key: str) -> str:
    as_map = f', or "{path}" as a map if its keys are data,' if path else ""
    return (
        f'Keys such as "{key[:80]}" have no column, because of newFields, a limit, or a name that '
        f"is taken or not allowed. Declare them in `schema`{as_map} and {_REPAIR}."
    )
