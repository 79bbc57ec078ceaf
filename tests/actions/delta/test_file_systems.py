"""Delta tables on HDFS, as the rule's user, and on S3."""

import pytest

from ruleweir.action import NeedsAttention
from ruleweir.testing import make_context
from tests.support.delta import delta_rows, write


def exercise(delta, **place):
    """Two writers append, widen, compact and upsert."""
    first, second = delta(**place, partitionBy="p"), delta(**place)
    assert "create the table" in first.check(make_context())
    write(first, [{"n": 1, "x": 1, "p": "a/b c%"}])
    write(second, [{"n": 2, "x": 2.5, "p": "a/b c%"}])
    assert first.compact(make_context(), [], 2**20, lambda *_: None) == "merged 2 files into 1"
    upserts = delta(**place, mode="upsert", key="n", newerBy="x", deleteWhen="body.x > `5`")
    write(upserts, [{"n": 1, "x": 9}, {"n": 3, "x": 3, "p": "d"}])
    first.follow_up(make_context())
    return [[2, 2.5, "a/b c%"], [3, 3, "d"]]


def test_on_hdfs_every_file_belongs_to_the_rules_user(delta, hdfs, name):
    path = f"/data/{name}"
    rows = exercise(delta, url=hdfs.url(path), hadoop_user_name="ingest")
    assert delta_rows(hdfs.fetch(path), "n, x, p", "ORDER BY n") == rows
    assert {entry.owner for entry in hdfs.listing(f"{path}/_delta_log")} == {"ingest"}
    with pytest.raises(NeedsAttention, match="Let that user write"):
        write(delta(url=hdfs.url(path), hadoop_user_name="other"), [{"n": 4, "new": 1}])


def test_on_s3(delta, s3, name, tmp_path):
    rows = exercise(delta, url=f"s3://tests/{name} x", s3Endpoint=s3.endpoint)
    assert delta_rows(s3.fetch(f"{name} x", tmp_path / "copy"), "n, x, p", "ORDER BY n") == rows
