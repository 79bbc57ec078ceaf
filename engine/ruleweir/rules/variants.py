"""Objects whose kind is named by one of their keys."""

from collections.abc import Mapping
from functools import partial
from typing import Any, get_args

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from ruleweir.language.rule_model import RuleModel, fault, look_up, refuse, shown, suggest


class ChosenBy:
    """Validates against the one model that `key` names, so faults speak of that model alone.

    It stands in for the union that it annotates, so a model is built only once it is chosen.
    """

    def __init__(self, union: Any, key: str, noun: str, default: str | None = None) -> None:
        self._union = union
        self._choose = partial(
            choose, key=key, noun=noun, models=named(union, key), default=default
        )

    def __get_pydantic_core_schema__(self, union: Any, _: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._choose)

    def __get_pydantic_json_schema__(
        self, _: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return handler(TypeAdapter(self._union).core_schema)


def named(union: Any, key: str) -> dict[str, type[RuleModel]]:
    """Return a union's models by the names that each accepts as the value of `key`."""
    models = get_args(union)
    return {name: one for one in models for name in get_args(one.model_fields[key].annotation)}


def choose(
    data: Any,
    key: str,
    noun: str,
    models: Mapping[str, type[RuleModel]],
    default: str | None = None,
) -> RuleModel:
    if isinstance(data, RuleModel):
        return data
    if not isinstance(data, dict):
        raise refuse(
            fault((), f"{shown(data)} cannot be used here. It must be an object, in {{ }}.")
        )
    name = look_up(data, key) or default
    if name is None:
        raise refuse(fault((key,), f"this is missing. Use one of: {', '.join(models)}."))
    if (model := look_up(models, str(name))) is None:
        raise refuse(fault((key,), f"{shown(name)} is not {noun}. {suggest(name, models)}"))
    chosen: RuleModel = model.model_validate(data)
    return chosen
