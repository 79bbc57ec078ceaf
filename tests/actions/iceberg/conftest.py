from contextlib import ExitStack, closing

import pytest

from tests.support.iceberg import iceberg_action, sql_catalog


@pytest.fixture
def start():
    """Builds actions, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda **parameters: stack.enter_context(closing(iceberg_action(**parameters)))


@pytest.fixture
def sql(tmp_path):
    """The parameters for the table shop.orders in a SQL catalog, and a client of that catalog."""
    properties, client = sql_catalog(tmp_path)
    with client:
        yield {"catalog": properties, "table": "shop.orders"}, client
