"""The base of every model that is read from a rule. Keys match in any case, but must be known."""

import difflib
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import InitErrorDetails, PydanticCustomError

from ruleweir.language.secrets import UnsetVariable, resolve

Place = tuple[str | int, ...]


class JsonObject(dict[str, Any]):
    """A JSON object that remembers which keys its text gave twice."""

    repeated: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"{dict.__repr__(self)}{self.repeated or ''}"

    @classmethod
    def of(cls, pairs: list[tuple[str, Any]]) -> "JsonObject":
        found = cls()
        for key, value in pairs:
            if key in found:
                found.repeated += (key,)
            found[key] = value
        return found


def fold(word: str) -> str:
    return word.strip().casefold()


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def shown(value: object) -> str:
    """A user's value as an error message quotes it."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 200 else text[:200] + "…"


def suggest(word: object, known: Iterable[str]) -> str:
    """The fix for an unknown word: the nearest known one, or else all of them."""
    by_fold = {fold(name): name for name in known}
    if near := difflib.get_close_matches(fold(str(word))[:100], by_fold, n=1):
        return f'Did you mean "{by_fold[near[0]]}"?'
    return f"Use one of: {', '.join(by_fold.values())}."


def look_up(data: Mapping[str, Any], key: str) -> Any:
    """A key's value, in whatever case the key was written; None if it is not given."""
    key = fold(key)
    values = (value for written, value in data.items() if fold(written) == key)
    return next((value for value in values if not is_blank(value)), None)


def fault(place: Place, text: str, kind: str = "rule") -> InitErrorDetails:
    error = PydanticCustomError(kind, "{text}", {"text": text})
    return InitErrorDetails(type=error, loc=place, input=None)


def refuse(*faults: InitErrorDetails) -> ValidationError:
    return ValidationError.from_exception_data("rule", list(faults))


def explain(error: ValidationError, under: Place = ()) -> list[InitErrorDetails]:
    """Pydantic's findings, reworded for someone who edits JSON."""
    faults, errors = [], error.errors(include_url=False)
    holders = {found["loc"][:-1] for found in errors}
    for found in errors:
        kind, text = found["type"], found["msg"]
        if kind == "too_short" and found["input"] and found["loc"] in holders:
            continue  # It is short only because its items were refused.
        if kind == "missing":
            text = "this is missing. Add it."
        elif kind == "value_error":
            text = str(found["ctx"]["error"])
        elif kind not in ("rule", "unset"):
            wanted = _WANTED.get(kind) or text.replace("Input should", "It must")
            text = f"{shown(found['input'])} cannot be used here. {wanted}."
        faults.append(fault((*under, *found["loc"]), text, "unset" if kind == "unset" else "rule"))
    return faults


_WANTED = {
    **dict.fromkeys(("model_type", "dict_type"), "It must be an object, in { }"),
    **dict.fromkeys(("list_type", "tuple_type"), "It must be a list, in [ ]"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "It must be a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "It must be true or false"),
    "string_type": "It must be text, in quotes",
    "too_short": "It must not be empty",
}


class RuleModel(BaseModel):
    """A part of a rule. Keys match in any case, blank means unset, and `${env:NAME}` resolves."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=to_camel,
        coerce_numbers_to_str=True,
        defer_build=True,
        extra="forbid",
        use_attribute_docstrings=False,
    )

    synonyms: ClassVar[Mapping[str, str]] = {}
    """Other names for a key."""
    verbatim: ClassVar[frozenset[str]] = frozenset()
    """Keys whose values are taken as written."""

    resolves: ClassVar[bool] = True
    """False for text from outside, which must not read our environment."""

    @model_validator(mode="wrap")
    @classmethod
    def _normalise(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict):
            return handler(data)
        spellings = _spellings(cls)
        given: dict[str, Any] = {}
        unset: list[Place] = []
        faults = [fault((key,), _TWICE) for key in getattr(data, "repeated", ())]
        for written, value in data.items():
            key = spellings.get(fold(written))
            if key is None:
                if not is_blank(value) or not cls.allows_blank(written):
                    faults.append(fault((written,), cls.unknown_key(written)))
                continue
            if cls.resolves and key not in cls.verbatim and not _nests(cls, key):
                try:
                    value = resolve(value)
                except UnsetVariable as error:
                    faults.append(fault((key,), str(error), "unset"))
                    unset.append((key,))
                    continue
            if is_blank(value) and not (key == "payload" and value is not None):
                continue
            if key in given:
                faults.append(fault((key,), _TWICE))
            given[key] = value
        try:
            model = handler(given)
        except ValidationError as error:
            faults += [found for found in explain(error) if found["loc"] not in unset]
        else:
            if not unset:
                faults += model.contradictions()
        if faults:
            raise refuse(*_at_written_keys(faults, data, spellings))
        return model

    @classmethod
    def field_of(cls, written: str) -> str | None:
        """The field that a key stands for, however it is spelt."""
        key = _spellings(cls).get(fold(written))
        return next((n for n, info in cls.model_fields.items() if (info.alias or n) == key), None)

    @classmethod
    def unknown_key(cls, written: str) -> str:
        return f"this key is not known here. {suggest(written, _spellings(cls).values())}"

    @classmethod
    def allows_blank(cls, written: str) -> bool:
        """Whether a key that does not apply here may stand with no value, as forms leave them."""
        return False

    def contradictions(self) -> list[InitErrorDetails]:
        """Return the faults between keys that are each valid alone. Subclasses override this."""
        return []


_TWICE = "this is given twice. Remove one."


def _at_written_keys(
    faults: list[InitErrorDetails], data: dict[str, Any], spellings: dict[str, str]
) -> Iterator[InitErrorDetails]:
    """Place each fault at the name that the text has for its key, such as `url` for `hdfsURL`."""
    written = {spellings.get(fold(key)): key for key in data if not is_blank(data[key])}
    for found in faults:
        key, *below = found["loc"] or ("",)
        if isinstance(key, str) and fold(own := written.get(key, key)) != fold(key):
            found["loc"] = (own, *below)
        yield found


@cache
def _spellings(model: type[RuleModel]) -> dict[str, str]:
    keys = {name: info.alias or name for name, info in model.model_fields.items()}
    spellings = keys | {key: key for key in keys.values()} | dict(model.synonyms)
    return {fold(spelling): key for spelling, key in spellings.items()}


@cache
def _nests(model: type[RuleModel], key: str) -> bool:
    """Whether a key holds models, which resolve their own references."""

    def holds_model(annotation: Any) -> bool:
        if isinstance(annotation, type) and issubclass(annotation, RuleModel):
            return True
        return any(map(holds_model, getattr(annotation, "__args__", ())))

    return any(
        holds_model(info.annotation)
        for name, info in model.model_fields.items()
        if (info.alias or name) == key
    )
