import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruleweir.testing import run_rule


@pytest.fixture
def shape(tmp_path):
    """Runs messages through a transform into Parquet. Returns the table and the dead letters."""

    def run(transform, messages, *, size=1000, schema=None, parameter=(), then=None, **keys):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        rule = {
            "RuleName": "Orders",
            "input": {"type": "MQ", "MQName": "orders", "schema": schema},
            "schedule": {"trigger": "periodic", "window": "count", "countsize": size},
            "transform": transform,
            "actions": [
                {
                    "type": "ParquetAction",
                    "parameter": {"url": str(out), **dict(parameter)},
                    "transform": then,
                }
            ],
        }
        outcome = run_rule(rule | keys, messages)
        tables = [pq.read_table(path) for path in sorted(out.rglob("*.parquet"))]
        table = pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})
        return table, {json.loads(one.body).get("id"): one.reason for one in outcome.dead_letters}

    return run
