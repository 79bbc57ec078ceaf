"""The action that the manual builds is packaged, installed, found, validated and run."""

import re
import subprocess
import sys

from tests.support import ROOT
from tests.support.rules import rule

MANUAL = ROOT / "docs" / "writing-actions.md"


def test_the_manuals_action_works_as_written(engine, rabbit, name, tmp_path):
    project, site, tally = tmp_path / "project", tmp_path / "site", tmp_path / "tally"
    project.mkdir()
    for text, file in re.findall(r"```\w+\n(# (\S+)\n.*?)```", MANUAL.read_text(), re.DOTALL):
        (project / file).write_text(text)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, project],
        check=True,
    )
    engine.environment["PYTHONPATH"] = str(site)

    def cli(*arguments):
        return subprocess.run(
            [*engine.command, *arguments], env=engine.environment, capture_output=True, text=True
        )

    assert "Append one field" in cli("actions").stdout
    path = engine.put(
        rule(name, {"type": "tallyaction", "parameter": {"path": str(tally), "feild": "total"}})
    )
    assert 'Did you mean "field"' in cli("validate", path).stderr
    path.write_text(path.read_text().replace("feild", "field"))
    engine.start()
    rabbit.publish("tests", name, [b'{"total": 7}', b"{}"])
    engine.until_books(name, done=1, dead_letters=1)
    assert tally.read_text() == "7\n"
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"],
        cwd=project,
        env=engine.environment,
        check=True,
    )
