"""Queries about rules and their progress."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ruleweir.adapters.store.changes import encode
from ruleweir.adapters.store.connection import Connection, Row, all_of, portions
from ruleweir.adapters.store.database import Queries
from ruleweir.adapters.store.nodes import decode_gauge, decode_trigger_state
from ruleweir.adapters.store.runs import decode_run, open_runs
from ruleweir.adapters.store.search import search_pattern, searched_text
from ruleweir.adapters.store.tables import HAS_PROBLEM, HAS_SPOOL, IS_OPEN
from ruleweir.errors import Unavailable
from ruleweir.model import (
    COUNTERS,
    Counters,
    Gauge,
    Lifecycle,
    Run,
    RunStatus,
    ShardId,
    StoredProgress,
    StoredRule,
    TriggerState,
    rule_key,
)

_rule = msgspec.json.Decoder(StoredRule).decode
_EXISTS = "status <> 'Deleted'"
_RECORDS = "SELECT record FROM rules WHERE key IN ?"
_ADD_RULES = """
    INSERT INTO rules (key, name, renamed, revision, status, kind, words, record) VALUES {}
"""
_RENAMED = "SELECT record FROM rules WHERE renamed = 1"
# `|| ''` keeps the planner on the index that is meant, and off those of statuses.
_ENDED = "runs.status || '' IN ('COMPLETED', 'FAILED')"
_STARTED = f"""{_ENDED} OR runs.status || '' IN ('RUNNING', 'KILLED', 'REPLACED')
    AND replace(runs.record, '"started_at":', '') <> runs.record"""


def _newest(column: str, rule: str, condition: str = "TRUE") -> str:
    """Return a subquery for a column of the rule's newest run that meets a condition."""
    return f"""(
        SELECT runs.{column} FROM runs WHERE runs.rule = {rule} AND ({condition})
        ORDER BY runs.id DESC LIMIT 1
    )"""


_SNAPSHOTS = f"""
    SELECT key, record, memory, {_newest("record", "rules.key")}
    FROM rules JOIN agendas ON agendas.rule = rules.key
"""
_EARLIER_RUNS = f"""
    SELECT key, {_newest("record", "rules.key", _STARTED)}, {_newest("record", "rules.key", _ENDED)}
    FROM rules WHERE key IN ?
"""
_SHARDS = f"""
    SELECT rule, node, shard, problem, gauge, {", ".join(COUNTERS)} FROM progress WHERE rule IN ?
"""
_FILE_FAULTS = """
    SELECT path, text FROM file_faults
    WHERE node = ? OR node IN (SELECT id FROM nodes WHERE NOT stopped)
"""
_NEXT_DUE = """
    SELECT rule, next_at FROM agendas
    WHERE next_at IS NOT NULL AND (SELECT status FROM rules WHERE key = agendas.rule) = 'Running'
    ORDER BY next_at LIMIT 1
"""
_TROUBLED = f"""
    SELECT rule FROM runs WHERE {IS_OPEN} AND status || '' IN ('FAILED', 'KILLED', 'REPLACED')
    UNION SELECT rule FROM progress WHERE {HAS_PROBLEM}
    UNION SELECT rule FROM progress JOIN rules ON key = rule
    WHERE failed_runs > 0 AND rules.status IN ('Running', 'Paused', 'Stopped')
        AND {_newest("status", "progress.rule", _ENDED)} = 'FAILED'
    UNION SELECT rule FROM runs AS going WHERE {IS_OPEN} AND status || '' = 'RUNNING'
        AND {_newest("status", "going.rule")} IN ('SKIPPED', 'WAITING')
"""
_NOTHING_PLANNED = """
    SELECT key FROM rules JOIN agendas ON agendas.rule = rules.key
    WHERE status = 'Running' AND kind = 'trigger' AND next_at IS NULL AND heard IS NULL
"""


class _KeyAndName(msgspec.Struct):
    key: str
    name: str


_key_and_name = msgspec.json.Decoder(_KeyAndName).decode


class ShardSnapshot(NamedTuple):
    """What one node last reported about one shard of a rule."""

    id: ShardId
    batched: int
    gauge: Gauge
    problem: str

    @property
    def unbatched(self) -> int:
        return max(self.gauge.spooled - self.batched, 0)


class RuleSnapshot(NamedTuple):
    """All that the store holds of one rule, at one moment."""

    rule: StoredRule
    counters: Counters
    shards: list[ShardSnapshot]
    trigger_state: TriggerState
    open_runs: list[Run]
    newest_run: Run | None
    """It may never have started, as a tick that was skipped."""
    last_run: Run | None
    """The newest run that started."""
    last_outcome: Run | None
    """The newest run that completed or failed."""

    @property
    def next_ticks(self) -> list[int | None]:
        """Each clock's next tick. It is empty unless this version is running and is planned."""
        rule, state = self.rule, self.trigger_state
        planned = (state.version, state.running_since) == (rule.version, rule.running_since)
        return state.next_ticks if planned and rule.status == "Running" else []

    @property
    def has_ended(self) -> bool:
        """Whether only clocks fire the rule, and none of them ticks again."""
        is_past = bool(self.next_ticks) and not any(self.next_ticks)
        return is_past and not self.rule.hears and not self.open_runs


class RuleQueries(Queries):
    def rules_since(self, revision: int) -> tuple[int, list[StoredRule]]:
        query = "SELECT revision, record FROM rules WHERE revision > ?"
        rows = self._rows(query, revision)
        return max((row[0] for row in rows), default=revision), [_rule(row[1]) for row in rows]

    def rule(self, key: str) -> StoredRule | None:
        record = self._value(f"SELECT record FROM rules WHERE key = ? AND {_EXISTS}", key)
        return _rule(record) if record else None

    def rules_named(self, names: Iterable[str]) -> dict[str, StoredRule]:
        """Return the rules with these names, deleted ones too, by `rule_key` of the name."""
        with self.database.reading() as connection:
            return {rule.name_key: rule for rule in _holders(connection, map(rule_key, names))}

    def rule_named(self, name: str, *, or_formerly: bool = False) -> StoredRule | None:
        found = list(self.rules_named([name]).values())
        if or_formerly and not found:
            renamed = map(_rule, self._column(_RENAMED))
            found = [rule for rule in renamed if rule_key(name) in rule.former_names]
        return next((rule for rule in found if rule.lifecycle is not Lifecycle.DELETED), None)

    def rule_names(self, keys: Iterable[str]) -> dict[str, str]:
        records = self._column(_RECORDS, list(keys))
        return {rule.key: rule.name for rule in map(_key_and_name, records)}

    def names_near(self, key: str) -> list[str]:
        """Return the names that sort next to this one. In a small store, that is all of them."""
        query = f"SELECT record FROM rules WHERE {_EXISTS}"
        with self.database.reading() as connection:
            before = connection.column(f"{query} AND name < ? ORDER BY name DESC LIMIT 100", key)
            after = connection.column(f"{query} AND name >= ? ORDER BY name LIMIT 100", key)
        return [_key_and_name(record).name for record in (*before[::-1], *after)]

    def revise_rules(
        self, keys: Iterable[str], revise: Callable[[str, StoredRule | None], StoredRule | None]
    ) -> list[StoredRule]:
        """Replace rules, and return those that changed. Other rules lose a name that one takes."""
        changed, first_seen, named = [], [], set()
        with self.database.writing() as connection:
            revision = (connection.value("SELECT max(revision) FROM rules") or 0) + 1
            for some in portions(list(keys)):
                old = {rule.key: rule for rule in map(_rule, connection.column(_RECORDS, some))}
                revised = [rule for key in some if (rule := revise(key, old.get(key)))]
                # Compared as text, since to Python a payload of 1 equals one of true.
                if new := [rule for rule in revised if encode(rule) != encode(old.get(rule.key))]:
                    connection.run("DELETE FROM rules WHERE key IN ?", [rule.key for rule in new])
                    first_seen += [(rule.key,) for rule in new if rule.key not in old]
                    named |= {one.name_key for one in new if _takes_name(old.get(one.key), one)}
                    changed += new
            # No row is added before all are deleted, since rules may swap their names.
            changed = _release_names(connection, named, changed) if named else changed
            connection.run_many(_ADD_RULES, [_row(rule, revision) for rule in changed])
            connection.run_many("INSERT INTO agendas (rule) VALUES {}", first_seen)
            by_key = {rule.key: rule for rule in changed}
            for some in portions(list(by_key)):
                _mark_listeners(connection, [by_key[key] for key in some])
                if deleted := [key for key in some if by_key[key].lifecycle is Lifecycle.DELETED]:
                    connection.run("DELETE FROM notices WHERE rule IN ?", deleted)
        return changed

    def save_file_faults(self, faults: dict[str, str]) -> None:
        with self.database.writing() as connection:
            connection.run("DELETE FROM file_faults WHERE node = ?", self.node)
            rows = [(self.node, path, words) for path, words in faults.items()]
            connection.run_many("INSERT INTO file_faults (node, path, text) VALUES {}", rows)

    def file_faults(self) -> dict[str, str]:
        """Return the faults in rule files, on this node and others that were not stopped."""
        return dict(self._rows(_FILE_FAULTS, self.node))

    def stored_progress(self, keys: Sequence[str]) -> dict[tuple[str, int], StoredProgress]:
        found: dict[tuple[str, int], StoredProgress] = {}
        own = "SELECT rule, shard, batched FROM progress WHERE node = ? AND rule IN ?"
        with self.database.reading() as connection:
            for some in portions(keys):
                for rule, shard, batched in connection.rows(own, self.node, some):
                    found[rule, shard] = StoredProgress(batched, [])
                for run in open_runs(connection, some, with_inputs=True):
                    if run.node == self.node:
                        found[run.rule, run.shard].open_runs.append(run)
        return found

    def next_due(self) -> tuple[str, int] | None:
        """The key of the rule whose tick comes first, and when."""
        return next(iter(self._rows(_NEXT_DUE)), None)

    def count_rules(self) -> dict[str, int]:
        """Count the rules that have each status."""
        query = f"SELECT status, count(*) FROM rules WHERE {_EXISTS} GROUP BY status"
        return dict(self._rows(query))

    def troubled_rules(self) -> list[str]:
        """The keys of rules that may be in trouble. Their statuses tell whether they are."""
        return self._column(_TROUBLED)

    def rules_with_nothing_planned(self) -> list[str]:
        """The keys of the running rules that may have ended. Their snapshots tell if they have."""
        return self._column(_NOTHING_PLANNED)

    def rules_spooled_on(self, nodes: Sequence[str]) -> list[str]:
        query = f"SELECT DISTINCT rule FROM progress WHERE node IN ? AND {HAS_SPOOL}"
        return self._column(query, list(nodes))

    def snapshots(
        self,
        *keys: str,
        named: str | None = None,
        status: str = "",
        kind: str | None = None,
        containing: str = "",
        after: str = "",
        limit: int | None = None,
    ) -> list[RuleSnapshot]:
        """Read these rules, or with no keys all, in name order. Deleted rules are left out."""
        where, values = all_of(
            {
                "key IN ?": keys or None,
                "name > ?": after if after or not keys else None,
                "name = ?": named and rule_key(named),
                "status = ?" if status else "status <> ?": status or "Deleted",
                "kind = ?": kind or None,
                "words LIKE ? ESCAPE '/'": search_pattern(containing) if containing else None,
            }
        )
        query = f"{_SNAPSHOTS} WHERE {where} ORDER BY name"
        if limit is not None:
            query, values = f"{query} LIMIT ?", [*values, limit]
        with self.database.reading() as connection:
            rows = {row[0]: row for row in connection.rows(query, *values)}
            counts: dict[str, list[Sequence[int]]] = {key: [] for key in rows}
            shards: dict[str, list[ShardSnapshot]] = {key: [] for key in rows}
            unfinished: dict[str, list[Run]] = {key: [] for key in rows}
            for some in portions(list(rows)):
                for key, node, shard, problem, gauge, *own in connection.rows(_SHARDS, some):
                    counts[key].append(own)
                    one = ShardSnapshot(ShardId(node, shard), own[0], decode_gauge(gauge), problem)
                    shards[key].append(one)
                for run in open_runs(connection, some):
                    unfinished[run.rule].append(run)
            latest = _latest_runs(connection, {key: row[3] for key, row in rows.items()})
        return [
            RuleSnapshot(
                _rule(record),
                Counters(key, 0, *map(sum, zip(*counts[key], strict=True))),
                shards[key],
                decode_trigger_state(state),
                unfinished[key],
                *latest[key],
            )
            for key, record, state, _ in rows.values()
        ]


def _latest_runs(
    connection: Connection, newest: dict[str, str | None]
) -> dict[str, list[Run | None]]:
    """By rule, its newest run, last run and last outcome. Usually one run is all three."""
    found = {key: [decode_run(run) if run else None] * 3 for key, run in newest.items()}
    ends = (RunStatus.COMPLETED, RunStatus.FAILED)
    others = [key for key, (run, *_) in found.items() if run and run.status not in ends]
    for some in portions(others):
        for key, *earlier in connection.rows(_EARLIER_RUNS, some):
            found[key][1:] = [decode_run(run) if run else None for run in earlier]
    return found


def _row(rule: StoredRule, revision: int) -> Row:
    words = searched_text(rule.definition, rule.timing)
    names = (rule.key, rule.name_key, int(bool(rule.former_names)))
    return *names, revision, rule.status, rule.kind, words, encode(rule)


def _holders(connection: Connection, names: Iterable[str]) -> list[StoredRule]:
    query = "SELECT record FROM rules WHERE name IN ?"
    return [_rule(row) for some in portions(list(names)) for row in connection.column(query, some)]


def _takes_name(old: StoredRule | None, new: StoredRule) -> bool:
    return new.is_defined and (old is None or old.name_key != new.name_key)


def _release_names(
    connection: Connection, names: set[str], revised: list[StoredRule]
) -> list[StoredRule]:
    """Return the revised rules, and any others that must give up one of these names.

    The revised rules have no rows at this point, and the rows of the others are deleted here.
    """
    others = [*_holders(connection, names), *map(_rule, connection.column(_RENAMED))]
    rules = {rule.key: rule for rule in (*revised, *others)}
    changed = {rule.key: rule for rule in revised}
    defined = Counter(rule.name_key for rule in rules.values() if rule.is_defined)
    if any(defined[name] > 1 for name in names):
        raise Unavailable("another rule has just been given the same name. Try again.")
    for key, rule in rules.items():
        new = replace(rule, former_names=tuple(n for n in rule.former_names if n not in names))
        if rule.name_key in names and not rule.is_defined:
            new = replace(new, name=f"{rule.name} (replaced {secrets.token_hex(3)})")
        if new != rule:
            connection.run("DELETE FROM rules WHERE key = ?", key)
            changed[key] = new
    return list(changed.values())


def _mark_listeners(connection: Connection, rules: list[StoredRule]) -> None:
    """Record which rules listen for events, since an event is kept until they have all had it."""
    listening = {rule.key for rule in rules if rule.hears and rule.status == "Running"}
    for keys, heard in (
        (listening, "coalesce(heard, (SELECT max(number) FROM events), 0)"),
        ({rule.key for rule in rules} - listening, "NULL"),
    ):
        if keys:
            connection.run(f"UPDATE agendas SET heard = {heard} WHERE rule IN ?", keys)
