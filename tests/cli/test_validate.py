"""`ruleweir validate`."""

import json

from tests.support.engine import cli
from tests.support.rules import CASES, parquet, rule


def test_validate_reports_every_file_and_exits_1(tmp_path):
    (tmp_path / "good.json").write_text(json.dumps(rule("same", parquet("/o"))))
    (tmp_path / "twin.json").write_text(json.dumps(rule("SAME", parquet("/o"))))
    (tmp_path / "cut.json").write_text("{")
    done = cli("validate", tmp_path, tmp_path / "absent.json")
    assert done.returncode == 1
    assert all(
        word in done.stderr
        for word in ("good.json", "twin.json", "cut.json", "absent.json", "3 faults")
    )
    assert cli("validate", CASES / "rules").returncode == 0


def test_validate_only_notes_a_variable_that_is_unset_here(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(rule("r", parquet("${env:NOT_SET_HERE}"))))
    done = cli("validate", tmp_path)
    assert (done.returncode, done.stderr[:5]) == (0, "note:")
