import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.errors import InvalidRule
from ruleweir.language import secrets as environment
from ruleweir.language.fields import format_duration, parse_duration, parse_size, parse_time
from ruleweir.rules.files import check_paths, load_bytes, load_document, rule_files
from ruleweir.rules.json_schema import json_schema
from tests.support import ROOT
from tests.support.rules import CASES, count_window, parquet, rule, time_window

EXAMPLES = ROOT / "rules"
BASE = json.loads((CASES / "rules" / "time-window.json").read_text())
GOOD = rule("r", parquet("/out"))


def by_headers(headers):
    return GOOD | {"input": {"type": "Headers", "exchange": "x", "headers": headers}}


def load(document):
    return load_document(document, "r.json")[0].rule


def faults(document):
    data = document if isinstance(document, bytes) else json.dumps(document).encode()
    with pytest.raises(InvalidRule) as raised:
        load_bytes(data, "r.json")
    return [str(fault) for fault in raised.value.faults]


@pytest.mark.parametrize("directory", [CASES / "rules", EXAMPLES])
def test_the_examples_load_and_match_the_json_schema(directory, monkeypatch):
    monkeypatch.setenv("SHOP_SALT", "pepper")
    definitions, found = check_paths([directory])
    assert len(definitions) >= 3
    assert found == []
    jsonschema.validate([one.document for one in definitions], json_schema())


@pytest.mark.parametrize(
    "wrong", [{"Stauts": "Running"}, {"Status": "Walking"}, {"actions": [parquet("/o", codec="x")]}]
)
def test_the_json_schema_flags_mistakes(wrong):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(GOOD | wrong, json_schema())


def test_case_quoted_numbers_blanks_and_both_parameter_forms_mean_the_same():
    other = {
        "RULENAME": "Readings by time",
        "ruleid": "2",
        "status": "STARTED",
        "ruledescription": "Archive meter readings",
        "NoOfInstance": "3",
        "owner": "",
        "Input": {
            "TYPE": "direct",
            "Exchange": "Meters.Exchange",
            "Topic": ["south"],
            "mqname": None,
        },
        "SCHEDULE": {"Trigger": "Periodic", "Window": "TIME", "interval": 60, "UNIT": "seconds"}
        | {"StartTime": "2019-03-04T08:15:00Z", "countsize": ""},
        "Actions": [
            {
                "Type": "parquetaction",
                "Parameter": {
                    "URL": "hdfs://localhost:8020/data/meters/south/",
                    "COMPRESSIONCODEC": "gzip",
                    "filename": "readings_{EPOC}",
                    "Hadoop_User_Name": "ingest",
                    "compressionLevel": "",
                },
            }
        ],
    }
    base, same = load(BASE), load(other)
    assert base.model_dump(exclude={"actions"}) == same.model_dump(exclude={"actions"})
    assert base.actions[0].settings() == same.actions[0].settings()


def test_users_data_keeps_its_case_and_blanks():
    headers = {"Kind": "", "kind": "A"}
    loaded = load(GOOD | {"input": {"type": "headers", "exchange": "X", "headers": headers}})
    assert loaded.input.topology(loaded.key).bindings[0].arguments == headers | {"x-match": "all"}


def test_every_fault_is_reported_at_once_with_its_place_and_fix():
    pairs = [
        {"name": "hdfsURL", "value": "hfds://h/x"},
        {"name": "compresionCodec", "value": "GZIP"},
    ]
    broken = GOOD | {
        "Stauts": "Running",
        "noOfInstance": 0,
        "input": {"type": "Direct", "exchange": "x"},
        "schedule": time_window(5, "secnds", starttime="22-MAY-2018 06:57:55 IST"),
        "actions": [{"type": "ParquetAction", "parameter": pairs}, {"type": "ParqetAction"}],
    }
    assert [fault.removeprefix("r.json: [1].") for fault in faults([GOOD, broken])] == [
        'Stauts: this key is not known here. Did you mean "Status"?',
        "noOfInstance: 0 cannot be used here. It must be greater than or equal to 1.",
        "input.topic: an input of type Direct needs this. Add it.",
        'schedule.unit: "secnds" is not a unit. Did you mean "seconds"?',
        'schedule.starttime: "IST" has several meanings. Write Asia/Kolkata, Europe/Dublin or Asia/Jerusalem.',
        'actions[0].parameter.compresionCodec: this key is not known here. Did you mean "compressionCodec"?',
        'actions[0].parameter.hdfsURL: "hfds" is not a file system that Ruleweir writes to. Did you mean "hdfs"?',
        'actions[1].type: "ParqetAction" is not an installed action. Did you mean "ParquetAction"?',
    ]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (b"", "it is empty"),
        (b'{"RuleName": "r",\n}', "Remove the comma"),
        (b'{"RuleName": "r"', "ends too early"),
        (b'{\n// note\n"a": 1}', "line 2, column 1"),
        (b'{"RuleName": "caf\xe9"}', "Save the file as UTF-8"),
        (b'{"RuleName": "\\ud800"}', "surrogate"),
        (b'{"owner": "NaN",\n"RuleId": NaN}', "line 2: a number is NaN"),
        (b"```json\n{}\n```", "Markdown fence"),
        ([GOOD | {"RuleName": name} for name in ("a é", "A\xa0e\u0301")], "also the name"),
        (b"[" * 100_000, "nested"),
        (b"[" * 70 + b"]" * 70, "nested"),
        (b" " * 2**24 + b"{}", "over 16 MiB"),
        (b'{"owner": "a", "owner": "b"}', "owner: this is given twice"),
        (GOOD | {"rulename": "again"}, "RuleName: this is given twice"),
        ([GOOD, GOOD | {"RuleName": "R"}], "also the name of a rule in this file"),
        (GOOD | {"schedule": count_window(True)}, "whole number"),
        (GOOD | {"schedule": count_window("")}, "countsize: a count window needs this"),
        (GOOD | {"schedule": count_window(1, maxWait=5)}, "is not a duration"),
        (GOOD | {"schedule": {"window": "count"}}, 'Set "trigger" to "periodic"'),
        (GOOD | {"schedule": time_window(1, starttime="01/02/2024 10:00")}, "is not a date"),
        (GOOD | {"schedule": {"cron": "0 2 * * *"}}, 'Set "trigger" to "cron"'),
        (GOOD | {"actions": []}, "at least one action"),
        (by_headers({"v": 1e300}), "a whole number"),
        (by_headers({"v" * 129: 1}), "over 128 bytes"),
        (by_headers({"x-match": "any"}), 'Write "match" beside'),
        (rule("r", parquet("/o", fileName="../up")), "cannot be in a file's name"),
        (rule("r", parquet("/o", fileName="_hidden")), "readers skip"),
        (rule("r", parquet("/o", fileName="{epok}")), 'Did you mean "epoc"'),
        (rule("r", parquet("/o", compressionLevel=12)), "Use 1 to 9"),
        (rule("r", parquet("out/{date}")), 'use "partitionBy"'),
        (rule("r", parquet("${HOME}/data")), "write ${env:NAME}"),
        (rule("r", parquet("localhost:8020/data")), "has no scheme"),
        (rule("r", parquet("hdfs://localhost:port/data")), "Check the port"),
        (rule("r", parquet("hdfs://me@localhost/data")), "hadoop_user_name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_names_its_cause(document, words):
    assert any(words in fault for fault in faults(document)), faults(document)


def test_a_list_whose_only_item_is_wrong_is_not_also_called_empty():
    waiting = {"trigger": "status", "program": "job", "statuses": "SUCCESS"}
    (only,) = faults(GOOD | {"schedule": waiting})
    assert "is not a status" in only


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "type", "x"]), inner)
    ),
    max_leaves=4,
)


def places(value):
    for key, item in enumerate(value) if isinstance(value, list) else value.items():
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


@given(st.data(), anything)
def test_any_value_anywhere_loads_or_is_refused_in_words(data, value):
    document = json.loads(json.dumps(BASE))
    holder, key = data.draw(st.sampled_from(list(places(document))))
    holder[key] = value
    try:
        found = [load(document).name]
    except InvalidRule as invalid:
        found = [fault.text for fault in invalid.faults]
    assert found
    assert all(found)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_loads(encoding):
    text = json.dumps(BASE, indent=2).replace("\n", "\r\n")
    assert load_bytes(text.encode(encoding), "r.json")[0].document == BASE


def test_a_looping_link_or_a_pipe_holds_up_no_other_rule(tmp_path):
    (tmp_path / "loop.json").symlink_to("loop.json")
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "r.json").write_text(json.dumps(GOOD))
    definitions, (fault,) = check_paths([tmp_path])
    assert (len(definitions), Path(fault.source).name) == (1, "loop.json")


def test_editors_files_and_configmap_internals_are_not_rules(tmp_path):
    (tmp_path / "..data").mkdir()
    (tmp_path / "team").mkdir()
    (tmp_path / "team" / "loop").symlink_to(tmp_path)
    others = [
        ".a.json.swp",
        ".#a.json",
        "#a.json#",
        "a.json~",
        "a.json.tmp",
        "4913",
        "..data/a.json",
    ]
    for name in ["A.JSON", "team/b.json", *others]:
        (tmp_path / name).touch()
    assert [path.name for path in rule_files(tmp_path)] == ["A.JSON", "b.json"]


def test_a_reference_is_resolved_at_use_and_masked_in_faults(monkeypatch):
    document = rule("r", parquet("${env:TARGET_DIR}/x"), noOfInstance="${env:WIDTH}")
    monkeypatch.setenv("WIDTH", "4")
    with pytest.raises(InvalidRule, match="TARGET_DIR is not set") as raised:
        load(document)
    assert [fault.unset_variable for fault in raised.value.faults] == [True]
    monkeypatch.setenv("TARGET_DIR", "/very-secret")
    loaded = load(document)
    assert (loaded.instances, loaded.actions[0].settings().url) == (4, "/very-secret/x")
    assert "very-secret" not in json.dumps(loaded.actions[0].stored)
    assert "very-secret" not in str(faults(document | {"Status": "${env:TARGET_DIR}"}))


@given(
    st.lists(st.sampled_from(["hunter22", "${env:PASS}", "${", "{", "$", "}", "x"])).map("".join)
)
def test_sealing_hides_values_and_never_resolves_what_a_message_says(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PASS", "hunter22")
        environment.resolve("${env:PASS}")
        assert "hunter22" not in environment.seal(text) + environment.mask(text)
        assert environment.unseal(environment.seal(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        "22-MAY-2018 06:57:55 UTC",
        "22-may-2018 6:57:55.000 utc",
        "22 May 2018 06:57:55",
        "22-MAY-2018 08:57:55 CEST",
        "22-MAY-2018 12:27:55 Asia/Kolkata",
        "22-MAY-2018 12:27:55 +05:30",
        "2018-05-22T06:57:55Z",
        "2018/5/22 06:57:55",
    ],
)
def test_start_times_in_their_spellings(text):
    start = load(
        GOOD | {"schedule": time_window(1, "MILISECONDS", starttime=text)}
    ).schedule.starttime
    assert start == datetime(2018, 5, 22, 6, 57, 55, tzinfo=UTC)


@given(st.integers(0, 4 * 10**12))
def test_any_instant_survives_the_base_spelling(millis):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=millis)
    assert parse_time(f"{moment:%d-%b-%Y %H:%M:%S}.{millis % 1000:03} UTC".upper()) == moment


@given(st.integers(0, 10**12))
def test_any_duration_survives_being_written(millis):
    assert parse_duration(format_duration(millis)) == millis


def test_amounts():
    assert [parse_duration(text) for text in ("1h30m", "1.5 S", "500ms")] == [5_400_000, 1500, 500]
    assert [parse_size(text) for text in (10, "64MB", "1 kib")] == [10, 64_000_000, 1024]
