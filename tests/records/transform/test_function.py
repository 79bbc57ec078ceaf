"""Transforms that are Python functions."""

import pytest

from ruleweir.errors import RuleweirError

MODULE = """
import pyarrow as pa
import pyarrow.compute as pc
from ruleweir import BadMessage

def price(table):
    if pc.any(pc.less(table["qty"], 0)).as_py():
        raise BadMessage("a quantity is negative")
    return pa.table({"id": table["id"], "amount": table["qty"].cast(pa.decimal128(22, 2))})

def stuck(table):
    __import__("time").sleep(600)

def listed(table):
    return table.to_pylist()
"""


@pytest.fixture
def function(tmp_path):
    (tmp_path / "shaping.py").write_text(MODULE)
    return lambda name: {"function": f"shaping:{name}", "directory": str(tmp_path)}


def test_a_function_shapes_a_table_and_may_refuse_a_message(shape, function):
    messages = [{"id": n, "qty": qty} for n, qty in enumerate([1, -1, 2, "many"])]
    table, dead = shape(function("price"), messages)
    assert list(map(str, table["amount"].to_pylist())) == ["1.00", "2.00"]
    assert (dead[1], dead.keys()) == ("a quantity is negative", {1, 3})


def test_the_timeout_of_the_action_ends_a_function(shape, function):
    actions = [{"type": "LogAction", "timeout": "200ms"}]
    with pytest.raises(RuleweirError, match="its transform outran the timeout of 200ms"):
        shape(function("stuck"), [{"id": 1}], actions=actions)


def test_a_function_must_return_a_table(shape, function):
    with pytest.raises(RuleweirError, match=r"it returned a list\. Return a pyarrow\.Table"):
        shape(function("listed"), [{"id": 1}])
