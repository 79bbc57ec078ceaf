"""What commands and functions print is kept, masked and bounded."""

import sys
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleweir.language.secrets import resolve
from ruleweir.runtime.runs.attempt_log import LONGEST_LOG, MaskedLines

KEY = "-----first line\nsécond line\nthird-----"
on_both_stores = pytest.mark.parametrize("sim", ["steady", "on PostgreSQL"], indirect=True)


def whole_log(service, run):
    parts, page = [], None
    while not page or page.has_more:
        page = service.logs(run.id, cursor=page.cursor if page else 0)
        parts += page.parts
    return parts


@given(st.sets(st.integers(0, 70)))
def test_a_secret_is_masked_wherever_the_output_is_cut(cuts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOG_TEST_PEM", KEY)
        resolve("${env:LOG_TEST_PEM}")
    data, lines = f"a\n{KEY} é\0\nend".encode() + b"\xff", MaskedLines()
    bounds = [0, *sorted(cuts), len(data)]
    text = "".join(lines.feed(data[a:b]) for a, b in pairwise(bounds))
    assert text + lines.finish() == "a\n${env:LOG_TEST_PEM} é\\0\nend\ufffd"


@on_both_stores
async def test_a_flood_keeps_its_start_and_end_and_old_logs_make_way(sim):
    code = "print('start'); print(('x' * 99 + '\\n') * 100_000, end='the end')"
    flood = {"type": "CommandAction", "parameter": {"command": [sys.executable, "-c", code]}}
    await sim.apply({"trigger": "every", "every": 10}, flood)
    await sim.at(10)
    (run,) = await sim.expect("10 COMPLETED")
    text = "".join(part.text for part in whole_log(sim.service, run))
    start, end = text.split(f"\n[The log is too long: {10_000_013 - LONGEST_LOG - 16384:,} ")
    assert (start[:8], len(start), end[-9:]) == ("start\nxx", LONGEST_LOG, "x\nthe end")
    sim.service.store.forget_logs(100_000)
    (left,) = whole_log(sim.service, run)
    assert 50_000 < len(left.text) <= 100_000
    assert text.endswith(left.text)
    sim.service.store.forget_rule("r")
    assert sim.service.store.logs(run.id, 0, 1) == {}


@on_both_stores
async def test_each_attempt_of_a_function_has_its_prints_and_traceback(sim, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import itertools\ncalls = itertools.count()\n"
        "def job(data):\n    print('y' * 200_000)\n    return str(1 // next(calls))\n"
    )
    parameter = {"function": "noisy:job", "directory": str(tmp_path)}
    await sim.apply(
        {"trigger": "every", "every": 10}, {"type": "PythonAction", "parameter": parameter}
    )
    await sim.at(10)
    (run,) = await sim.expect("10 COMPLETED")
    first, second = whole_log(sim.service, run)
    assert (first.attempt.number, second.attempt.number) == (1, 2)
    assert first.text.startswith(second.text + "Traceback")
    assert second.text == "y" * 200_000 + "\n"
