"""`ruleweir try`."""

import json
import os

from tests.support.engine import cli
from tests.support.rules import count_window, numbers_in, parquet, rows_per_file, rule


def test_try_writes_locally_and_names_the_line_of_a_dead_letter(tmp_path, out):
    made = rule(
        "r", parquet("hdfs://localhost:1/x", hadoop_user_name="u"), schedule=count_window(2)
    )
    made["actions"].append({"type": "PublishAction", "parameter": {"topic": "written"}})
    (tmp_path / "r.json").write_text(json.dumps(made))
    (tmp_path / "m.jsonl").write_bytes(
        b'\xef\xbb\xbf{"n":0}\r\n\r\n{"n":1}\r\noops\r\n{"n":2}\r\n{"n":3}'
    )
    done = cli("try", tmp_path / "r.json", tmp_path / "m.jsonl", "--out", out)
    assert done.returncode == 0, done.stderr
    assert "line 4: the body is not JSON" in done.stdout
    assert done.stdout.count('not performed: PublishAction {"topic": "written"} with') == 3
    assert rows_per_file(out) == [2, 1, 1]
    assert numbers_in(out) == [0, 1, 2, 3]


def test_try_prints_placeholders_and_references_as_they_were_written(tmp_path, out):
    parameters = {"message": "{body.n} {{n}} ${env:TRY_SECRET}"}
    made = rule("r", {"type": "LogAction", "parameter": parameters})
    (tmp_path / "r.json").write_text(json.dumps(made))
    (tmp_path / "m.jsonl").write_text("{}")
    environment = os.environ | {"TRY_SECRET": "s3cret-word"}
    done = cli("try", tmp_path / "r.json", tmp_path / "m.jsonl", "--out", out, env=environment)
    assert f"not performed: LogAction {json.dumps(parameters)} with" in done.stdout
