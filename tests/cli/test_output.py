"""What reaches the terminal."""

import json
import os
import subprocess
from contextlib import suppress

from tests.support.engine import RULEWEIR, cli
from tests.support.rules import parquet, rule


def test_a_name_that_the_terminal_cannot_spell_is_escaped(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(rule("Zoë", parquet("/o"))))
    done = cli("validate", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "Zo\\xeb" in done.stdout


def test_a_terminal_gets_no_control_character_from_a_message(engine, rabbit, name, out):
    engine.put(rule(name, parquet(out)))
    engine.start()
    text = "\x1b[2J\x9b2J"
    rabbit.publish("tests", name, [json.dumps({text: 1}).encode(), text.encode()])
    engine.until_books(name, done=1, dead_letters=1)
    assert json.loads(engine.cli("dead", "export").stdout)["body"] == text
    for command in (["dead", "export"], ["dead", "show", "1"], ["schema", name, "--ddl", "hive"]):
        ours, theirs = os.openpty()
        subprocess.run([RULEWEIR, *command, "--state", engine.state], stdout=theirs, check=True)
        os.close(theirs)
        shown = b""
        with open(ours, "rb", 0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
        assert shown.count(b"2J") == 2
        assert not {"\x1b", "\x9b"} & set(shown.decode())
