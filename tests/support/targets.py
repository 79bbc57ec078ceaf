"""Fixtures for a directory on each file system, and for each kind of store."""

import secrets
from contextlib import ExitStack, closing

import pytest

from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.store import open_store
from ruleweir.model import StoredRule
from ruleweir_actions.parquet.action import ParquetAction
from ruleweir_actions.storage import local


class Target:
    """A directory on some file system, and a way to get a local copy of it."""

    def __init__(self, url, fetch, **parameters):
        self.parameters, self.fetch = {"url": str(url), **parameters}, fetch

    def names(self):
        root = self.fetch()
        return sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())


@pytest.fixture(params=["local", "nfs-like", "hdfs", "webhdfs", "s3"])
def target(request, out, name, monkeypatch, tmp_path):
    if request.param == "nfs-like":
        monkeypatch.setattr(local, "_renameat2", None)
    if request.param in ("local", "nfs-like"):
        return Target(out / "a b#c", lambda: out / "a b#c")
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        return Target(
            f"s3://tests/{name}",
            lambda: s3.fetch(name, tmp_path / secrets.token_hex(4)),
            s3Endpoint=s3.endpoint,
        )
    hdfs, path = request.getfixturevalue("hdfs"), f"/data/{name}/a b%2Fc"
    return Target(hdfs.url(path, request.param), lambda: hdfs.fetch(path))


@pytest.fixture
def build():
    with ExitStack() as stack:

        def build(where, **parameters):
            given = where.parameters if isinstance(where, Target) else {"url": str(where)}
            settings = ParquetAction.Settings.model_validate(
                {"hadoop_user_name": "ingest"} | given | parameters
            )
            return stack.enter_context(closing(ParquetAction(settings)))

        yield build


@pytest.fixture(params=["SQLite", "PostgreSQL"])
def store(request, tmp_path):
    url = request.param == "PostgreSQL" and request.getfixturevalue("postgres").new_database()
    with closing(open_store(StateDirectory(tmp_path), url or "")) as store:
        store.revise_rules(["r"], lambda *_: StoredRule("r", "R", {}, "r.json", 1, 0))
        yield store
