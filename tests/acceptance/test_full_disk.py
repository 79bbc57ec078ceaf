"""A state directory on a disk that is too small for its rules."""

import random

import pytest

from tests.support.rules import count_window, numbered, numbers_in, parquet, rule
from tests.support.small_disk import fill, resize, small_disk


@pytest.fixture
def disk(engine, tmp_path):
    with small_disk(tmp_path / "disk", 128) as path:
        engine.state = path / "state"
        yield path
        engine.kill()


def start(engine, name, out, window):
    engine.put(rule(name, parquet(out / "bad"), schedule=count_window(window)))
    engine.put(rule(f"{name}-other", parquet(out / "other")))
    engine.start()


def bad_bodies(count):
    return [b"not JSON" + random.Random(n).randbytes(100_000) for n in range(count)]


def test_a_window_of_bad_messages_that_would_fill_the_disk_stops_only_its_rule(
    engine, disk, rabbit, name, out
):
    start(engine, name, out, 1200)
    rabbit.publish("tests", name, bad_bodies(1200))
    engine.until(lambda: "--dead-limit" in engine.books(name).problem)
    rabbit.publish("tests", f"{name}-other", numbered(0, 5))
    engine.until_books(f"{name}-other", done=5, problem="")
    assert numbers_in(out / "other") == list(range(5))

    def all_are_accounted_for():
        with engine.client() as client:
            client.purge(name)
            client.flush(name)
        return engine.books(name).dead_letters == 1200

    engine.until(all_are_accounted_for, 60, every=0.3)


def test_dead_letters_wait_for_room_and_a_full_disk_shows_in_status(
    engine, disk, rabbit, name, out
):
    engine.options += ["--spool-limit", "1GiB"]
    start(engine, name, out, 600)
    rabbit.publish("tests", name, bad_bodies(600))
    engine.until(lambda: "its dead letters need" in engine.books(name).problem)
    rabbit.publish("tests", f"{name}-other", numbered(0, 5))
    engine.until_books(f"{name}-other", done=5, problem="")

    ballast = fill(disk)
    assert f"{name}-other: the state directory's disk is full" in engine.cli("status").stdout
    engine.stop()
    fill_up = fill(disk / "state")
    stopped = engine.cli("status")
    assert "disk is full" in stopped.stdout + stopped.stderr
    ballast.unlink()
    fill_up.unlink()
    engine.start(ready=False)
    engine.until(lambda: len(engine.events("store.no_room")) == 2)
    resize(disk, 320)
    engine.until_books(name, dead_letters=600, problem="")
    engine.until_settled(name, 600)
