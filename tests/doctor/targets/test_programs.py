"""`ruleweir doctor` on commands and Python functions."""

from tests.support.doctor import expect
from tests.support.ports import free_port


def test_a_command_is_found_and_not_run(doctor):
    for script, mode in (("job", 0o755), ("plain", 0o644)):
        (doctor.rules / script).write_text("#!/bin/sh\n: > ran\n")
        (doctor.rules / script).chmod(mode)
    cases = [
        ({"command": ["./job", "s3cret"]}, True, "job is executable"),
        ({"command": ["sh"]}, True, "/sh is executable"),
        ({"command": ["job"], "env": {"PATH": "."}}, True, "job is executable"),
        ({"command": ["job"]}, False, "not on the PATH"),
        ({"command": ["./plain"]}, False, "Check its path and mode"),
        ({"command": ["sh"], "directory": "absent"}, False, 'change "directory"'),
    ]
    expect(doctor, "CommandAction", cases)
    assert not (doctor.rules / "ran").exists()


def test_a_function_is_imported_and_not_called(doctor):
    (doctor.rules / "good.py").write_text("number = 1\ndef f(data): raise SystemExit")
    (doctor.rules / "bad.py").write_text("import absent_package")
    (doctor.rules / "loud.py").write_text("import os\nraise ValueError(os.environ['WORD'])")
    header = {"url": f"http://127.0.0.1:{free_port()}", "headers": {"Key": "${env:WORD}"}}
    doctor.put_targets({"knows the word": ("HttpAction", header)})
    cases = [
        ({"function": "good:f"}, True, "can be imported"),
        ({"function": "good:g"}, False, "has no attribute 'g'"),
        ({"function": "good:number"}, False, "not a function"),
        ({"function": "bad:f"}, False, "absent_package"),
        ({"function": "loud:f"}, False, "ValueError: ${env:WORD}"),
    ]
    expect(doctor, "PythonAction", cases, WORD="s3cret-word")
