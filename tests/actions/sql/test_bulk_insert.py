"""Many rows in one statement become what they would become one by one."""

import json
import random

import pytest

from ruleweir.testing import run_action
from ruleweir_actions.sql import changes
from ruleweir_actions.sql.bulk_insert import BulkInsert

TIMES = ["2027-01-04T10:00:00.123456+02:00", "0001-02-03 04:05", "2027-01-04"]
DOCUMENTS = [{"a": [1, None, "é"]}, "text", '{"a": 1}', 1.5, True, [], 10**30]
GOOD = {
    "smallint": [-32768, "7", 2.0],
    "bigint": [2**63 - 1, 0],
    "real": [0.1, 3, "1e-30", 16777217.000000001],
    "double precision": [0.1 + 0.2, 1e308, 5e-324, -0.0, 10**20],
    "numeric(6, 2)": [1.005, "2.675", 12],
    "numeric": [0.1, 10**30, "1e-20", "1.50"],
    "boolean": [True, False],
    "text": ["", "a\\b\"c'\n\t%s:x", "null", "😀\u2028", 5, {"a": 1}],
    "varchar(3)": ["abc", "é", "ab    "],
    "char(3)": ["a", "abc"],
    "date": ["2027-01-04", "0001-01-01"],
    "timestamp": TIMES,
    "timestamp(0) with time zone": TIMES,
    "uuid": ["12345678123456781234567812345678"],
    "json": DOCUMENTS,
    "jsonb": DOCUMENTS,
}
BAD = [40_000, "abcd", "a\0", 1e39, {"a": "\0"}]


@pytest.mark.parametrize("seed", range(4))
def test_rows_in_bulk_are_stored_and_refused_as_they_are_one_by_one(
    postgres, name, monkeypatch, seed
):
    dice, names = random.Random(seed), {f'C {at}"%:x': kind for at, kind in enumerate(GOOD)}

    def value(kind):
        return dice.choice(BAD if dice.random() < 0.002 else [*GOOD[kind], None])

    bodies = [json.dumps({n: value(k) for n, k in names.items()}).encode() for _ in range(400)]
    columns = ", ".join('"{}" {}'.format(n.replace('"', '""'), k) for n, k in names.items())
    in_bulk, execute, found = [], BulkInsert.execute, []
    monkeypatch.setattr(BulkInsert, "execute", lambda *given: in_bulk.append(execute(*given)))
    for table, fewest in ((f"{name}-bulk", changes.FEWEST_ROWS), (f"{name}-each", 10**6)):
        monkeypatch.setattr(changes, "FEWEST_ROWS", fewest)
        postgres.sql(f"""CREATE TABLE "{table}" (id serial, made text DEFAULT 'x', {columns})""")
        url = f"{postgres.url}?options=-c%20TimeZone%3DAsia/Tokyo"
        result = run_action("SqlAction", {"url": url, "table": table}, bodies)
        rows = postgres.sql(f'SELECT t::text FROM "{table}" t ORDER BY id')
        found.append(([text.partition(",")[2] for (text,) in rows], result.rejected))
    assert in_bulk
    assert found[0] == found[1]
    assert len(found[0][0]) + len(found[0][1]) == 400
