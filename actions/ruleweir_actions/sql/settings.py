"""The parameters of `SqlAction`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ruleweir.action import ActionSettings, example
from ruleweir.language.fields import OneOrMore, PositiveDuration, choice
from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra
from ruleweir_actions.upserts import UpsertSettings


def _with_known_scheme(url: str) -> str:
    """libpq, `--store` and most hosts also write `postgres://`, which SQLAlchemy refuses."""
    return re.sub(r"^postgres://", "postgresql://", url)


class _TableSettings(ActionSettings):
    """Which table the rows go to."""

    url: Annotated[str, AfterValidator(_with_known_scheme)] = Field(
        description="An SQLAlchemy URL, such as postgresql://user:password@localhost/db."
    )
    table: str = Field(
        description="The table, which must exist. Fields match its columns in any letter case."
    )
    table_schema: str = Field("", alias="schema", description="The schema that holds the table.")
    key: Annotated[tuple[str, ...], OneOrMore] = Field(
        (), description="The columns of a unique index. With them, a row that exists is updated."
    )


class SqlSettings(UpsertSettings, _TableSettings):
    """Insert or update a database row for each record, in one transaction for each batch."""

    model_config = example(
        {
            "url": "postgresql://shop:${env:DB_PASSWORD}@localhost/shop",
            "table": "orders",
            "key": "id",
        }
    )

    extra_fields: Annotated[Literal["reject", "ignore"], choice("a mode", "reject", "ignore")] = (
        Field(
            "reject",
            description="Whether a field with no column makes a dead letter, or is ignored.",
        )
    )
    io_timeout: PositiveDuration = Field(
        60_000,
        description="The time limit for connecting and for each statement, on PostgreSQL and "
        "SQLite.",
    )

    def contradictions(self) -> list[Any]:
        from sqlalchemy import exc, make_url

        try:
            url = make_url(self.url)
            dialect = url.get_dialect()
        except (exc.ArgumentError, ValueError):
            text = "this is not an SQLAlchemy URL. For example, write postgresql://user@host/db."
            return [fault(("url",), text)]
        given = {"newerBy": self.newer_by, "deleteWhen": self.delete_when}
        if not self.key and any(given.values()):
            text = 'this needs "key", the columns that identify a row. Add it.'
            return [fault((name,), text) for name, value in given.items() if value]
        if self.key and dialect.name not in ("postgresql", "sqlite"):
            return [fault(("key",), "an upsert needs PostgreSQL or SQLite. Remove this.")]
        return missing_extra("psycopg", "postgres") if dialect.driver == "psycopg" else []
