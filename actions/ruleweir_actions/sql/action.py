"""`SqlAction`. SQLAlchemy is imported only once one is built."""

from collections.abc import Hashable

from ruleweir.action import Action, Batch, Context, NeedsAttention, Result
from ruleweir_actions.sql.settings import SqlSettings


class SqlAction(Action[SqlSettings]):
    Settings = SqlSettings
    takes_rows = True

    @classmethod
    def runs_code(cls, settings: SqlSettings) -> bool:
        """The engine's own store is a SQLite file, and a row in it can be any rule."""
        return settings.url.strip().lower().startswith("sqlite")

    @classmethod
    def updates_rows(cls, settings: SqlSettings) -> bool:
        return bool(settings.key)

    def __init__(self, settings: SqlSettings) -> None:
        from ruleweir_actions.sql.writer import Writer

        super().__init__(settings)
        self._writer = Writer(settings)

    def close(self) -> None:
        self._writer.close()

    @classmethod
    def target(cls, settings: SqlSettings) -> Hashable:
        return settings.url, settings.table_schema, settings.table, settings.key

    def check(self, context: Context) -> str:
        self._writer.rehearse()
        return f'the table "{self.settings.table}" can be written to'

    def run(self, context: Context, batch: Batch) -> Result:
        if context.corrects and not self.settings.key:
            raise NeedsAttention(
                "new rows have changed a result that was inserted before, and inserting it again "
                'would double its rows. Give the action a "key" and retry, or delete those rows '
                f'and run `ruleweir trigger "{context.rule}" --for TIME`.'
            )
        rejected: dict[int, str] = {}
        rows = self._writer.write(context, batch, rejected) if len(batch) else 0
        return Result(
            f"wrote {rows} {'row' if rows == 1 else 'rows'} to {self.settings.table}", rejected
        )
