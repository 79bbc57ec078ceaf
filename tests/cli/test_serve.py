"""The engine as a process: its signals, and a log that nobody reads."""

import json
import os
import signal
from contextlib import closing

import pytest


def logging_rule(name):
    return {
        "RuleName": name,
        "input": {"type": "MQ", "MQName": name},
        "actions": [{"type": "LogAction", "parameter": {"message": "{body}"}}],
    }


@pytest.fixture
def unread_log(engine, tmp_path):
    """The engine's log goes to this pipe."""
    os.mkfifo(pipe := tmp_path / "pipe")
    with closing(open(os.open(pipe, os.O_RDWR), "rb")) as reading:
        engine.command = ["sh", "-c", 'exec "$@" 2>"$0"', pipe, *engine.command]
        yield reading


def flood(engine, rabbit, name):
    engine.put(logging_rule(name))
    engine.start()
    rabbit.publish("", name, [json.dumps("x" * 900).encode()] * 12_000)
    engine.until_books(name, done=12_000)


def test_an_unread_log_stops_neither_the_work_nor_sigterm(engine, rabbit, name, unread_log):
    flood(engine, rabbit, name)
    engine.stop()


def test_a_reader_who_comes_back_learns_how_many_lines_are_missing(
    engine, rabbit, name, unread_log
):
    flood(engine, rabbit, name)
    entries = map(json.loads, unread_log)
    assert next(one for one in entries if one["event"] == "log.dropped")["lines"] > 0


@pytest.mark.parametrize("processes", ["1", "2"])
def test_sighup_leaves_the_engine_running(engine, rabbit, name, processes):
    engine.options += ["--processes", processes]
    engine.put(logging_rule(name))
    engine.start()
    engine.process.send_signal(signal.SIGHUP)
    rabbit.publish("", name, [b"{}"])
    engine.until_books(name, done=1)
    engine.stop()
