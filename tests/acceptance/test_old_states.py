"""What an earlier version stored opens whole. The archives are never made anew, only added to.

To add one for a new format: `python -m tests.acceptance.test_old_states NAME`.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from ruleweir.adapters.store.tables import FORMAT
from ruleweir.records.schema.columns import Schema
from ruleweir.rules.files import load_document
from ruleweir.service import open_service
from tests.support.engine import EngineProcess
from tests.support.rabbit import start_rabbit
from tests.support.rules import CASES, count_window, numbered, numbers_in, parquet, rule

STATES = CASES / "states"
# Relative paths start from the engine's working directory, so the archive can lie anywhere.
RULES = [
    rule("windowed", parquet("out"), schedule=count_window(10)),
    rule("parked", parquet("blocked/out") | {"retries": 0}),
    {
        "RuleName": "gathering",
        "schedule": {"trigger": "partitions", "dataset": "outside", "count": 2},
        "actions": [{"type": "LogAction"}],
    },
    {
        "RuleName": "yearly",
        "schedule": {"trigger": "cron", "cron": "@yearly"},
        "actions": [{"type": "LogAction"}],
    },
]


def test_every_earlier_format_has_an_archive():
    archived = {path.name[:4] for path in STATES.glob("*.tar.gz")}
    assert archived >= {f"{number:04}" for number in range(1, int(FORMAT))}


@pytest.mark.parametrize("archive", sorted(STATES.glob("*.tar.gz")), ids=lambda path: path.name)
def test_an_old_state_directory_is_opened_and_finished(engine, tmp_path, archive):
    subprocess.run(["tar", "-xzf", archive, "-C", tmp_path], check=True)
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


def make_archive(name):
    with tempfile.TemporaryDirectory() as home:
        rabbit = start_rabbit(home)
        with closing(engine := EngineProcess(home, rabbit.url)):
            Path(home, "blocked").touch()
            with open_service(engine.state, create=True) as service:
                service.apply(load_document(RULES, "archive"))
            with engine.start().client() as client:
                rabbit.publish("tests", "windowed", [b"garbled", *numbered(0, 15)], ids=range(16))
                rabbit.publish("tests", "parked", numbered(0, 1))
                client.report(
                    {"kind": "partition", "dataset": "outside", "partition": "a", "id": "1"}
                )
                client.wait(client.trigger("yearly").run)
                client.pause("yearly")
            (
                engine.until_books("windowed", done=9, pending=6),
                engine.until_books("parked", parked=1),
            )
            engine.stop()
        rabbit.remove()
        with tarfile.open(STATES / f"{name}.tar.gz", "w:gz") as archive:
            for part in ("state", "out"):
                archive.add(
                    Path(home, part),
                    part,
                    filter=lambda one: (
                        None if one.name in ("state/token", "state/address") else one
                    ),
                )


if __name__ == "__main__":
    make_archive(sys.argv[1])
