"""A transform that is a Python function."""

import weakref
from typing import Any

import pyarrow as pa

from ruleweir.action import Context
from ruleweir.action.protocols import CallsFunction
from ruleweir.errors import BadMessage
from ruleweir.records.transform.base import BadRow, Job, Transform
from ruleweir.records.transform.result_types import as_plain, plain_schema
from ruleweir.records.transform.spec import TransformSpec
from ruleweir.records.transform.tables import Records, Shelf
from ruleweir.rules.catalog import action_class
from ruleweir.rules.transforms import FUNCTION_RUNNER, function_settings

_ROWS_AT_ONCE = 8192


class FunctionTransform(Transform):
    """Hands all the records to a function as one table, in a process of `PythonAction`'s."""

    def __init__(self, spec: TransformSpec) -> None:
        runner: Any = action_class(FUNCTION_RUNNER)(function_settings(spec))
        weakref.finalize(self, runner.close)
        self._runner: CallsFunction = runner

    def run(self, records: Records, job: Job) -> Shelf:
        assert isinstance(job.context, Context)
        given = pa.Table.from_batches(records.batches(), records.schema)
        try:
            table: pa.Table = self._runner.call(job.context, given)
        except BadMessage as error:
            raise BadRow(str(error)) from None
        result = Shelf(plain_schema(table.schema.remove_metadata()), job.scratch)
        for batch in table.to_batches(_ROWS_AT_ONCE):
            result.add(as_plain(batch, result.schema))
        return result
