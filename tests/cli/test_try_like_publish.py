"""`ruleweir try` reads a file as `ruleweir publish` does, and accounts for each line."""

import json

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from ruleweir import log
from ruleweir.cli.rehearse import try_rule
from tests.support import ROOT
from tests.support.rules import parquet, rule

PROTOBUF = {"messageFormat": "protobuf", "protoFile": str(ROOT / "rules" / "reading.proto")}


@pytest.fixture
def tried(tmp_path, out, monkeypatch):
    monkeypatch.setattr(log, "configure", lambda *_, **__: None)

    def run(document, *lines):
        (rules := tmp_path / "rule.json").write_text(json.dumps(document))
        (messages := tmp_path / "messages").write_text("\n".join(lines))
        arguments = [str(rules), str(messages), "--out", str(out)]
        return CliRunner().invoke(try_rule, arguments, catch_exceptions=False).output

    return run


@pytest.mark.parametrize(
    "keys",
    [
        PROTOBUF,
        PROTOBUF | {"framing": "delimited"},
        PROTOBUF | {"framing": "confluent", "contentEncoding": "gzip"},
        {"contentEncoding": "gzip"},
        {"contentEncoding": "latin-1"},
    ],
    ids=["protobuf", "delimited", "confluent", "gzip", "latin-1"],
)
def test_lines_are_json_text_whatever_the_senders_format(tried, out, keys):
    document = rule("r", parquet("/unused"))
    document["input"] |= keys
    said = tried(document, '{"device": "Küche", "celsius": 1.5}', "", "nonsense")
    assert "line 3: " in said
    assert "2 messages: 1 done" in said
    rows = pq.read_table(out, columns=["device", "celsius"]).to_pylist()
    assert rows == [{"device": "Küche", "celsius": 1.5}]


def test_dropped_repeats_are_counted(tried):
    document = rule("r", parquet("/unused"), dedupe={"key": "body.id", "for": "1h"})
    assert "3 messages: 1 done, 0 filtered, 2 duplicates, " in tried(document, *['{"id": 1}'] * 3)


@pytest.mark.parametrize(
    ("datasets", "directories"), [(("a", "b"), ("a", "b")), (("", ""), ("r", "r.2"))]
)
def test_two_datasets_of_one_rule_do_not_share_their_columns(tried, out, datasets, directories):
    numbers, texts = (parquet(f"/{at}", dataset=name) for at, name in enumerate(datasets))
    texts["transform"] = "SELECT 'n' || id AS id FROM records"
    tried(rule("r", numbers, texts), '{"id": 1}')
    assert [pq.read_table(out / one)["id"].to_pylist() for one in directories] == [[1], ["n1"]]
