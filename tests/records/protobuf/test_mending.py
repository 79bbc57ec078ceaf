"""The script that corrects files in which version 0.1.0 mixed up protobuf fields."""

import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq


def mend(request, tmp_path, messages, rows):
    (tmp_path / "m.proto").write_text(f'syntax = "proto3"; {messages}')
    (tmp_path / "old").mkdir()
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "old" / "a.parquet")
    script = request.config.rootpath / "scripts" / "mend-protobuf-columns"
    command = [sys.executable, script, "m.proto", "--message", "M", "--copy", "old", "new"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_values_go_back_to_their_columns_at_every_level(request, tmp_path):
    messages = """
        message Leg { string to = 2; string by = 1; }
        message M { int64 a = 2; int64 b = 3; int64 c = 1; repeated Leg legs = 4; }"""
    stored = {"a": 1, "b": 2, "c": 3, "legs": [{"to": "by", "by": "to"}], "_rescued": "kept"}
    done = mend(request, tmp_path, messages, [stored])
    assert "The column of M.a holds the values of c." in done.stdout, done.stderr
    assert pq.read_table(tmp_path / "new").to_pylist() == [
        {"a": 2, "b": 3, "c": 1, "legs": [{"to": "to", "by": "by"}], "_rescued": "kept"}
    ]


def test_values_that_were_converted_are_not_guessed(request, tmp_path):
    done = mend(request, tmp_path, "message M { bool a = 2; int64 b = 1; }", [{"a": True, "b": 1}])
    assert (done.returncode, (tmp_path / "new").exists()) == (1, False)
    assert "cannot be corrected exactly" in done.stderr
