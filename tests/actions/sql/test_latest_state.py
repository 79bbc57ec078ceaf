"""Upserts under `newerBy`, `deleteWhen` and `select`."""

import random

import pytest
import sqlalchemy

from ruleweir.testing import MemoryState, run_action, run_rule
from ruleweir_actions.sql import deleted_keys
from tests.support.rules import rule

LATEST = {"key": "id", "newerBy": "AT", "deleteWhen": "body.op == 'delete'"}


class Orders:
    def __init__(self, url, name):
        self.parameters, self.state = {"url": url, "table": name}, MemoryState()
        self.engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        columns = "id int PRIMARY KEY, at timestamp, status text NOT NULL, total int, city text"
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f'CREATE TABLE "{name}" ({columns})')

    def send(self, *rows, **more):
        given = self.parameters | LATEST | more
        return run_action("SqlAction", given, rows, state=self.state).rejected

    def rows(self, columns="id, status, total"):
        with self.engine.begin() as connection:
            query = f'SELECT {columns} FROM "{self.parameters["table"]}" ORDER BY id'
            return connection.exec_driver_sql(query).all()


@pytest.fixture(params=["postgres", "sqlite"])
def orders(request, name, tmp_path):
    is_file = request.param == "sqlite"
    url = f"sqlite:///{tmp_path}/db" if is_file else request.getfixturevalue("postgres").url
    return Orders(url, name)


def at(minute):
    return f"2027-03-01T{10 + minute // 60}:{minute % 60:02}:00Z"


def test_any_order_of_arrival_leaves_the_latest_state(orders, monkeypatch):
    monkeypatch.setattr(deleted_keys, "_PAGE", 7)
    chance = random.Random(3)
    events = [
        {"id": chance.randrange(40), "at": at(n), "status": f"s{n}", "total": n}
        | {"op": chance.choice(["put", "put", "delete"])}
        for n in range(240)
    ]
    last = {event["id"]: event for event in events}
    sent = events + chance.sample(events, 60)
    chance.shuffle(sent)
    for start in range(0, len(sent), 25):
        assert not orders.send(*sent[start : start + 25])
    kept = [(e["id"], e["status"], e["total"]) for e in last.values() if e["op"] == "put"]
    assert orders.rows() == sorted(kept)


def test_a_partial_row_updates_a_table_with_required_columns(orders):
    rejected = orders.send(
        {"id": 1, "at": "2027-03-01T12:05:00+02:00", "status": "shipped", "total": 1},
        {"id": 1, "at": at(6), "total": 2},
        {"id": 1, "at": at(0), "total": 3},
        {"id": 2, "at": at(0), "total": 4},
        {"id": 1, "status": "undated"},
        {"at": at(9), "op": "delete"},
    )
    assert orders.rows() == [(1, "shipped", 2)]
    assert sorted(rejected) == [3, 4, 5]
    assert rejected[4] == 'it has no value for "at", which "newerBy" names'


def test_a_delete_is_forgotten_after_its_time(orders, monkeypatch):
    old = {"id": 1, "at": at(0), "status": "created"}
    assert not orders.send({"id": 1, "at": at(5), "op": "delete", "total": "ignored", "by": "x"})
    orders.send(old)
    assert orders.rows() == []
    later = deleted_keys.time.time() + 8 * 86_400
    monkeypatch.setattr(deleted_keys.time, "time", lambda: later)
    orders.send(old)
    assert orders.rows() == [(1, "created", None)]


def test_select_leaves_an_absent_field_and_clears_a_null(orders):
    select = {"id": "body.id", "status": "body.status"}
    select |= {"total": "to_number(body.total)", "city": "body.address.city"}
    whole = {"status": "created", "total": "5", "address": {"city": "Oslo"}}
    messages = [{"id": n} | whole for n in (1, 2, 3)] + [
        {"id": 1, "status": "paid"},
        {"id": 2, "total": None, "address": {}},
        {"id": 3, "address": None},
    ]
    action = {"type": "SqlAction", "select": select, "parameter": orders.parameters | {"key": "id"}}
    assert run_rule(rule("r", action), messages).dead_letters == []
    assert orders.rows("status, total, city") == [
        ("paid", 5, "Oslo"),
        ("created", None, "Oslo"),
        ("created", 5, None),
    ]
