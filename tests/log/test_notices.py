"""The notice board, on each kind of store."""

import logging
import subprocess
from contextlib import closing

import msgspec
import pytest

from ruleweir.adapters.store.notices import MOST_OF_A_KIND, MOST_OF_A_RULE
from ruleweir.errors import Unavailable
from ruleweir.language.secrets import resolve
from ruleweir.log.notices import NoticeBoard
from ruleweir.model import ENGINE, OTHERS, Lifecycle
from ruleweir.service import open_service
from tests.support.rules import CASES


class Clock:
    now = 1000

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def board(store, clock):
    with closing(NoticeBoard(store, clock)) as board:
        yield board


@pytest.fixture
def showing(store, board):
    def showing(rule="r"):
        board.flush()
        found = store.notices([rule])[rule].items()
        return {key[1:]: (one.text, one.count) for key, one in found if one.dismissed_count is None}

    return showing


def test_counts_add_up_across_processes_and_the_log_says_it_once(store, board, showing, caplog):
    caplog.set_level(logging.WARNING)
    board.report("r", "misfit", "old", "a", 2)
    board.of("r").report("misfit", "newer", "a", 3)
    board.report(ENGINE, "disk", "full")
    assert showing() == {("misfit", "a"): ("newer", 5)}
    with closing(NoticeBoard(store, Clock())) as other:
        other.report("r", "misfit", "newest", "a", 1)
    assert showing() == {("misfit", "a"): ("newest", 6)}
    assert showing(ENGINE) == {("disk", ""): ("full", 0)}
    assert caplog.text.count("rule=R kind=misfit") == 1


def test_clearing_ends_a_notice_and_its_count(board, showing):
    board.report("r", "gap", "one", count=4), board.flush()
    board.clear("r", "gap"), board.report("r", "gap", "two", count=1)
    assert showing() == {("gap", ""): ("two", 1)}
    board.report("r", "gap", "three"), board.clear("r", "gap")
    assert showing() == {}


def test_clearing_nothing_writes_nothing(store, board, showing, monkeypatch):
    board.report("r", "other", "text"), board.flush()
    monkeypatch.setattr(store.database, "writing", None)
    board.clear("r", "gap")
    assert list(showing()) == [("other", "")]


def test_a_rule_has_only_so_many(board, showing):
    for number in range(50):
        board.report("r", "misfit", "text", str(number), 1)
    assert showing()["misfit", OTHERS] == ("text", 50 - MOST_OF_A_KIND)
    for number in range(MOST_OF_A_KIND):
        board.clear("r", "misfit", str(number))
    assert showing() == {}
    for number in range(300):
        board.report("r", f"kind {number}", "text", count=1)
    assert len(showing()) == MOST_OF_A_RULE + 1
    assert sum(count for _, count in showing().values()) == 300


def test_any_text_is_stored_masked_and_short(board, showing, monkeypatch):
    monkeypatch.setenv("NOTICE_KEY", "notice-secret")
    secret = resolve("${env:NOTICE_KEY}")
    for end in "ab":
        board.report("r", "k", f"\0\ud800 {secret} " + "x" * 9000, f"{secret}\0{'é' * 9000}{end}")
    assert len(showing()) == 2
    assert secret not in str(showing())
    assert len(str(showing())) < 5000


def test_a_dismissed_notice_returns_when_it_is_news(store, board, showing, clock):
    def dismiss():
        board.flush()
        assert store.dismiss_notices("r", None, None) == 1

    board.report("r", "k", "text", count=10), dismiss()
    board.report("r", "k", "text", count=9)
    assert not showing()
    board.report("r", "k", "doubled", count=1)
    assert showing() == {("k", ""): ("doubled", 20)}
    dismiss()
    clock.now += 3_600_000
    board.report("r", "k", "after a quiet hour", count=1)
    assert showing()
    dismiss()
    board.clear("r", "k"), board.report("r", "k", "after it had ended")
    assert showing()
    dismiss()
    board.report("r", "k", "still so")
    assert not showing()


def test_notices_go_with_their_rule(store, board, showing):
    board.report("r", "k", "text"), board.flush()
    store.revise_rules(
        ["r"], lambda _, old: msgspec.structs.replace(old, lifecycle=Lifecycle.DELETED)
    )
    assert not showing()
    board.report("r", "k", "late")
    assert not showing()


def test_an_outage_of_the_store_delays_a_notice_but_not_its_log_line(
    store, board, showing, monkeypatch, caplog
):
    def full():
        raise Unavailable("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(store.database, "writing", full)
        for _ in range(2):
            board.report("r", "k", "text", count=1), board.flush()
        assert caplog.text.count("notice.raised") == 1
    assert showing() == {("k", ""): ("text", 2)}
    assert caplog.text.count("notice.raised") == 1


def test_a_store_of_the_first_format_takes_notices(tmp_path):
    subprocess.run(["tar", "-xzf", CASES / "states/0001-first.tar.gz", "-C", tmp_path], check=True)
    with open_service(tmp_path / "state") as service:
        with closing(NoticeBoard(service.store, service.clock)) as board:
            board.report("windowed", "k", "text")
        status = service.status("windowed")
    assert (status.received, [one.text for one in status.notices]) == (16, ["text"])
