"""The parameters of `SqlAction`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ruleweir.action import ActionSettings
from ruleweir.language.fields import Jmespath, OneOrMore, PositiveDuration, choice
from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra


def _with_known_scheme(url: str) -> str:
    """libpq, `--store` and most hosts also write `postgres://`, which SQLAlchemy refuses."""
    return re.sub(r"^postgres://", "postgresql://", url)


class SqlSettings(ActionSettings):
    """Insert or upsert a row for each JSON object, in one transaction, with bound values only."""

    url: Annotated[str, AfterValidator(_with_known_scheme)] = Field(
        description="An SQLAlchemy URL, such as postgresql://user:password@localhost/db."
    )
    table: str = Field(description="It must exist. Keys match its columns in any case.")
    table_schema: str = Field("", alias="schema", description="The schema that holds the table.")
    key: Annotated[tuple[str, ...], OneOrMore] = Field(
        (), description="The columns of a unique index. With them, a row that exists is updated."
    )
    newer_by: str = Field(
        "", description="A column. With `key`, a row never replaces one with a greater value there."
    )
    delete_when: Jmespath | None = Field(
        None, description="With `key`, a row that matches this condition deletes its key."
    )
    keep_deletes: PositiveDuration = Field(
        7 * 86_400_000, description="How long a row that is older than a delete is kept out."
    )
    extra_fields: Annotated[Literal["reject", "ignore"], choice("a mode", "reject", "ignore")] = (
        Field("reject", description="What becomes of a message with a key that has no column.")
    )
    io_timeout: PositiveDuration = Field(
        60_000, description="For connecting and each statement, on PostgreSQL and SQLite."
    )

    def contradictions(self) -> list[Any]:
        from sqlalchemy import exc, make_url

        try:
            url = make_url(self.url)
            dialect = url.get_dialect()
        except (exc.ArgumentError, ValueError):
            text = "this is not an SQLAlchemy URL. Write such as postgresql://user@host/db."
            return [fault(("url",), text)]
        given = {"newerBy": self.newer_by, "deleteWhen": self.delete_when}
        if not self.key and any(given.values()):
            text = 'this needs "key", the columns that identify a row. Add it.'
            return [fault((name,), text) for name, value in given.items() if value]
        if self.key and dialect.name not in ("postgresql", "sqlite"):
            return [fault(("key",), "an upsert needs PostgreSQL or SQLite. Remove this.")]
        return missing_extra("psycopg", "postgres") if dialect.driver == "psycopg" else []
