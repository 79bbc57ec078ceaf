"""What a rule's transforms must agree with: the records' columns, and where their files may lie."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import InitErrorDetails

from ruleweir.action import Dataset
from ruleweir.language.rule_model import Place, explain, fault, fold, look_up
from ruleweir.records.settings import FormatSettings
from ruleweir.records.transform.spec import TransformSpec
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class
from ruleweir.rules.input import Input

if TYPE_CHECKING:
    import pyarrow as pa

FUNCTION_RUNNER = "PythonAction"
"""The action whose settings and processes a `function` transform uses."""
_RULE_FILE_MARK = b'"rulename"'
_LARGEST_RULE_FILE = 16 * 2**20


def function_settings(spec: TransformSpec) -> Any:
    given = {"function": spec.function, "directory": str(spec.directory)}
    return action_class(FUNCTION_RUNNER).Settings.model_validate(given)


def transform_faults(
    own: TransformSpec | None,
    actions: Sequence[ActionSpec],
    source: Input | None,
    message_format: FormatSettings | None,
) -> list[InitErrorDetails]:
    """Return the functions that cannot be found, and the columns that the records cannot have."""
    if not (own or any(spec.transform for spec in actions)):
        return []
    faults: list[InitErrorDetails] = []

    def check(place: Place, spec: TransformSpec, schema: "pa.Schema | None") -> "pa.Schema | None":
        try:
            if spec.function:
                function_settings(spec)
            elif schema is not None:
                from ruleweir.records.transform.binding import result_schema

                return result_schema(spec, schema, is_whole=is_whole)
        except ValidationError as error:
            faults.extend(explain(error, (*place, "transform")))
        except ValueError as error:
            faults.append(fault((*place, "transform", *spec.place), str(error)))
        return None

    is_whole = message_format is not None and message_format.message_format == "protobuf"
    schema = _known_columns(source, message_format) if source else None
    schema, gets_rows = check((), own, schema) if own else schema, False
    for at, spec in enumerate(actions):
        if spec.transform:
            reads_alike = own or spec.message_format == message_format
            check(
                ("actions", at), spec.transform, schema if reads_alike and not gets_rows else None
            )
        gets_rows = spec.gives_rows
    return faults


def mode_faults(actions: Sequence[ActionSpec]) -> list[InitErrorDetails]:
    """Return a fault for each `replace`, in a rule whose rows are not made from partitions."""
    text = (
        '"replace" is for a rule with a partitions trigger, a transform and no input. Remove this.'
    )
    return [
        fault(("actions", at, "parameter", "mode"), text)
        for at, spec in enumerate(actions)
        if fold(str(look_up(spec.parameter, "mode"))) == "replace"
        and issubclass(action_class(spec.type), Dataset)
    ]


def _known_columns(source: Input, message_format: FormatSettings | None) -> "pa.Schema | None":
    descriptor = message_format and message_format.descriptor()
    if not (descriptor or source.declared):
        return None
    from ruleweir.records.protobuf.reader import ProtobufReader
    from ruleweir.records.schema.columns import Column
    from ruleweir.records.transform.binding import schema_of

    fields = ProtobufReader(descriptor, source.declared).declared.fields if descriptor else {}
    return schema_of(Column("struct", (source.declared.fields if source.declared else {}) | fields))


def files_named(document: Any) -> Iterator[tuple[Place, dict[str, Any], str]]:
    """Yield each file that an unchecked rule's transforms name: its place, holder and key."""
    for place, holder in ((), document), *_members(document, "actions", "failover"):
        for inner, transform in _members(holder, "transform"):
            for key in transform:
                if TransformSpec.field_of(key) == "sql_file":
                    yield (*place, *inner, key), transform, key
            for deeper, lookups in _members(transform, "lookups"):
                yield from (((*place, *inner, *deeper, name), lookups, name) for name in lookups)


def _members(holder: Any, *keys: str) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Yield the objects under these keys, each of which may hold one or a list of them."""
    for key, value in holder.items() if isinstance(holder, dict) else ():
        if fold(key) in keys and isinstance(value, dict):
            yield (key,), value
        elif fold(key) in keys and isinstance(value, list):
            yield from (((key, at), one) for at, one in enumerate(value) if isinstance(one, dict))


def within(directory: Path | None, written: str, *, is_query: bool) -> Path:
    """Return the file that a rule from the API names. Raises ValueError if it may not be read."""
    if directory is None:
        raise ValueError("this engine has no rules directory to read the file from")
    path = directory.absolute() / written
    if "${" in written or "\0" in written or not path.resolve().is_relative_to(directory.resolve()):
        raise ValueError("this file is not in the rules directory")
    if is_query and path.suffix.lower() != ".sql":
        raise ValueError("this is not a .sql file")
    is_json = path.resolve().suffix.lower() == ".json" and path.is_file()
    if is_json and path.stat().st_size <= _LARGEST_RULE_FILE:  # noqa: SIM102
        if _RULE_FILE_MARK in path.read_bytes().lower():
            raise ValueError("this is a rule file, which may hold passwords")
    return path
