import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.engine import RULEWEIR, cli
from tests.support.rules import CASES, count_window, numbers_in, parquet, query, rows_per_file, rule


def test_validate_reports_every_file_and_exits_1(tmp_path):
    (tmp_path / "good.json").write_text(json.dumps(rule("same", parquet("/o"))))
    (tmp_path / "twin.json").write_text(json.dumps(rule("SAME", parquet("/o"))))
    (tmp_path / "cut.json").write_text("{")
    done = cli("validate", tmp_path, tmp_path / "absent.json")
    assert done.returncode == 1
    assert all(
        word in done.stderr
        for word in ("good.json", "twin.json", "cut.json", "absent.json", "3 faults")
    )
    assert cli("validate", CASES / "rules").returncode == 0


def test_validate_only_notes_a_variable_that_is_unset_here(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(rule("r", parquet("${env:NOT_SET_HERE}"))))
    done = cli("validate", tmp_path)
    assert (done.returncode, done.stderr[:5]) == (0, "note:")


def test_a_name_that_the_terminal_cannot_spell_is_escaped(tmp_path):
    (tmp_path / "r.json").write_text(json.dumps(rule("Zoë", parquet("/o"))))
    done = cli("validate", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "Zo\\xeb" in done.stdout


def test_schema_prints_json():
    assert "RuleName" in json.loads(cli("schema").stdout)["$defs"]["Rule"]["properties"]


def test_try_writes_locally_and_names_the_line_of_a_dead_letter(tmp_path, out):
    made = rule(
        "r", parquet("hdfs://localhost:1/x", hadoop_user_name="u"), schedule=count_window(2)
    )
    made["actions"].append({"type": "PublishAction", "parameter": {"topic": "written"}})
    (tmp_path / "r.json").write_text(json.dumps(made))
    (tmp_path / "m.jsonl").write_bytes(
        b'\xef\xbb\xbf{"n":0}\r\n\r\n{"n":1}\r\noops\r\n{"n":2}\r\n{"n":3}'
    )
    done = cli("try", tmp_path / "r.json", tmp_path / "m.jsonl", "--out", out)
    assert done.returncode == 0, done.stderr
    assert "line 4: the body is not JSON" in done.stdout
    assert done.stdout.count('not performed: PublishAction {"topic": "written"} with') == 3
    assert rows_per_file(out) == [2, 1, 1]
    assert numbers_in(out) == [0, 1, 2, 3]


def test_try_prints_placeholders_and_references_as_they_were_written(tmp_path, out):
    parameters = {"message": "{body.n} {{n}} ${env:TRY_SECRET}"}
    made = rule("r", {"type": "LogAction", "parameter": parameters})
    (tmp_path / "r.json").write_text(json.dumps(made))
    (tmp_path / "m.jsonl").write_text("{}")
    environment = os.environ | {"TRY_SECRET": "s3cret-word"}
    done = cli("try", tmp_path / "r.json", tmp_path / "m.jsonl", "--out", out, env=environment)
    assert f"not performed: LogAction {json.dumps(parameters)} with" in done.stdout


def test_demo_writes_the_rows_that_it_reports(out):
    done = cli("demo", "--messages", 4000, "--out", out)
    assert "3,999 written, 1 dead letter, 1 value kept" in done.stdout
    assert query(out, "count(*), count(_rescued), count(DISTINCT filename)") == [(3999, 1, 8)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent"], "is not a directory"),
        (["run", ".", "--broker", "localhost:5672"], "is not an AMQP URL"),
        (["run", ".", "--broker", "amqp://u:pa/ss@localhost"], "percent-encode"),
        (["run", ".", "--listen", "everywhere"], "HOST:PORT"),
        (["run", ".", "--spool-limit", "lots"], "is not a size"),
        (["run", ".", "--state", "/dev/null/x"], "cannot hold the state"),
        (["status"], "holds no Ruleweir state"),
        (["try", CASES / "rules" / "immediate.json", "absent.jsonl"], "No such file"),
        (["try", *[CASES / "rules" / "immediate.json"] * 2], "one message on each line"),
        (["try", "absent.json", "absent.jsonl"], "cannot be read"),
        (["demo", "--messages", "9", "--out", "/dev/null/x"], "Give a directory"),
    ],
)
def test_an_ordinary_mistake_gets_a_message(tmp_path, arguments, words):
    environment = os.environ | {"RULEWEIR_LISTEN": "127.0.0.1:0"}
    done = cli(*arguments, cwd=tmp_path, timeout=60, env=environment)
    assert done.returncode == 1
    assert words in done.stderr


def test_an_argument_that_is_not_utf_8_gets_a_message(tmp_path):
    cli("init", cwd=tmp_path)
    cli("apply", "rules", cwd=tmp_path)
    done = cli("show", "caf\udce9", cwd=tmp_path)
    assert (done.returncode, "is not UTF-8 text" in done.stderr) == (1, True)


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


def test_help_lists_every_command_and_a_slip_gets_the_nearest():
    listed = cli("--help").stdout.partition("Commands:\n")[2]
    names = [line.split()[0] for line in listed.splitlines()]
    assert (names[0], names[-1], len(names)) == ("run", "report", 32)
    slip = cli("statsu")
    assert (slip.returncode, "Did you mean 'status'?" in slip.stderr) == (2, True)


def test_ctrl_c_has_its_own_exit_code(tmp_path):
    os.mkfifo(pipe := tmp_path / "rule.json")
    # A shell's background job ignores the signal, and so would its children.
    command = ["env", "--default-signal=INT", RULEWEIR, "validate", pipe]
    with subprocess.Popen(command) as process, pipe.open("w"):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_the_engine_that_makes_a_store_does_not_keep_the_migration_tools(engine):
    engine.start()
    assert (engine.state / "store.sqlite").exists()
    libraries = Path(f"/proc/{engine.process.pid}/maps").read_text()
    assert ("msgspec" in libraries, "sqlalchemy" in libraries) == (True, False)


def test_a_store_that_cannot_be_opened_ends_the_start_in_words(tmp_path):
    (tmp_path / "store.sqlite").write_text("not a database" * 100)
    done = cli("run", tmp_path, "--state", tmp_path, "--listen", "127.0.0.1:0", timeout=60)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "is damaged" in done.stderr


def test_a_second_engine_and_an_unknown_rule_are_refused(engine, name, out, tmp_path):
    engine.put(rule(name, parquet(out)))
    engine.start()
    assert f"process {engine.process.pid}" in engine.cli("run", engine.rules).stderr
    taken = cli(
        "run",
        engine.rules,
        "--state",
        tmp_path / "other",
        "--broker",
        engine.broker,
        "--listen",
        f":{engine.port}",
    )
    assert "Choose another with --listen" in taken.stderr
    assert len(engine.events("intake.subscribed")) == 1
    assert not (tmp_path / "other").exists()
    assert f'Did you mean "{name}"' in engine.cli("flush", name[:-1]).stderr
