"""Messages that are removed from the state directory stay in the books, and are named."""

import shutil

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
