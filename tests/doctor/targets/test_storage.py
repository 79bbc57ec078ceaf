"""`ruleweir doctor` on directories, HDFS and S3."""

import pytest

from tests.support.doctor import DOWN, expect, failures
from tests.support.ports import free_port
from tests.support.rules import parquet, rule


def test_a_target_is_checked_once_for_all_its_rules_and_failover_counts(doctor, out, tmp_path):
    out.mkdir()
    lines = {"type": "FileAction", "parameter": {"url": f"file://{out}/"}}
    doctor.put(rule("a", parquet(out), parquet(out, fileName="other_{epoc}")))
    doctor.put(rule("b", lines, {"type": "LogAction"}, failover=[parquet(tmp_path / "other")]))
    found = [one for one in doctor.run() if one["check"].endswith("Action")]
    assert [(one["rules"], one["text"]) for one in found] == [
        (["a", "b"], f"{out} can be written to"),
        (["b"], f"{tmp_path / 'other'} can be made"),
    ]
    assert not list(out.iterdir())


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])
def test_hdfs_is_written_to_as_the_rule_s_user_and_left_clean(doctor, hdfs, name, scheme):
    home = f"/data/{name}"
    hdfs.cli("mkdir", home)
    hdfs.cli("chown", "ingest", home)

    def at(path, user="ingest"):
        return {"url": hdfs.url(path, scheme), "hadoop_user_name": user}

    cases = [
        (at(home), True, "can be written to"),
        (at(f"{home}/not/yet"), True, "can be made"),
        (at(home, "stranger"), False, 'change "hadoop_user_name"'),
        (at(f"/{name}/not/yet"), False, "Permission denied"),
        ({"url": f"{scheme}://localhost:{free_port()}/data"}, False, DOWN),
    ]
    expect(doctor, "ParquetAction", cases)
    assert hdfs.listing(home) == []


def test_a_frozen_namenode_runs_out_of_time(doctor, hdfs, name):
    doctor.put(rule(name, parquet(hdfs.url(f"/data/{name}"), hadoop_user_name="ingest")))
    with hdfs.frozen("namenode"):
        assert failures(doctor.run("--timeout", "5s"))[name].startswith("no answer in 5 s. Check")


def test_s3_is_left_with_no_file(doctor, s3, name, tmp_path):
    cases = [
        ({"url": f"s3://tests/{name}", "s3Endpoint": s3.endpoint}, True, "can be written to"),
        ({"url": f"s3://absent/{name}", "s3Endpoint": s3.endpoint}, False, "Check the bucket"),
    ]
    expect(doctor, "FileAction", cases)
    assert not list(s3.fetch(name, tmp_path / "copy").iterdir())
