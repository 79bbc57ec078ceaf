"""`PythonAction`: a user's function and its faults."""

import pytest

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir.testing import Bodies, make_context, run_action
from tests.support.actions import built
from tests.support.rules import numbered, parquet, rule
from tests.support.waiting import is_gone


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_an_error_in_a_library_is_placed_in_the_users_function(tmp_path, kind):
    (tmp_path / "mine.py").write_text(f"import json\n{kind} parse(data): json.loads(data)\n")
    with pytest.raises(NeedsAttention, match=r"TypeError.*\(mine\.py, line 2\)"):
        run_action("PythonAction", {"function": "mine:parse", "directory": str(tmp_path)}, [b"a"])


def test_python_functions_plain_async_bad_and_crashing(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text(
        "import os, ruleweir\n"
        "async def later(data): print('noise'); return f'{len(data)} bodies'\n"
        "def picky(data):\n"
        "    if data == b'bad': raise ruleweir.BadMessage('no')\n"
        "    if data == b'crash': os.kill(os.getpid(), 9)\n"
        "    return str(1 // len(data))\n"
    )
    assert (
        run_action(
            "PythonAction", {"function": "mine:later", "directory": str(tmp_path)}, [b"a", b"b"]
        ).text
        == "2 bodies"
    )
    with built("PythonAction", function="mine:picky", directory=str(tmp_path)) as action:

        def each(*bodies):
            (batch := Bodies(bodies)).one_by_one = True
            return action.run(make_context(), batch)

        with pytest.raises(NeedsAttention, match="killed by signal 9"):
            each(b"crash")
        with pytest.raises(NeedsAttention, match=r"ZeroDivisionError.*mine\.py, line 6"):
            each(b"")
        result = each(b"a", b"bad", b"b")
        assert (result.text, result.rejected) == ("1 (2 times)", {1: "no"})
        source.write_text("def picky(data): return 'edited'")
        assert each(b"a").text == "edited"


def test_a_functions_retry_after_is_a_number_or_its_own_fault(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import ruleweir\n"
        "def busy(data): raise ruleweir.Unavailable('busy', retry_after=data[0].decode())\n"
    )
    parameters = {"function": "mine:busy", "directory": str(tmp_path)}
    with pytest.raises(Unavailable) as raised:
        run_action("PythonAction", parameters, [b"5"])
    assert raised.value.retry_after == 5
    with pytest.raises(NeedsAttention, match="soon"):
        run_action("PythonAction", parameters, [b"soon"])


@pytest.mark.parametrize("end", ["timeout", "kill"])
def test_a_function_that_hangs_harms_no_other_rule_and_does_not_outlive_its_run(
    engine, rabbit, name, out, tmp_path, end
):
    (engine.rules / "spin.py").write_text(
        "import os\ndef spin(data):\n    print(os.getpid(), file=open('pid', 'w'), flush=True)\n"
        "    while True: pass\n"
    )
    (tmp_path / "pid").touch()
    action = {"type": "PythonAction", "parameter": {"function": "spin:spin"}, "retries": 0}
    engine.put(rule(name, action | ({"timeout": "10s"} if end == "timeout" else {})))
    engine.put(rule(f"{name}-other", parquet(out)))
    engine.start()
    rabbit.publish("tests", name, [b"x"])
    pid = engine.until((tmp_path / "pid").read_text).strip()
    rabbit.publish("tests", f"{name}-other", numbered(0, 5))
    engine.until_books(f"{name}-other", done=5)
    if end == "kill":
        engine.kill()
    else:
        engine.until_books(name, parked=1)
    engine.until(lambda: is_gone(pid))
