"""The format of a rule's messages, which its input or one of its actions may give."""

from collections.abc import Sequence
from typing import Any

from pydantic_core import InitErrorDetails

from ruleweir.language.rule_model import fault
from ruleweir.records.schema.columns import Column
from ruleweir.records.settings import FORMAT_FIELDS, FormatSettings
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.input import Input

_JSON = {name: FormatSettings.model_fields[name].default for name in (*FORMAT_FIELDS, "framing")}


def rule_format(source: Input | None, actions: Sequence[ActionSpec]) -> FormatSettings | None:
    """Return the format that the input gives, or else the first action. None stands for JSON."""
    return _first_of([source, *(spec.own_format() for spec in actions)])


def share_format(
    source: Input | None, actions: Sequence[ActionSpec], *, is_transformed: bool
) -> None:
    """Tell each action how the messages are read, and what that changes in its parameters."""
    shared, gets_rows = rule_format(source, actions), False
    for spec in actions:
        own = spec.own_format()
        gets_rows = gets_rows or is_transformed or spec.transform is not None
        reading = _first_of([own, shared])
        changes: dict[str, Any] = {}
        if spec.takes_format:
            wanted = _JSON if gets_rows or spec.select else _keys(reading)
            changes = {name: value for name, value in wanted.items() if _keys(own)[name] != value}
            if source and not gets_rows and (declared := _declared(source.declared, spec)):
                changes["declared"] = declared
        spec.read_as(reading, changes)
        gets_rows = spec.gives_rows


def format_faults(source: Input | None, actions: Sequence[ActionSpec]) -> list[InitErrorDetails]:
    """Return the places where the input and the actions disagree, or a framing has no protobuf."""
    faults, shared = [], rule_format(source, actions)
    places: list[tuple[tuple[str | int, ...], FormatSettings | None]] = [(("input",), source)]
    places += [(("actions", at, "parameter"), spec.own_format()) for at, spec in enumerate(actions)]
    for place, own in places:
        if own is None:
            continue
        reading = _first_of([own, shared])
        if own.framing != "none" and not (reading and reading.proto_file):
            text = 'this is only for protobuf. Add "messageFormat" and "protoFile", or remove this.'
            faults.append(fault((*place, "framing"), text))
        if source and source.names_format and _keys(reading) != _keys(shared):
            text = "the input gives another format. Give it in one place."
            faults.append(fault((*place, "messageFormat"), text))
    return faults


def _first_of(candidates: Sequence[FormatSettings | None]) -> FormatSettings | None:
    """Return the first that names a format, with the first framing that is given."""
    given = list(filter(None, candidates))
    if (found := next((one for one in given if one.names_format), None)) is None:
        return None
    framing = next((one.framing for one in given if "framing" in one.model_fields_set), "none")
    return found.model_copy(update={"framing": framing if found.proto_file else "none"})


def _keys(settings: FormatSettings | None) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in _JSON} if settings else _JSON


def _declared(of_input: Column | None, spec: ActionSpec) -> Column | None:
    """Return the input's declared types under the action's names, overlaid with its own."""
    if of_input is None:
        return None
    fields = of_input.fields
    if spec.select:
        by_path = {f"body.{path}": column for path, column in of_input.walk()}
        selected = ((name, by_path.get(one.text.strip())) for name, one in spec.select.items())
        fields = {name: column for name, column in selected if column}
    own: Column | None = getattr(spec.settings(), "declared", None)
    return Column("struct", fields | (own.fields if own else {})) if fields else None
