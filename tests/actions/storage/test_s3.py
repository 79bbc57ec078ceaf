"""A commit on S3: few requests, patience with a busy store, and nothing left or lost."""

import json
import random
from contextlib import closing
from itertools import count

import msgspec
import pytest
from msgspec.structs import replace

from ruleweir.action import Expired, NeedsAttention, Unavailable
from ruleweir.testing import run_rule
from ruleweir_actions.storage import s3_uploads
from tests.support.actions import Bodies, context
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule
from tests.support.s3 import Front

SLOW_DOWN = (503, "SlowDown")


@pytest.fixture
def front(s3):
    with closing(Front(s3.endpoint)) as relay:
        yield relay


@pytest.fixture
def bucket(s3, name):
    s3.client.create_bucket(Bucket=name)
    s3.client.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return name


@pytest.fixture
def action_with(build, bucket, front):
    return lambda **more: build(f"s3://{bucket}/a b", s3Endpoint=front.endpoint, **more)


@pytest.fixture
def stored(s3, bucket, tmp_path):
    """The numbers in the bucket, which must hold one version of each file and nothing else."""
    copies = count()

    def stored():
        listed = s3.client.list_object_versions(Bucket=bucket)
        keys = [one["Key"] for one in listed["Versions"]]
        assert len(keys) == len(set(keys))
        assert all(key.endswith(".parquet") for key in keys)
        assert not listed.get("DeleteMarkers")
        for key in keys:
            assert not s3.unfinished(key, bucket)
        return numbers_in(s3.fetch("a b", tmp_path / f"copy{next(copies)}", bucket))

    return stored


def spread(size):
    return Bodies([b'{"n":%d,"part":"p%d"}' % (n, n) for n in range(size)])


def drop(s3, bucket, draft):
    key = f"a b/{draft.upload.name}"
    s3.client.abort_multipart_upload(Bucket=bucket, Key=key, UploadId=draft.upload.id)


def test_a_file_costs_three_requests_and_one_version(action_with, front, stored):
    action, first = action_with(), context()
    action.run(first, Bodies(numbered(0, 5)))
    front.requests.clear()
    action.run(context(first.state), Bodies(numbered(5, 9)))
    assert [method for method, _ in front.requests if method != "GET"] == ["POST", "PUT", "POST"]
    assert len(front.requests) <= 4
    assert stored() == list(range(9))


@pytest.mark.parametrize("is_done_anyway", [False, True])
def test_many_partitions_commit_through_a_busy_store(action_with, front, stored, is_done_anyway):
    draw, turns = random.Random(1), count()
    faults = [SLOW_DOWN, (500, "InternalError"), (400, "RequestTimeout"), (429, "TooManyRequests")]
    front.fault = lambda *_: draw.choice(faults) if next(turns) % 7 == 0 else None
    front.forwards_anyway = is_done_anyway
    action_with(partitionBy="part").run(context(), spread(20))
    assert stored() == list(range(20))


def test_a_store_that_stays_busy_is_an_outage_and_its_drafts_go(action_with, front, stored):
    run, turns = context(), count()
    front.fault = lambda method, _: SLOW_DOWN if method != "POST" and next(turns) > 5 else None
    with pytest.raises(Unavailable, match="SlowDown"):
        action_with(partitionBy="part", ioTimeout="1s").run(run, spread(10))
    front.fault = lambda *_: None
    action_with(partitionBy="part").run(replace(run, repeated=True), spread(10))
    assert stored() == list(range(10))


def test_a_large_file_goes_in_equal_parts(action_with, stored, monkeypatch):
    monkeypatch.setattr(s3_uploads, "_PART_BYTES", 5 * 2**20)
    noise = random.Random(1).randbytes(1_500_000).hex()
    bodies = [json.dumps({"n": n, "noise": f"{n}{noise}"}).encode() for n in range(4)]
    action, run = action_with(compressionCodec="UNCOMPRESSED"), context()
    plan = action.prepare(run, Bodies(bodies)).data
    assert len(plan.drafts[0].upload.parts) > 1
    action.commit(run, msgspec.to_builtins(plan))
    assert stored() == list(range(4))


@pytest.mark.parametrize("has_conditions", [True, False])
def test_another_writers_file_is_never_overwritten(action_with, front, s3, bucket, has_conditions):
    front.fault = lambda _, headers: (
        (501, "NotImplemented") if "If-None-Match" in headers and not has_conditions else None
    )
    action, run = action_with(), context()
    plan = action.prepare(run, Bodies(numbered(0, 5))).data
    place = {"Bucket": bucket, "Key": f"a b/{plan.drafts[0].upload.name}"}
    s3.client.put_object(**place, Body=b"theirs")
    with pytest.raises(NeedsAttention, match="another writer's"):
        action.commit(run, plan)
    assert s3.client.get_object(**place)["Body"].read() == b"theirs"
    s3.client.delete_object(**place)
    action.commit(run, plan)
    assert s3.client.get_object(**place)["Body"].read().startswith(b"PAR1")


def test_an_expired_upload_is_no_commit_and_is_written_again(action_with, s3, bucket, stored):
    action, run = action_with(partitionBy="part"), context()
    plan = action.prepare(run, spread(3)).data
    for draft in plan.drafts:
        draft.upload = replace(draft.upload, began=draft.upload.began - 86400)
    drop(s3, bucket, plan.drafts[-1])
    with pytest.raises(Expired):
        action.commit(run, plan)
    assert len(stored()) == 2
    action.run(replace(run, repeated=True), spread(3))
    assert stored() == [0, 1, 2]


@pytest.mark.parametrize("was_copied", [False, True])
def test_a_draft_of_the_first_release_commits_once(action_with, build, out, stored, was_copied):
    action, run = action_with(), context()
    build(out).run(context(), Bodies(numbered(0, 5)))
    data, hidden = next(out.iterdir()).read_bytes(), f".ruleweir-{run.idempotency_key}.0a.tmp"
    action.files.write(hidden, [data])
    if was_copied:
        action.files.write(f"My_rule_1798804800000_{run.idempotency_key}.parquet", [data])
    plan = {"location": action.location.identity, "rule": run.rule, "sweep": False}
    plan |= {"drafts": [{"hidden": hidden, "rows": 5}], "notes": {"widenings": 0}}
    assert action.commit(run, plan) == action.commit(run, plan)
    assert stored() == list(range(5))


def test_the_engine_prepares_an_expired_batch_again(s3, bucket, stored, monkeypatch):
    monkeypatch.setattr(s3_uploads, "_SURELY_KEPT_SECONDS", -1)
    complete, turns = s3_uploads.S3Uploads.complete, count()

    def expire_once(self, uploads, *given, **named):
        if not next(turns):
            self.abort(uploads[-1])
        complete(self, uploads, *given, **named)

    monkeypatch.setattr(s3_uploads.S3Uploads, "complete", expire_once)
    action = parquet(f"s3://{bucket}/a b", s3Endpoint=s3.endpoint, partitionBy="part")
    bodies = [b"bad", *({"n": n, "part": f"p{n}"} for n in range(3))]
    outcome = run_rule(rule("r", action, schedule=count_window(4)), bodies)
    assert (next(turns), outcome.status.done, len(outcome.dead_letters)) == (2, 3, 1)
    assert stored() == [0, 1, 2]


def test_a_large_working_copy_leaves_no_version_behind(action_with, s3, bucket):
    files, data = action_with().files, random.Random(1).randbytes(9 * 2**20)
    files.write(".draft", [data[:100], data[100:]])
    files.replace(".draft", "file")
    assert files.read("file", 0, len(data) + 1) == data
    listed = s3.client.list_object_versions(Bucket=bucket)
    assert [one["Key"] for one in listed["Versions"] + listed.get("DeleteMarkers", [])] == [
        "a b/file"
    ]
