"""What an earlier version stored opens whole. The archives are never made anew, only added to.

`tests/support/old_states.py` makes the pair of a released version, and says what they hold.
"""

import json
import subprocess

import msgspec
import pytest

from ruleweir.adapters.store.tables import FORMAT
from ruleweir.records.schema.columns import Schema
from ruleweir.service import open_service
from tests.support.old_states import DEAD_LETTERS, HOME, STATES, empty_home
from tests.support.rules import numbered, numbers_in, query, rows_per_file


def test_every_earlier_format_has_an_archive_of_each_store():
    for number in range(1, int(FORMAT)):
        assert (STATES / f"{number:04}-crashed-sqlite.tar.gz").exists()
        assert (STATES / f"{number:04}-crashed-postgres.tar.gz").exists()


def test_an_old_state_directory_is_opened_and_finished(engine, tmp_path):
    subprocess.run(["tar", "-xzf", STATES / "0001-first.tar.gz", "-C", tmp_path], check=True)
    books = {one["name"]: one for one in json.loads(engine.cli("status", "--json").stdout)}
    counts = [books["windowed"][key] for key in ("received", "done", "dead_letters", "pending")]
    assert (counts, books["parked"]["parked"]) == ([16, 9, 1, 6], 1)
    with open_service(engine.state) as service:
        schemas = msgspec.convert(service.store.load_all("schema:"), dict[str, Schema])
    assert any({"n", "text"} <= schema.root.fields.keys() for schema in schemas.values())
    with engine.start().client() as client:
        assert [letter.body for letter in client.iter_dead_letters()] == ["garbled"]
        assert client.rule("yearly").summary.status == "Paused"
        assert client.history("yearly").items[0].status == "COMPLETED"
        report = {"kind": "partition", "dataset": "outside", "id": "1"}
        assert [client.report(report | {"partition": name}) for name in "ab"] == [False, True]
        client.flush("windowed"), client.retry("parked")
        engine.until(lambda: client.history("gathering", status="completed").items)
    engine.until_books("windowed", done=15), engine.until_books("parked", done=1)
    assert numbers_in(tmp_path / "out") == list(range(15))


def counts(engine):
    keys = ("received", "done", "dead_letters", "pending", "parked")
    statuses = json.loads(engine.cli("status", "--json").stdout)
    return {one["name"]: [one[key] for key in keys] for one in statuses}


@pytest.fixture
def home():
    with empty_home():
        yield HOME


@pytest.fixture(params=sorted(STATES.glob("*-crashed-*.tar.gz")), ids=lambda path: path.name)
def crashed(request, home, engine):
    """An engine, not yet started, on what an earlier version left when it was killed."""
    subprocess.run(["tar", "-xzf", request.param, "-C", home], check=True)
    engine.rules, engine.state = home / "rules", home / "state"
    if (dump := home / "store.sql").exists():
        postgres = request.getfixturevalue("postgres")
        store = postgres.new_database()
        restore = [postgres.bin / "psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file", dump, store]
        subprocess.run(restore, check=True, stdout=subprocess.DEVNULL)
        node = engine.state / "node.json"
        node.write_text(json.dumps(json.loads(node.read_text()) | {"url": store}))
        engine.options = ["--store", store]
    return engine


def test_the_work_of_a_crashed_earlier_version_is_finished_exactly_once(crashed, rabbit, home):
    engine, out = crashed, home / "out"
    written = {path: path.read_bytes() for path in out.rglob("*.parquet")}
    drafts = [path.read_bytes() for path in out.rglob(".ruleweir-*.tmp")]
    assert (len(written), len(drafts)) == (4, 3)
    assert counts(engine) == {
        "pending": [16, 8, 2, 6, 0],
        "parked": [4, 0, 0, 4, 3],
        "prepared": [8, 4, 0, 4, 0],
        "half-renamed": [2, 0, 0, 2, 2],
    }

    with engine.start().client() as client:
        assert sorted(letter.body for letter in engine.dead_letters("pending")) == DEAD_LETTERS
        client.retry("parked"), client.retry("half-renamed")
        # New messages fill the windows that the earlier version opened.
        rabbit.publish("tests", "pending", numbered(14, 18))
        rabbit.publish("tests", "parked", numbered(4, 6))
        for name, sent in {"pending": 20, "parked": 6, "prepared": 8, "half-renamed": 2}.items():
            engine.until_settled(name, sent)

    assert counts(engine) == {
        "pending": [20, 18, 2, 0, 0],
        "parked": [6, 6, 0, 0, 0],
        "prepared": [8, 8, 0, 0, 0],
        "half-renamed": [2, 2, 0, 0, 0],
    }
    assert rows_per_file(out / "pending") == [8, 10]
    assert numbers_in(out / "pending") == list(range(18))
    assert numbers_in(home / "blocked") == list(range(6))
    assert query(out / "prepared", "n, hr::int", "ORDER BY n") == [
        (n, 10 + n % 2) for n in range(8)
    ]
    assert query(out / "half-renamed", "n, text", "ORDER BY n") == [
        (n, f"message {n}") for n in range(2)
    ]
    files = {path: path.read_bytes() for path in out.rglob("*.parquet")}
    assert written.items() <= files.items()
    assert set(drafts) <= set(files.values())
    assert not list(out.rglob(".ruleweir-*"))
