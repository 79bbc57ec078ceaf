"""How `ruleweir run` starts, or refuses to."""

from pathlib import Path

from tests.support.engine import cli
from tests.support.rules import parquet, rule


def test_the_engine_that_makes_a_store_does_not_keep_the_migration_tools(engine):
    engine.start()
    assert (engine.state / "store.sqlite").exists()
    libraries = Path(f"/proc/{engine.process.pid}/maps").read_text()
    assert ("msgspec" in libraries, "sqlalchemy" in libraries) == (True, False)


def test_a_store_that_cannot_be_opened_ends_the_start_in_words(tmp_path):
    (tmp_path / "store.sqlite").write_text("not a database" * 100)
    done = cli("run", tmp_path, "--state", tmp_path, "--listen", "127.0.0.1:0", timeout=60)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "is damaged" in done.stderr


def test_a_second_engine_and_an_unknown_rule_are_refused(engine, name, out, tmp_path):
    engine.put(rule(name, parquet(out)))
    engine.start()
    assert f"process {engine.process.pid}" in engine.cli("run", engine.rules).stderr
    taken = cli(
        "run",
        engine.rules,
        "--state",
        tmp_path / "other",
        "--broker",
        engine.broker,
        "--listen",
        f":{engine.port}",
    )
    assert "Choose another with --listen" in taken.stderr
    assert len(engine.events("intake.subscribed")) == 1
    assert not (tmp_path / "other").exists()
    assert f'Did you mean "{name}"' in engine.cli("flush", name[:-1]).stderr
