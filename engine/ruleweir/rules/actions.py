"""One entry of a rule's `actions`."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from ruleweir.action import ActionSettings
from ruleweir.action.protocols import Publishes, Route, WritesDatasets
from ruleweir.language.fields import Jmespath, PositiveDuration, Whole
from ruleweir.language.rule_model import (
    JsonObject,
    RuleModel,
    fault,
    fold,
    look_up,
    refuse,
    suggest,
)
from ruleweir.records.settings import FORMAT_FIELDS, FormatSettings
from ruleweir.records.transform.spec import TransformKey
from ruleweir.rules.catalog import action_class, action_name
from ruleweir.rules.keys import Throttle

_PAIR_KEYS = ("name", "value", "type", "dataType")
_SELECTING = ("when", "select")


def _hash(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=6).hexdigest()


def _installed(written: str) -> str:
    action_class(action_name(written))
    return action_name(written)


def _as_object(parameters: Any) -> Any:
    """Turn the list form, `[{"name": …, "value": …}]`, into the object form."""
    if not isinstance(parameters, list):
        return parameters
    pairs, faults = [], []
    for at, pair in enumerate(parameters):
        if not isinstance(pair, dict) or not isinstance(name := look_up(pair, "name"), str):
            faults.append(fault((at,), 'a parameter needs a name: {"name": …, "value": …}.'))
            continue
        faults += [
            fault((at, key), f"this key is not known here. {suggest(key, _PAIR_KEYS)}")
            for key in pair
            if fold(key) not in map(fold, _PAIR_KEYS)
        ]
        pairs.append((name, look_up(pair, "value")))
    if faults:
        raise refuse(*faults)
    return JsonObject.of(pairs)


def _named(select: Any) -> Any:
    """Turn a list of paths into an object, in which `body.a.b` is named `a_b`."""
    if not isinstance(select, list) or not all(isinstance(path, str) for path in select):
        return select
    named = {re.sub(r"\W+", "_", path.removeprefix("body.")).strip("_"): path for path in select}
    if len(named) < len(select):
        raise ValueError(
            "two of these would have one name. Write an object of names and expressions."
        )
    return named


class ActionSpec(RuleModel):
    """An action and its parameters."""

    synonyms: ClassVar = {"parameters": "parameter"}
    verbatim: ClassVar = frozenset({"parameter"})

    type: Annotated[str, AfterValidator(_installed)]
    parameter: Any = Field(default_factory=dict, validate_default=True)
    transform: TransformKey | None = Field(
        None, description="A query or a function whose rows this action alone gets."
    )
    when: Jmespath | None = Field(None, description="It gets only the messages that match.")
    select: Annotated[
        dict[str, Jmespath], BeforeValidator(_named), WithJsonSchema({"type": ["object", "array"]})
    ] = Field({}, description="It gets these fields in place of each body: names and expressions.")
    throttle: Throttle | None = Field(
        None, description="It gets only so many records for each key in each period."
    )
    given_retries: Whole | None = Field(
        None, alias="retries", description="Further attempts after a fault, before the run fails."
    )
    retry_delay: PositiveDuration | None = Field(
        None, description="The wait before the first retry. It doubles each time."
    )
    timeout: PositiveDuration | None = Field(None, description="The longest that one attempt runs.")

    _base: str = ""
    _format: FormatSettings | None = None
    _from_rule: dict[str, Any] = PrivateAttr(default_factory=dict)
    """The fields of its settings that the rule's format decides."""

    def model_post_init(self, context: Any) -> None:
        self._base = (context or {}).get("base", "")

    @field_validator("parameter")
    @classmethod
    def _fit_the_action(cls, written: Any, info: ValidationInfo) -> Any:
        parameters = _as_object(written)
        if "type" in info.data:
            action_class(info.data["type"]).Settings.model_validate(
                parameters, context=info.context
            )
        return parameters

    @property
    def retries(self) -> int:
        given = self.given_retries
        return action_class(self.type).default_retries if given is None else given

    def settings(self) -> ActionSettings:
        """The parameters with their `${env:…}` references resolved."""
        settings = self._own_settings()
        return settings.model_copy(update=self._from_rule) if self._from_rule else settings

    def _own_settings(self) -> ActionSettings:
        return action_class(self.type).Settings.model_validate(
            self.parameter, context={"base": self._base}
        )

    @cached_property
    def takes_format(self) -> bool:
        """Whether it decodes bodies into tables, and so has the keys that say how."""
        return issubclass(action_class(self.type).Settings, FormatSettings)

    def own_format(self) -> FormatSettings | None:
        """Return its settings, if they say anything about the format of the messages."""
        if not self.takes_format:
            return None
        given = set(map(FormatSettings.field_of, self.parameter))
        settings: object = given & {*FORMAT_FIELDS, "framing"} and self._own_settings()
        return settings if isinstance(settings, FormatSettings) else None

    @cached_property
    def message_format(self) -> FormatSettings | None:
        """How its `when`, its `select` and its templates read messages. None stands for JSON."""
        return self._format

    def read_as(self, message_format: FormatSettings | None, changes: dict[str, Any]) -> None:
        """Take the format from the rule, which calls this once as it is built."""
        self._format, self._from_rule = message_format, changes
        vars(self).pop("message_format", None)

    @cached_property
    def digest(self) -> str:
        text = [self.model_dump(include={"type", "parameter", *_SELECTING}), self._base]
        text += self._transform_text
        return _hash([*text, repr(self._from_rule)] if self._from_rule else text)

    @cached_property
    def destination(self) -> str:
        """A hash of its type and of where its output goes. Empty if that is not known."""
        address = action_class(self.type).destination(self.settings())
        return address and _hash([self.type, address])

    @cached_property
    def selection(self) -> str:
        """A hash of the keys that choose and shape what it gets."""
        chosen = self.model_dump(include={*_SELECTING})
        return _hash([chosen, *self._transform_text] if self.transform else chosen)

    @property
    def _transform_text(self) -> list[Any]:
        return [self.transform.model_dump(mode="json")] if self.transform else []

    @property
    def gives_rows(self) -> bool:
        return action_class(self.type).gives_rows

    def routes(self) -> Sequence[Route]:
        kind = action_class(self.type)
        return kind.routes(self.settings()) if issubclass(kind, Publishes) else ()

    def datasets(self, rule: str) -> Sequence[str]:
        kind = action_class(self.type)
        return kind.datasets(self.settings(), rule) if issubclass(kind, WritesDatasets) else ()

    @cached_property
    def stored(self) -> dict[str, Any]:
        """What `restored` needs to build this action again. It holds no resolved secret."""
        text = self.model_dump(include={"type", "parameter"}) | {"retries": self.retries}
        durations = {"timeout": self.timeout, "retryDelay": self.retry_delay}
        return {
            "text": text | {key: millis and f"{millis}ms" for key, millis in durations.items()},
            "base": self._base,
        }

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "ActionSpec":
        return cls.model_validate(stored["text"], context={"base": stored["base"]})
