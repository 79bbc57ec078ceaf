"""A rule's `dedupe` and an action's `throttle`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from ruleweir.language.expressions import Expression
from ruleweir.language.fields import Count, Jmespath, OneOrMore, PositiveDuration
from ruleweir.language.rule_model import RuleModel


def _not_empty(key: tuple[Expression, ...]) -> tuple[Expression, ...]:
    if not key:
        raise ValueError('this is empty. Write an expression, such as "body.event_id".')
    return key


def _from_the_message(key: tuple[Expression, ...]) -> tuple[Expression, ...]:
    if not any(part.names for part in key):
        raise ValueError(
            'this is the same for every record. Name a field, such as "body.event_id".'
        )
    return key


_Key = Annotated[tuple[Jmespath, ...], OneOrMore, AfterValidator(_not_empty)]


class Dedupe(RuleModel):
    """Drop each record whose key was seen lately."""

    key: Annotated[_Key, AfterValidator(_from_the_message)] = Field(
        description="An expression, or a list of them. A record that lacks any of them passes."
    )
    span: PositiveDuration = Field(alias="for", description="How long a key is remembered.")


class Throttle(RuleModel):
    """Give an action only the first few records of each key in a period."""

    key: _Key = Field((), description="An expression, or a list of them. Without it, all are one.")
    per: PositiveDuration = Field(description="The length of the period.")
    limit: Count = Field(1, description="How many records of one key it gets in a period.")
