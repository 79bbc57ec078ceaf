"""The JSON Schema for editors, made from the same models that validate."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from ruleweir.language.fields import OneOrMore
from ruleweir.language.templates import Template
from ruleweir.rules.catalog import action_class, action_names
from ruleweir.rules.rule import Rule


class _ForEditors(GenerateJsonSchema):
    def encode_default(self, dft: Any) -> Any:
        return dft.text if isinstance(dft, Template) else super().encode_default(dft)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        found = super().function_before_schema(schema)
        is_one_or_more = schema["function"]["function"] is OneOrMore.func
        return {"anyOf": [found["items"], found]} if is_one_or_more else found


def json_schema() -> dict[str, Any]:
    """Return the JSON Schema of rule files. Unlike `validate`, it knows one spelling of a key."""
    settings = {name: action_class(name).Settings for name in action_names()}
    models: list[type[BaseModel]] = [Rule, *settings.values()]
    references, schema = models_json_schema(
        [(model, "validation") for model in models], schema_generator=_ForEditors
    )
    definitions = schema["$defs"]
    for definition in definitions.values():
        for key in definition.get("properties", {}).values():
            _allow_any_case(key)
    action = definitions["ActionSpec"]
    action["properties"]["type"] = {"enum": list(settings)}
    action["allOf"] = []
    for name, model in settings.items():
        reference = references[model, "validation"]
        definition = definitions[reference["$ref"].rpartition("/")[2]]
        keys = [*definition.get("properties", {}), *model.synonyms]
        pair = {"required": ["name"], "properties": {"name": {"enum": keys}}}
        for synonym, key in model.synonyms.items():
            definition["properties"][synonym] = definition["properties"][key]
            if key in definition.get("required", ()):
                definition["required"].remove(key)
        forms = [reference, {"type": "array", "items": {"type": "object", **pair}}]
        action["allOf"].append(
            {
                "if": {"properties": {"type": {"const": name}}},
                "then": {"properties": {"parameter": {"anyOf": forms}}},
            }
        )
    rule = references[Rule, "validation"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Ruleweir rule file",
        "anyOf": [rule, {"type": "array", "items": rule}],
        "$defs": definitions,
    }


def _allow_any_case(key: dict[str, Any]) -> None:
    """Keep an enumeration for completion, and also accept it in any case, or blank."""
    for option in key.get("anyOf", ()):
        _allow_any_case(option)
    if names := key.pop("enum", None) or ([key.pop("const")] if "const" in key else None):
        words = ("".join(f"[{c.upper()}{c.lower()}]" for c in name) for name in names)
        key["anyOf"] = [{"enum": names}, {"type": "string", "pattern": f"^({'|'.join(words)})?$"}]
