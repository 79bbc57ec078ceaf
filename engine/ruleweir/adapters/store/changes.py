"""Writing changes: many at a time, in one transaction."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import add, attrgetter
from typing import Any

import msgspec

from ruleweir.adapters.store.connection import Connection, Row
from ruleweir.language.secrets import mask
from ruleweir.model import COUNTERS, NO_INPUT, Change, Counters, DeadLetter, Event, LogChunk, Run

INDEXED_LETTERS = 500
_DEAD_LETTER_BYTES = 4 * 2**20
_LETTER_OVERHEAD = 200
_EVENTS_IN_A_ROW = 500
_encoder = msgspec.json.Encoder()


def _upsert(table: str, key: str, columns: str, assignments: str = "") -> str:
    assignments = assignments or ", ".join(
        f"{name} = excluded.{name}" for name in columns.split(", ")
    )
    return (
        f"INSERT INTO {table} ({key}, {columns}) VALUES {{}} "
        f"ON CONFLICT ({key}) DO UPDATE SET {assignments}"
    )


_PUT_RUNS = _upsert(
    "runs",
    "id",
    "rule, logical_time, tick, status, open, record",
    "status = excluded.status, open = excluded.open, record = excluded.record",
)
_PUT_INPUTS = _upsert("run_inputs", "run", "record")
_PUT_GATHERED = _upsert("gathered", "rule, event", "record")
_PUT_CURSORS = _upsert("cursors", "name", "number")
_PUT_STATE = _upsert(
    "shared_state",
    "key",
    "name, version, value",
    "version = shared_state.version + 1, value = excluded.value",
)
_PUT_TRIGGER_STATES = _upsert("agendas", "rule", "memory, next_at")
_PUT_HEARD = _upsert(
    "agendas",
    "rule",
    "heard",
    "heard = CASE WHEN agendas.heard < excluded.heard THEN excluded.heard ELSE agendas.heard END",
)
_SHARD_KEY = "node, rule, shard"
_PUT_PROBLEMS = _upsert("progress", _SHARD_KEY, "problem")
_PUT_GAUGES = _upsert("progress", _SHARD_KEY, "gauge")
_ADD_PROGRESS = _upsert(
    "progress",
    _SHARD_KEY,
    ", ".join(COUNTERS),
    ", ".join(f"{name} = progress.{name} + excluded.{name}" for name in COUNTERS),
)
_ADD_LOGS = "INSERT INTO run_logs (run, rule, size, attempt, text) VALUES {}"
_ADD_LINKS = "INSERT INTO run_links (run, upstream) VALUES {} ON CONFLICT DO NOTHING"
_ADD_COMMANDS = "INSERT INTO commands (request, node, record) VALUES {}"
_RELEASE = "UPDATE agendas SET holder = NULL WHERE rule IN (VALUES {})"
# A repeated report counts once.
_ADD_EVENTS = "INSERT INTO events (report, at, record) VALUES {} ON CONFLICT DO NOTHING"
_ADD_DEAD_LETTERS = f"INSERT INTO dead_letters ({', '.join(DeadLetter._fields)}) VALUES {{}}"
_DROP_GATHERED = "DELETE FROM gathered WHERE (rule, event) IN (SELECT * FROM (VALUES {}) AS gone)"
_DROP_INPUTS = "DELETE FROM run_inputs WHERE run IN (VALUES {})"
_DROP_STATE = "DELETE FROM shared_state WHERE key IN (VALUES {})"
_DROP_COMMANDS = "DELETE FROM commands WHERE id IN (VALUES {})"


def encode(record: object) -> str:
    return _encoder.encode(record).decode()


def indexed(key: str) -> str:
    """Return a key in a form that PostgreSQL can index: under 2,700 bytes, and with no NUL."""
    start = key[:INDEXED_LETTERS].partition("\0")[0]
    return key if start == key else f"{start} {hashlib.sha256(key.encode()).hexdigest()}"


def write(connection: Connection, changes: Sequence[Change], node: str, worker: str = "") -> None:
    """Write changes. Where several touch one thing, only its last state is written."""
    whole = changes[0] if len(changes) == 1 else Change.merged(changes)
    put = connection.run_many
    if whole.new_runs or whole.runs:
        runs = {run.id: run for run in (*whole.new_runs, *whole.runs)}
        put(_PUT_RUNS, list(map(_run_row, runs.values())))
    if whole.new_runs or whole.inputs:
        _write_inputs(connection, whole.new_runs, whole.inputs)
    if whole.logs:
        put(_ADD_LOGS, list(map(_log_row, whole.logs)))
    if whole.events:
        add_events(connection, whole.events)
    if gathered := whole.gathered.items():
        put(_PUT_GATHERED, [(*key, encode(event)) for key, event in gathered if event])
        put(_DROP_GATHERED, [key for key, event in gathered if not event])
    if whole.cursors:
        put(_PUT_CURSORS, list(whole.cursors.items()))
    if whole.trigger_states:
        put(_PUT_TRIGGER_STATES, [(rule, *state) for rule, state in whole.trigger_states.items()])
    if whole.heard:
        put(_PUT_HEARD, list(whole.heard.items()))
    if whole.problems:
        put(_PUT_PROBLEMS, [(node, *key, text) for key, text in whole.problems.items()])
    if whole.gauges:
        put(_PUT_GAUGES, [(node, *key, encode(one)) for key, one in whole.gauges.items()])
    if whole.progress:
        _add_progress(connection, whole.progress, node)
    if whole.commands:
        put(_ADD_COMMANDS, [(0, one.node, encode(one)) for one in whole.commands])
    if whole.handled:
        put(_DROP_COMMANDS, [(id_,) for id_ in whole.handled])
    if whole.dead_letters:
        _add_dead_letters(connection, chain.from_iterable(whole.dead_letters), node)
    if whole.dead_letters_gone:
        drop_dead_letters(connection, whole.dead_letters_gone, node)
    if saves := whole.saves.items():
        put_state(connection, {key: value for key, value in saves if value is not None})
        put(_DROP_STATE, [(indexed(key),) for key, value in saves if value is None])
    if whole.released:
        put(_RELEASE, [(rule,) for rule in whole.released])
    for at, status in whole.beats:
        connection.run("UPDATE nodes SET seen_at = ? WHERE id = ?", at, node)
        if status:
            connection.run("UPDATE workers SET offer = ? WHERE id = ?", encode(status), worker)


def _write_inputs(connection: Connection, new: list[Run], changed: list[Run]) -> None:
    inputs = {run.id: run.input for run in (*new, *changed)}
    kept = [(id_, encode(one)) for id_, one in inputs.items() if one != NO_INPUT]
    connection.run_many(_PUT_INPUTS, kept)
    links = {
        (id_, event.run)
        for id_, one in inputs.items()
        for event in one.events
        if event.run and not event.reported
    }
    connection.run_many(_ADD_LINKS, list(links))
    emptied = [(run.id,) for run in changed if inputs[run.id] == NO_INPUT]
    connection.run_many(_DROP_INPUTS, emptied)


def put_state(connection: Connection, values: dict[str, Any]) -> None:
    """Write values of the shared state, and raise the version of each by one."""
    rows = [(indexed(key), encode(key), 1, encode(value)) for key, value in values.items()]
    connection.run_many(_PUT_STATE, rows)


def _add_dead_letters(connection: Connection, letters: Iterable[DeadLetter], node: str) -> None:
    for some in _portions(letters):
        # A reason may quote a message, and so hold text that no database takes.
        storable = [one._replace(reason=mask(one.reason)) for one in some]
        connection.run_many(_ADD_DEAD_LETTERS, storable)
        weights = (Counters(one.rule, dead_bytes=weight_of(one)) for one in some)
        _add_progress(connection, weights, node)


def drop_dead_letters(connection: Connection, ids: list[int], node: str) -> None:
    gone = connection.rows(
        "DELETE FROM dead_letters WHERE id IN ? RETURNING rule, length(body) + length(envelope)",
        ids,
    )
    freed = [Counters(rule, dead_bytes=-size - _LETTER_OVERHEAD) for rule, size in gone]
    _add_progress(connection, freed, node)


def weight_of(letter: DeadLetter) -> int:
    return len(letter.body) + len(letter.envelope) + _LETTER_OVERHEAD


def add_events(connection: Connection, events: Iterable[Event]) -> bool:
    """Insert events, several to a row, but each report alone. False if all are repeats."""
    rows: list[Row] = []
    for reported, same in groupby(events, attrgetter("reported")):
        while some := list(islice(same, 1 if reported else _EVENTS_IN_A_ROW)):
            rows.append((some[0].key if reported else None, some[-1].at, encode(some)))
    return bool(connection.run_many(_ADD_EVENTS, rows))


def _run_row(run: Run) -> Row:
    # A payload may be large, so it has a table of its own and is not written at each step.
    record = encode(msgspec.structs.replace(run, input=NO_INPUT))
    return run.id, run.rule, run.logical_time, run.tick, str(run.status), run.open, record


def _log_row(chunk: LogChunk) -> Row:
    return chunk.run, chunk.rule, len(chunk.text.encode()), encode(chunk.attempt), chunk.text


def _add_progress(connection: Connection, additions: Iterable[Counters], node: str) -> None:
    sums: dict[Row, Row] = {}
    for row in map(msgspec.structs.astuple, additions):
        before = sums.get(row[:2])
        sums[row[:2]] = tuple(map(add, before, row[2:])) if before else row[2:]
    connection.run_many(_ADD_PROGRESS, [(node, *key, *counts) for key, counts in sums.items()])


def _portions(letters: Iterable[DeadLetter]) -> Iterator[list[DeadLetter]]:
    rows, weight = [], 0
    for letter in letters:
        rows.append(letter)
        weight += weight_of(letter)
        if weight >= _DEAD_LETTER_BYTES:
            yield rows
            rows, weight = [], 0
    yield rows
