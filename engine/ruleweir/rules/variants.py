"""Objects whose kind is named by one of their keys."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema, core_schema

from ruleweir.language.rule_model import RuleModel, fault, look_up, refuse, shown, suggest


class ChosenBy:
    """Validates against the one model that `key` names, so faults speak of that model alone.

    It stands in for the union that it annotates, so a model is built only once it is chosen.
    """

    def __init__(
        self, key: str, noun: str, models: Mapping[str, type[RuleModel]], default: str | None = None
    ) -> None:
        self._key, self._noun, self._models, self._default = key, noun, models, default

    def _choose(self, data: Any) -> RuleModel:
        return choose(data, self._key, self._noun, self._models, self._default)

    def __get_pydantic_core_schema__(self, union: Any, _: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._choose)

    def __get_pydantic_json_schema__(
        self, _: CoreSchema, handler: GetJsonSchemaHandler
    ) -> dict[str, Any]:
        return handler(TypeAdapter(reduce(or_, self._models.values())).core_schema)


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
