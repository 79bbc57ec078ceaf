"""A file appears whole and once, on every file system."""

import random

import duckdb
import pytest
from msgspec.structs import replace

from ruleweir.action import NeedsAttention, Prepared, Unavailable
from ruleweir_actions.parquet.encode import encoder
from ruleweir_actions.storage import local
from tests.support.actions import Bodies, MemoryState, context
from tests.support.ports import free_port
from tests.support.rules import numbered, numbers_in, query

EPOC = 1798804800000
remote = pytest.mark.parametrize("scheme", ["hdfs", "webhdfs"])


def test_a_prepared_file_is_hidden_and_a_repeated_commit_is_harmless(build, target):
    action, run = build(target), context()
    prepared = action.prepare(run, Bodies(numbered(0, 5)))
    # On S3 a draft is an unfinished upload, which no listing shows.
    assert [name[0] for name in target.names()] == ["."] * action.files.renames_atomically
    first = action.commit(run, prepared.data)
    assert build(target).commit(run, prepared.data) == first
    suffix = "" if action.files.renames_atomically else f"_{run.idempotency_key}"
    assert target.names() == [f"My_rule_{EPOC}{suffix}.parquet"]
    action.files.delete(target.names()[0])  # A reader takes it away.
    assert action.commit(run, prepared.data) == first
    assert target.names() == []


@pytest.mark.parametrize("target", ["local", "nfs-like", "hdfs", "webhdfs"], indirect=True)
def test_a_taken_name_moves_on_and_is_recorded_before_it_is_used(build, target):
    action, run = build(target, fileName="part.parquet"), context()
    action.files.write(f"part_{EPOC}.parquet", [b"theirs"])
    action.files.write(f"part_{EPOC + 1}.parquet/inside", [b"a directory"])
    moved = action.commit(run, action.prepare(run, Bodies(numbered(0, 5))).data)
    assert isinstance(moved, Prepared)
    assert action.commit(run, moved.data).data["files"][0].endswith(f"part_{EPOC + 2}.parquet")
    assert (target.fetch() / f"part_{EPOC}.parquet").read_bytes() == b"theirs"
    assert len(target.names()) == 3


def test_an_earlier_attempts_draft_is_removed_and_no_other(build, target, request):
    action, run, other = build(target), context(), context()
    plans = [action.prepare(attempt, Bodies(numbered(0, 5))).data for attempt in (run, other)]
    action.run(replace(run, repeated=True), Bodies(numbered(0, 5)))
    *hidden, committed = target.names()
    for upload in filter(None, (plan.drafts[0].upload for plan in plans)):
        key = action.location.of(upload.name).lstrip("/")
        hidden += [key for _ in request.getfixturevalue("s3").unfinished(key)]
    assert [other.run_id in name for name in hidden] == [True]
    assert committed.endswith(".parquet")


def test_a_draft_whose_source_fails_midway_is_not_left_behind(build, target):
    def pieces():
        yield b"begun"
        raise LookupError

    action = build(target)
    for _ in range(8):
        with pytest.raises(LookupError), action.draft_writer() as writer:
            writer.write(context(), pieces())
    action.run(context(), Bodies(numbered(0, 1)))
    assert len(target.names()) == 1


def test_a_schema_that_grows_late_in_a_large_batch_gives_one_whole_file(build, target, monkeypatch):
    monkeypatch.setattr(encoder, "_ROW_GROUP_BYTES", 1000)
    monkeypatch.setattr(encoder, "_PIECE_BYTES", 700)
    chunks = [numbered(start, start + 100) for start in range(0, 400, 100)]
    result = build(target).run(context(), Bodies([b"bad"], *chunks, [b'{"n":400.5,"late":true}']))
    assert list(result.rejected) == [0]
    assert len(target.names()) == 1
    assert query(target.fetch(), "count(*), sum(n), count(late), count(_rescued)") == [
        (401, 80200.5, 1, 0)
    ]


@pytest.mark.parametrize("codec", ["GZIP", "SNAPPY", "ZSTD", "LZ4", "BROTLI", "UNCOMPRESSED"])
def test_every_codec_is_read_by_duckdb(build, out, codec):
    build(out, compressionCodec=codec).run(context(), Bodies(numbered(0, 50)))
    with duckdb.connect() as reader:
        (used,) = reader.execute(
            f"SELECT DISTINCT compression FROM parquet_metadata('{out}/*')"
        ).fetchall()
    assert used[0].startswith(codec)
    assert numbers_in(out) == list(range(50))


def test_rules_that_share_a_directory_share_its_schema(build, out):
    state, one, other = MemoryState(), build(out), build(f"file://{out}/")
    one.run(context(state), Bodies([b'{"a":1}']))
    other.run(context(state), Bodies([b'{"a":"x","b":"x"}']))
    assert one.run(context(state), Bodies([b'{"b":2}'])).rescued == 1
    assert query(out, "a, b, _rescued", "ORDER BY filename") == [
        (1, None, None),
        (None, "x", '{"/a":"x"}'),
        (None, None, '{"/b":2}'),
    ]


def test_a_commit_refuses_a_directory_other_than_the_prepared_one(build, out):
    prepared = build(out / "here").prepare(run := context(), Bodies(numbered(0, 1)))
    with pytest.raises(NeedsAttention, match="another directory"):
        build(out / "there").commit(run, prepared.data)


def test_a_body_that_may_be_protobuf_is_a_dead_letter_that_names_the_fix(build, out):
    result = build(out, messageFormat="JSON/protobuf").run(context(), Bodies([b"\x08\x96\x01"]))
    assert "protoFile" in result.rejected[0]
    assert not out.exists()


@remote
def test_each_action_writes_as_its_own_user(build, hdfs, name, scheme):
    actions = [
        build(hdfs.url(f"/tmp/{name}-{user}", scheme), hadoop_user_name=user) for user in "ab"
    ]
    for action, user in zip(actions, "ab", strict=True):
        action.run(context(), Bodies(numbered(0, 1)))
        assert [entry.owner for entry in hdfs.listing(f"/tmp/{name}-{user}")] == [user]


@remote
def test_a_refusal_needs_attention_and_a_missing_server_is_an_outage(build, hdfs, scheme):
    with pytest.raises(
        NeedsAttention, match=r"not-ours: (\w+: )?Permission denied.*hadoop_user_name"
    ):
        build(hdfs.url("/not-ours", scheme)).run(context(), Bodies(numbered(0, 1)))
    with pytest.raises(Unavailable):
        build(f"{scheme}://localhost:{free_port()}/data").run(context(), Bodies(numbered(0, 1)))


@remote
@pytest.mark.parametrize("role", ["namenode", "datanode"])
def test_a_frozen_server_runs_out_the_time_limit_and_then_recovers(build, hdfs, name, scheme, role):
    url, run = hdfs.url(f"/data/{name}", scheme), context()
    noise = random.Random(1).randbytes(3_000_000).hex()
    batch = Bodies([b'{"n":0,"noise":"%s"}' % noise.encode()])
    with hdfs.frozen(role), pytest.raises(Unavailable):
        build(url, ioTimeout="1s").run(run, batch)
    build(url).run(replace(run, repeated=True), batch)
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0]


def test_a_local_call_has_a_time_limit_too(build, out, monkeypatch):
    run = context()
    monkeypatch.setattr(local, "_write", lambda *_: run.cancelled.wait())
    with pytest.raises(Unavailable, match="no answer"):
        build(out, ioTimeout="50ms").run(run, Bodies(numbered(0, 1)))
    run.cancelled.set()
