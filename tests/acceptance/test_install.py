"""Installed outside the checkout, the way that users get it."""

import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.engine import cli
from tests.support.rules import numbered, numbers_in, parquet, rule


def wheel(scratch):
    subprocess.run(
        [sys.executable, "-m", "build", "--quiet", "--outdir", scratch, ROOT], check=True
    )
    return next(scratch.glob("*.whl"))


def git_url(scratch):
    """A repository of the files as they are now, committed or not."""
    listed = subprocess.check_output(
        ["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True
    )
    for name in listed.splitlines():
        if (ROOT / name).exists():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, scratch / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", scratch]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *command], check=True)
    return f"git+{scratch.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, pytest.param(git_url, marks=pytest.mark.slow)])
def test_demo_and_run_work_from_a_fresh_install(source, tmp_path, engine, rabbit, hdfs, name, out):
    home = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python", "install", "--quiet"]
    options = ["--no-compile", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([*pip, *options, source(tmp_path / "source")], check=True)
    engine.command = [home / "bin" / "ruleweir"]

    assert (
        "199,996 written" in cli("demo", "--out", out, command=engine.command, cwd=tmp_path).stdout
    )
    engine.put(rule(name, parquet(hdfs.url(f"/data/{name}"), hadoop_user_name="ingest")))
    engine.start()
    rabbit.publish("tests", name, numbered(0, 3))
    engine.until_books(name, done=3)
    assert numbers_in(hdfs.fetch(f"/data/{name}")) == [0, 1, 2]
    engine.stop()
    shutil.rmtree(home)
