"""Which changes to rule files and applied rules are renames, on one node and on two."""

import json
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from ruleweir.adapters.state import StateDirectory
from ruleweir.adapters.store.store import open_store
from ruleweir.errors import InvalidRule, NotFound, Refused
from ruleweir.rules.files import load_document
from ruleweir.runtime.cluster import directory
from ruleweir.service import Service
from tests.support.rules import parquet, rule


def job(subject, name=None, **keys):
    return rule(subject, parquet(f"out/{subject}")) | {"RuleName": name or subject} | keys


class Node:
    def __init__(self, home, url=""):
        self.rules, state = home / "rules", StateDirectory(home / "state")
        self.rules.mkdir(parents=True)
        state.path.mkdir()
        self.store = open_store(state, url)
        self.service = Service(state, self.store)
        services = SimpleNamespace(store=self.store, clock=self.store.database.clock)
        self.directory = directory.RulesDirectory(services, self.rules)

    def close(self):
        self.store.close()

    def has(self, **files):
        """Makes these the only files, and returns the key of each running rule by its name."""
        for path in self.rules.iterdir():
            path.unlink()
        for stem, document in files.items():
            (self.rules / f"{stem}.json").write_text(json.dumps(document))
        self.directory.sync()
        return self.running()

    def apply(self, *documents):
        return [one.outcome for one in self.service.apply(load_document(list(documents), ""))]

    def running(self):
        return {one.rule.name: one.rule.key for one in self.store.snapshots(status="Running")}


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(directory, "_GONE_AFTER", 0)
    with closing(Node(tmp_path)) as made:
        yield made


ELSEWHERE = {"actions": [parquet("elsewhere")]}


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        ({"f": job("a")}, {"f": job("a", "b")}, {"b": "a"}),
        ({"f": job("a")}, {"f": job("a", "b", **ELSEWHERE)}, {"b": "a"}),
        ({"f": job("a")}, {"g": job("a", "b")}, {"b": "a"}),
        ({"f": job("a", RuleId=7)}, {"g": job("b", ruleid="7")}, {"b": "a"}),
        ({"f": [job("a"), job("c")]}, {"f": [job("c"), job("a", "b")]}, {"b": "a", "c": "c"}),
        # Two rules swap their names, and two files swap their rules.
        (
            {"f": job("a"), "g": job("b")},
            {"f": job("a", "b"), "g": job("b", "a")},
            {"b": "a", "a": "b"},
        ),
        ({"f": job("a"), "g": job("b")}, {"f": job("b"), "g": job("a")}, {"a": "a", "b": "b"}),
        # A new rule takes the old name at once.
        ({"f": job("a")}, {"f": job("a", "b"), "g": job("z", "a")}, {"b": "a", "a": "a~2"}),
        # An unrelated rule, another id, and copies are no renames.
        ({"f": job("a")}, {"f": job("b")}, {"b": "b"}),
        ({"f": job("a", RuleId=1)}, {"f": job("a", "b", RuleId=2)}, {"b": "b"}),
        (
            {"f": job("a", RuleId=1)},
            {"f": job("a", RuleId=1), "g": job("a", "b", RuleId=1)},
            {"a": "a", "b": "b"},
        ),
        ({"f": job("a")}, {"f": job("a", **ELSEWHERE), "g": job("a", "b")}, {"a": "a", "b": "b"}),
    ],
)
def test_a_change_to_the_files_is_a_rename_only_if_it_is_the_same_rule(node, before, after, keys):
    node.has(**before)
    assert node.has(**after) == keys
    assert node.store.file_faults() == {}


def test_both_rules_run_on_while_half_of_a_swap_is_saved(node):
    node.has(f=job("a"), g=job("b"))
    assert node.has(f=job("a", "b"), g=job("b")) == {"a": "a", "b": "b"}
    assert "also the name" in node.store.file_faults()[str(node.rules / "f.json")]
    assert node.has(f=job("a", "b"), g=job("b", "a")) == {"b": "a", "a": "b"}


def test_a_rule_takes_the_name_of_a_removed_one_which_stays_listed(node):
    node.has(f=job("a"), g=job("b"))
    node.has(f=job("a"))
    assert node.has(f=job("a", "b")) == {"b": "a"}
    (removed,) = node.service.rules(status="Removed").items
    assert (removed.key, removed.name[:11]) == ("b", "b (replaced")


def test_each_job_keeps_its_key_through_any_series_of_renames(node):
    draw, subjects = random.Random(9), "abcd"
    node.has(**{one: job(one) for one in subjects})
    for _ in range(25):
        names = dict(zip(subjects, draw.sample("abcdef", 4), strict=True))
        files = {draw.choice([one, one * 2]): job(one, name) for one, name in names.items()}
        assert node.has(**files) == {name: one for one, name in names.items()}
        assert [one.name for one in node.service.rules().items] == sorted(names.values())


def test_a_node_whose_files_lag_does_not_undo_a_rename(tmp_path, postgres):
    url = postgres.new_database()
    with closing(Node(tmp_path / "1", url)) as one, closing(Node(tmp_path / "2", url)) as two:
        one.has(f=job("a"))
        two.has(f=job("a"))
        expected = {"b": "a", "a": "a~2"}
        assert one.has(f=job("a", "b"), g=job("z", "a")) == expected
        assert two.has(f=job("a")) == expected
        assert two.has(f=job("a", "b"), g=job("z", "a")) == expected
        assert [found.rule.version for found in two.store.snapshots()] == [1, 2]


def test_an_applied_rule_is_renamed_by_its_id_or_on_request(node):
    node.apply(job("a", RuleId=1), job("b", RuleId=2))
    assert node.apply(job("a", "b", RuleId=1), job("b", "a", RuleId=2)) == ["renamed"] * 2
    assert node.apply(job("unrelated", RuleId=1)) == ["created"]
    assert node.service.rename("B", "c").outcome == "renamed"
    assert node.running() == {"a": "b", "c": "a", "unrelated": "unrelated"}
    with pytest.raises(NotFound, match='renamed to "c"'):
        node.service.status("b")
    with pytest.raises(Refused, match="name of another rule"):
        node.service.rename("c", "A")
    node.has(f=job("filed"))
    with pytest.raises(InvalidRule, match="Edit that file"):
        node.service.rename("filed", "d")
