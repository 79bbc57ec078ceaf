"""The parameters of every action that keeps the latest state of each key."""

from pydantic import Field

from ruleweir.action import ActionSettings
from ruleweir.language.fields import Jmespath, PositiveDuration


class UpsertSettings(ActionSettings):
    """A subclass adds `key`, which these need."""

    newer_by: str = Field(
        "",
        description="With `key`, a column, such as a time. A row never replaces one with a "
        "greater value there.",
    )
    delete_when: Jmespath | None = Field(
        None,
        description="With `key`, a condition. A row that matches deletes the row with its key.",
    )
    keep_deletes: PositiveDuration = Field(
        7 * 86_400_000,
        description="How long a deleted key is remembered, so that an older row cannot bring it "
        "back.",
    )
