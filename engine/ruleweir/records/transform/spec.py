"""The key `transform` of a rule or an action."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field

from ruleweir.language.fields import PositiveDuration, RulePath, Size
from ruleweir.language.rule_model import RuleModel, fault, shown, suggest

TIMES = ("logical_time", "period_start", "period_end")
"""The parameters that every query has."""
# Left to guess, DuckDB skips every line before an uneven one, and lines that start with "#".
_EVERY_LINE = "header = true, skip = 0, comment = '', quote = '\"'"
_CSV = f"read_csv(?, {_EVERY_LINE}, sample_size = -1, hive_partitioning = false{{}})"
_JSON = "read_json(?, sample_size = -1, hive_partitioning = false{})"
LOOKUP_READERS = {
    **dict.fromkeys((".csv", ".tsv"), _CSV),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), _JSON),
    ".parquet": "read_parquet(?, hive_partitioning = false)",
}
"""By a file's suffix. Further options go in place of the braces."""
_NAME = re.compile(r"[^\W\d]\w*")


def _a_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"there is no file {path}. A relative path starts beside the rule.")
    return path


def _a_table(path: Path) -> Path:
    if path.suffix.lower() not in LOOKUP_READERS:
        raise ValueError(f"its name must end in one of: {', '.join(LOOKUP_READERS)}.")
    return path


_File = Annotated[RulePath, AfterValidator(_a_file)]


class TransformSpec(RuleModel):
    """A query or a function that makes rows from the records of a run."""

    # A reference would paste a value into the query. `parameters` binds it.
    verbatim: ClassVar = frozenset({"sql"})

    sql: str = Field("", description="One SELECT in DuckDB's dialect, over the table records.")
    sql_file: _File | None = Field(None, description="A file beside the rule that holds the query.")
    function: str = Field("", description="module:name, from one pyarrow.Table to another.")
    directory: RulePath = Field(
        Path(), validate_default=True, description="Where to look for the function's module first."
    )
    lookups: dict[str, Annotated[_File, AfterValidator(_a_table)]] = Field(
        {}, description="Further tables by name, from CSV, JSON or Parquet files."
    )
    parameters: dict[str, Any] = Field({}, description="Values for $name in the query.")
    timeout: PositiveDuration | None = Field(
        None, description="The query's processor time. Default: 10s, and 1s for each MiB it reads."
    )
    memory: Size | None = Field(None, description="The query's memory. Default: 384MiB.")

    def query(self) -> str:
        """Return the SQL as it is now. Raises ValueError if its file cannot be read."""
        try:
            return self.sql_file.read_text("utf-8-sig") if self.sql_file else self.sql
        except OSError as error:
            raise ValueError(f"{self.sql_file} cannot be read: {error.strerror}.") from None
        except UnicodeError:
            raise ValueError(f"{self.sql_file} is not UTF-8 text. Save it as UTF-8.") from None

    @property
    def place(self) -> tuple[str, ...]:
        """The key that holds the query, for an error to point at."""
        return ("sqlFile",) if self.sql_file else ()

    def contradictions(self) -> list[Any]:
        if sum(map(bool, (self.sql, self.sql_file, self.function))) != 1:
            return [fault((), 'give exactly one of "sql", "sqlFile" and "function".')]
        if self.function:
            given = self.model_fields_set - {"function", "directory"}
            return [fault((key,), "this is only for a query. Remove it.") for key in sorted(given)]
        faults = [
            fault((key, name), "this cannot be a name here. Use letters, digits and _.")
            for key, taken in (("lookups", ("records",)), ("parameters", TIMES))
            for name in getattr(self, key)
            if not _NAME.fullmatch(name) or name.lower() in taken
        ]
        try:
            self.check_query(self.query())
        except ValueError as error:
            faults.append(fault(self.place, str(error)))
        return faults

    def check_query(self, query: str) -> None:
        """Raise ValueError unless this query can be run with these lookups and parameters."""
        from ruleweir.records.transform.statement import RECORDS, parse

        if "${env:" in query:
            raise ValueError('a query takes no ${env:…}. Put that in "parameters", and use $name.')
        statement, given = parse(query), (*self.parameters, *TIMES)
        for name in sorted(statement.parameters - set(map(str.lower, given))):
            raise ValueError(f'${name} has no value. Add it to "parameters".')
        tables = (RECORDS, *self.lookups)
        for name in sorted(statement.tables - set(map(str.lower, tables))):
            raise ValueError(
                f'there is no table {shown(name)}. {suggest(name, tables)} "lookups" adds others.'
            )


def _spelt_out(written: Any) -> Any:
    return {"sql": written} if isinstance(written, str) else written


TransformKey = Annotated[
    TransformSpec, BeforeValidator(_spelt_out, json_schema_input_type=TransformSpec | str)
]
