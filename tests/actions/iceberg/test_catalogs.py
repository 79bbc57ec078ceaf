import pytest
from pydantic import ValidationError

from ruleweir.action import Unavailable
from ruleweir.language.secrets import mask_definition
from ruleweir.testing import make_context
from ruleweir_actions.iceberg.action import IcebergAction
from tests.support.iceberg import RestCatalog, append, clickhouse, ids_of, prepare
from tests.support.ports import free_port


def test_rest_commit_is_not_repeated_after_a_false_answer(start, sql):
    _, client = sql
    with RestCatalog(client) as server:
        action = start(catalog=server.properties, table="shop.orders", partitionBy="id")
        assert "will create" in action.check(make_context())
        append(action, {"id": 1, "x": 1})
        server.false_answers = [502, 409]
        commit = prepare(action, [{"id": 2}])
        with pytest.raises(Unavailable):
            commit()
        commit()
        append(action, {"id": 3})
        append(action, {"id": 4, "x": 0.5, "y": "new"})
    rows = client.load_table("shop.orders").scan().to_arrow().sort_by("id")
    assert rows["x"].to_pylist() == [1, None, None, 0.5]


def test_writer_that_is_overtaken_with_the_same_batch_adds_nothing(start, sql):
    parameters, client = sql
    first, second = start(**parameters), start(**parameters)
    commit, write = prepare(first, [{"id": 1}]), first.table.io.write

    def overtaken(url, data):
        del first.table.io.write
        commit(second)
        write(url, data)

    first.table.io.write = overtaken
    commit()
    assert ids_of(client.load_table("shop.orders")) == [1]


def test_glue_with_files_on_s3(start, s3, tmp_path):
    catalog = {"glue.endpoint": s3.endpoint, "warehouse": "s3://tests/glue"}
    action = start(catalog=catalog | {"type": "glue"}, table="shop.orders", s3Endpoint=s3.endpoint)
    append(action, {"id": 1})
    commit = prepare(action, [{"id": 2, "note": "new"}])
    commit()
    commit()
    assert clickhouse(s3.fetch("glue/shop.db/orders", tmp_path / "copy"), "id") == [[1], [2]]


def test_catalog_that_is_down_is_an_outage(start):
    action = start(catalog={"type": "rest", "uri": f"http://127.0.0.1:{free_port()}"}, table="a.b")
    with pytest.raises(Unavailable, match=r"the catalog of a\.b"):
        append(action, {"id": 1})


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ({}, 'give the table\'s "url"'),
        ({"table": "a.b"}, 'needs a "catalog"'),
        ({"table": "a.b", "catalog": {"type": "rset"}}, 'Did you mean "rest"'),
        ({"table": "a.b", "catalog": {"type": "hive"}}, "a hive catalog needs this"),
        ({"table": "b", "catalog": {"type": "glue"}}, "namespace.name"),
        ({"table": "a.b", "catalog": {"type": "glue", "s3.region": "x"}}, "s3Endpoint"),
        ({"url": "out", "mode": "upsert"}, "is not a mode"),
    ],
)
def test_faulty_parameters_say_what_to_change(parameters, text):
    with pytest.raises(ValidationError, match=text):
        IcebergAction.Settings.model_validate(parameters)


def test_trial_stays_away_from_the_catalog_and_its_credential_is_masked(tmp_path):
    parameters = {"table": "a.b", "catalog": {"credential": "id:hunter2"}, "partitionBy": "id"}
    assert IcebergAction.redirected(parameters, tmp_path) == {
        "url": str(tmp_path),
        "partitionBy": "id",
    }
    assert "hunter2" not in str(mask_definition(parameters))
