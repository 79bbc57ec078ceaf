"""Each limit of `docs/limits.md` from both sides, in a process with capped memory and CPU time."""

import gzip
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from tests.support.rules import count_window, numbers_in, parquet, query, rule

MIB = 2**20
FIRST, LAST = b'{"n":0}', b'{"n":9}'
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv.pop(1)) << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv.pop(1)),) * 2)
"""
COMMAND = "import runpy; runpy.run_module('ruleweir', run_name='__main__')"
# `try` cannot give a message a content encoding.
ZIPPED = """
from pathlib import Path
from ruleweir.testing import Bodies, run_action
bodies = [Path(name).read_bytes() for name in sys.argv[1:]]
batch = Bodies(bodies, properties={"content_encoding": "gzip"})
print(run_action("ParquetAction", {"url": "out"}, batch).rejected)
"""

SELECTED = """
import gzip
from ruleweir.rules.actions import ActionSpec
from ruleweir.runtime.runs.views import split
from ruleweir.testing import Bodies
select = {"k" * 100: "body.text"}
spec = ActionSpec.model_validate({"type": "LogAction", "select": select})
bodies = [gzip.compress(b'{"text":"%s"}' % (b"x" * 20_000_000))] * 40
bodies.append(b"[%s{}]" % (b"{}," * 10**6))
views, rejected, _ = split(Bodies(bodies, properties={"content_encoding": "gzip"}), spec, None, 1)
print(list(map(len, views[1].chunks())), list(rejected.values()), sep="\\n")
"""
# Two files of rows that are each large, in cells or in bytes.
STORED = """
from ruleweir.action import NeedsAttention
from ruleweir.testing import Bodies, MemoryState, make_context
from ruleweir_actions.parquet.action import ParquetAction
state, action = MemoryState(), ParquetAction(ParquetAction.Settings(url="out"))
first, other, count = open("messages", "rb").read().split()
chunks = [[one] for one in (first, *[other] * int(count), b'{"n":9}')]
for _ in range(2):
    action.run(make_context(state=state), Bodies(*chunks))
print(action.compact(make_context(state=state), (), 2**27, lambda *_: None))
print(action.peek(make_context(state=state), 1)[0]["n"])
try:
    action.peek(make_context(state=state), 1000)
except NeedsAttention as error:
    print(error)
"""


class Capped:
    def __init__(self, directory):
        self.directory = directory
        self.out = directory / "out"

    def run(self, *arguments, code=COMMAND, memory=700, seconds=15, status=0):
        command = [sys.executable, "-c", CAPPED + code, str(memory), str(seconds), *arguments]
        done = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        assert done.returncode == status, done.stderr[-2000:]
        return done.stdout + done.stderr

    def tried(self, bodies, parameters=None, **caps):
        made = rule("r", parquet("out", **parameters or {}), schedule=count_window(10**6))
        (self.directory / "rule.json").write_text(json.dumps(made))
        (self.directory / "messages").write_bytes(b"\n".join(bodies))
        return self.run("try", "rule.json", "messages", **caps)

    def validated(self, good, bad):
        (self.directory / "good.json").write_text(good)
        (self.directory / "bad.json").write_text(bad)
        said = self.run("validate", "good.json", "bad.json", memory=400, status=1)
        assert "ok: good.json" in said
        assert "1 fault found" in said
        return said


@pytest.fixture
def capped(tmp_path):
    return Capped(tmp_path)


def body(n, **fields):
    return json.dumps({"n": n, **fields}, separators=(",", ":")).encode()


def sized(n, size):
    return body(n, text="x" * (size - len(body(n, text=""))))


def nested(n, levels):
    return b'{"n":%d,"a%d":' % (n, n) + b'{"a":' * (levels - 1) + b"1" + b"}" * levels


def test_a_body_past_64_mib_is_a_dead_letter(capped):
    said = capped.tried([FIRST, sized(1, 64 * MIB), sized(2, 64 * MIB + 1), LAST], memory=1500)
    assert "line 3: the body is over 64 MiB. Send it in parts" in said
    assert query(capped.out, "n, length(text)") == [(0, None), (1, 64 * MIB - 17), (9, None)]


def test_a_body_is_unzipped_no_further_than_64_mib(capped):
    members = {
        "below": gzip.compress(sized(1, 64 * MIB), 1),
        "past": gzip.compress(sized(2, 64 * MIB + 1), 1),
        "four-gib": gzip.compress(bytes(MIB)) * 4096,
        "last": LAST,
    }
    for name, data in members.items():
        (capped.directory / name).write_bytes(data)
    said = capped.run(*members, code=ZIPPED, memory=1200)
    reason = "the body is over 64 MiB once it is unzipped. Send it in parts"
    assert said.strip() == str({1: reason, 2: reason})
    assert numbers_in(capped.out) == [1, 9]


def test_select_unzips_a_few_bodies_at_a_time_and_makes_none_past_64_mib(capped):
    assert capped.run(code=SELECTED).splitlines() == [
        str([1] * 40),
        "['\"select\" would make the body over 64 MiB. Send it in parts']",
    ]


def test_a_line_past_128_mib_is_refused(capped):
    said = capped.tried([bytes([120]) * (128 * MIB + 1)], status=1)
    assert "messages: a line is over 128 MiB. Put one message on each line." in said


def test_a_body_of_over_two_million_objects_is_a_dead_letter(capped):
    below, past = (b"[%s{}]" % (b"{}," * (count - 1)) for count in (2_000_000, 2_000_001))
    said = capped.tried([FIRST, below, past, LAST], memory=1000)
    assert "line 3: the body holds over 2,000,000 objects. Send it in parts" in said
    assert query(capped.out, "count(*), sum(n)") == [(2_000_002, 9)]


def test_a_row_of_over_twenty_million_cells_is_a_dead_letter(capped):
    wide = body(0, items=[{f"k{n}": True for n in range(500)}] * 2)
    below, past = body(1, items=[{}] * 39_990), body(2, items=[{}] * 40_000)
    braces = body(3, text="{" * 50_000)
    # `try` prints the first five rows.
    said = capped.tried([wide, *[FIRST] * 4, below, past, braces, LAST], memory=1000)
    assert "line 7: the objects in its lists would fill over 20,000,000 cells" in said
    assert numbers_in(capped.out) == [0, 0, 0, 0, 0, 1, 3, 9]


def wide_protobuf(directory):
    fields = "".join(f"int64 k{n} = {n};" for n in range(1, 501))
    (directory / "wide.proto").write_text(
        'syntax = "proto3"; message Row { repeated Wide items = 2; int64 n = 3; }'
        f"message Wide {{ {fields} }}"
    )
    return {"messageFormat": "protobuf", "protoFile": "wide.proto", "protoMessage": "Row"}


def row(n, items):
    """`try` takes no zero bytes, so each item has its first field."""
    return bytes([0x18, n]) + b"\x12\x02\x08\x01" * items


def test_a_protobuf_row_of_over_twenty_million_cells_is_a_dead_letter(capped):
    cut_short = row(4, 10**6) + b"\x12"
    large = [row(2, 40_000), row(3, 40_001), row(5, 10**6), cut_short]
    # `try` prints the first five rows.
    said = capped.tried(
        [*[row(1, 1)] * 5, *large, row(8, 0)], wide_protobuf(capped.directory), memory=1300
    )
    for line in (7, 8):
        assert f"line {line}: the messages nested in it would fill over 20,000,000 cells" in said
    assert "line 9: the body is not a protobuf Row" in said
    assert numbers_in(capped.out) == [1, 1, 1, 1, 1, 2, 8]


def test_protobuf_rows_whose_cells_add_up_are_converted_a_few_at_a_time(capped):
    bodies = [*[row(1, 1)] * 5, *[row(2, 4000)] * 50]
    capped.tried(bodies, wide_protobuf(capped.directory), memory=1300, seconds=60)
    assert numbers_in(capped.out) == [1] * 5 + [2] * 50


def test_json_beside_protobuf_is_also_converted_a_few_rows_at_a_time(capped):
    wide = body(1, things=[{f"k{n}": 1 for n in range(500)}] * 2)
    bodies = [*[wide] * 5, *[body(2, things=[{}] * 4000), row(3, 1)] * 50]
    both = wide_protobuf(capped.directory) | {"messageFormat": "JSON/protobuf"}
    capped.tried(bodies, both, memory=1000, seconds=60)
    assert [n for (n,) in query(capped.out, "n")] == [1] * 5 + [2, 3] * 50


@pytest.mark.parametrize("large", ["cells", "bytes"])
@pytest.mark.slow
def test_large_rows_are_compacted_a_few_at_a_time_and_too_many_are_not_shown(capped, large):
    wide = body(0, items=[{f"k{n}": 1 for n in range(500)}] * 2)
    other, count = (body(1, items=[{}] * 2000), 50) if large == "cells" else (sized(1, MIB), 600)
    (capped.directory / "messages").write_bytes(b"%s %s %d" % (wide, other, count))
    assert capped.run(code=STORED, memory=1000, seconds=60).splitlines() == [
        "rewrote 2 files as 1",
        "9",
        "these rows hold over 2,000,000 cells or 128 MiB. Ask for fewer, or open the files with a "
        "Parquet reader.",
    ]
    assert query(capped.out, "count(*), sum(n)") == [(2 * count + 4, 2 * count + 18)]


def test_json_nesting_is_columns_then_rescued_then_a_dead_letter(capped):
    bodies = [nested(n, levels) for n, levels in enumerate([16, 17, 256, 257, 10**6], 1)]
    said = capped.tried([*bodies, LAST])
    for line in (4, 5):
        assert f"line {line}: the body is nested more than 256 levels deep. Flatten it" in said
    rows = query(capped.out, "n, _rescued IS NOT NULL")
    assert rows == [(1, False), (2, True), (3, True), (9, False)]


def test_protobuf_nesting_is_columns_then_bytes_then_a_dead_letter(capped):
    def node(levels):
        data = b"\x1a\x10" + b"x" * 16  # No length is then a line break.
        for _ in range(levels):
            size = len(data)
            data = bytes([0x12, size] if size < 128 else [0x12, size & 127 | 128, size >> 7]) + data
        return data

    proto = 'syntax = "proto3"; message Node { Node child = 2; string name = 3; }'
    (capped.directory / "node.proto").write_text(proto)
    parameters = {"messageFormat": "protobuf", "protoFile": "node.proto"}
    said = capped.tried([node(3), node(100), node(101), node(0)], parameters)
    assert "line 3: the body holds messages nested more than 100 levels deep. Flatten it" in said
    assert query(capped.out, "child.child.child.name, child.child.child.child") == [
        ("x" * 16, None),
        ("", node(96)),
        (None, None),
    ]


def test_keys_past_a_thousand_columns_or_characters_are_rescued(capped):
    longest, too_long, huge = "k" * 1000, "k" * 1001, "k" * MIB
    names = body(0, **{longest: 1, too_long: 2, huge: [0] * 100_000})
    # A key with no value to write starts no column, however often it is looked at.
    almost_full = body(1, **{f"a{n}": n for n in range(997)}, **{f"e{n}": {} for n in range(10**5)})
    own_keys = [body(n, **{f"b{n}": n}) for n in range(2, 10_000)]
    said = capped.tried([names, almost_full, *own_keys])
    assert "10,000 done, 0 filtered, 0 dead letters, 9,999 rescued values" in said
    (file,) = capped.out.glob("*.parquet")
    assert len(pq.read_schema(file)) == 1000 + 1
    assert query(capped.out, f"{longest}, json_keys(_rescued)", "WHERE n = 0") == [
        (1, [f"/{too_long}", f"/{huge}"])
    ]
    assert query(capped.out, "b2, _rescued", "WHERE n IN (2, 3)") == [
        (2, None),
        (None, '{"/b3":3}'),
    ]


def test_a_schema_of_over_five_thousand_columns_is_refused(capped):
    below, past = ({"schema": {f"k{n}": "long" for n in range(count)}} for count in (5000, 5001))
    said = capped.validated(*(json.dumps(rule("r", parquet("out", **p))) for p in (below, past)))
    assert "bad.json: actions[0].parameter.schema: this has 5,001 columns, and the most" in said
    assert "1 done" in capped.tried([b'{"k4999":1}'], below)
    assert query(capped.out, "k0, k4999") == [(None, 1)]


def test_a_batch_fails_past_fifty_thousand_partitions_and_writes_nothing(capped, request):
    bodies, parameters = [body(n, p=n) for n in range(50_001)], {"partitionBy": "p"}
    said = capped.tried(bodies, parameters, status=1)
    assert "the batch spans over 50,000 partitions. Make partitionBy coarser" in said
    assert not list(capped.directory.glob("out/*"))
    count = 50_000 if request.config.getoption("--full") else 1000
    capped.tried(bodies[:count], parameters, memory=1000, seconds=10 + count // 300)
    assert len(list(capped.out.glob("p=*/*.parquet"))) == count


def test_a_rule_file_past_16_mib_is_refused(capped):
    rules = [rule(f"r{n}", parquet("out"), RuleDescription="x" * 1457) for n in range(10_000)]
    full = json.dumps(rules).ljust(16 * MIB)
    assert len(full) == 16 * MIB
    assert "bad.json: it is over 16 MiB. Split it" in capped.validated(full, f"{full} ")


@pytest.mark.parametrize("levels", [65, 10**6])
def test_a_rule_file_past_64_levels_is_refused(capped, levels):
    def deep(levels):
        schedule = {"trigger": "cron", "cron": "@daily", "payload": "here"}
        text = json.dumps({"RuleName": "r", "schedule": schedule, "actions": [parquet("out")]})
        return text.replace('"here"', "[" * (levels - 2) + "]" * (levels - 2))

    said = capped.validated(deep(64), deep(levels))
    assert "bad.json: it is nested more than 64 levels deep. Flatten it." in said
