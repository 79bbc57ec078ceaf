"""Messages that are removed from the state directory stay in the books, and are named."""

import shutil

import pytest

from ruleweir.adapters.spool.spool import DiskSpool
from ruleweir.model import Group, envelope
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule


def test_a_removed_spool_lowers_no_count_and_raises_a_notice(engine, rabbit, name, out):
    made = rule(name, parquet(out), schedule=count_window(10))
    engine.put(made | {"when": "body.n != `0`"})
    engine.start()
    rabbit.publish("tests", name, numbered(0, 15))
    before = engine.until_books(name, received=15, done=10, filtered=1, pending=4)
    engine.stop(), engine.start().stop()
    assert engine.books(name) == before

    shutil.rmtree(engine.state / "spool")
    assert engine.books(name) == before
    engine.start()
    (notice,) = engine.until(lambda: engine.books(name).notices)
    assert notice.kind == "spool-missing"
    assert "4 messages" in notice.text
    rabbit.publish("tests", name, numbered(15, 21))
    engine.until_books(name, received=21, done=16, filtered=1, dead_letters=4, pending=0)
    assert numbers_in(out) == [*range(1, 11), *range(15, 21)]


def test_a_spool_that_is_removed_under_a_running_engine_takes_new_messages(
    engine, rabbit, name, out
):
    engine.put(rule(name, parquet(out), schedule=count_window(10)))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 4))
    with engine.client() as client:  # The spool's file shows a write before it has ended.
        engine.until(lambda: client.rule(name).books.pending == 4)
    shutil.rmtree(engine.state / "spool")
    rabbit.publish("tests", name, numbered(4, 10))
    engine.until_books(name, received=10, done=6, dead_letters=4, pending=0)
    assert numbers_in(out) == [*range(4, 10)]
    (notice,) = engine.until(lambda: engine.books(name).notices)
    assert notice.kind == "spool-missing"


@pytest.mark.parametrize("segment_bytes", [200, 2**20])
@pytest.mark.parametrize("loss", ["directory", "segment", "older copy"])
def test_an_append_returns_only_once_its_messages_are_in_the_directory(
    tmp_path, loss, segment_bytes
):
    directory, told = tmp_path / "spool", []
    spool = DiskSpool(directory, 0, segment_bytes, on_removed=lambda: told.append(True))
    shutil.copytree(directory, tmp_path / "copy")
    spool.append(Group([envelope.pack()], [b"before" * 50]), 1)
    if loss == "segment":
        max(directory.glob("*.spool")).unlink()
    else:
        directory.rename(tmp_path / "away")
    if loss == "older copy":
        (tmp_path / "copy").rename(directory)
    spool.release(0, [], idle=False)
    spool.append(Group([envelope.pack()], [b"after"]), 2)
    spool.close()

    reopened = DiskSpool(directory, 0)
    found = [(one.number, one.body) for chunk in reopened.read(0, 2) for one in chunk]
    reopened.close()
    assert (found, told) == ([(1, b"after")], [True])
