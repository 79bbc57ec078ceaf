"""The commands of the README, the tutorial and the recipes do what those pages show."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support import ROOT
from tests.support.ports import free_port
from tests.support.walkthrough import Terminal, shows, steps_of

README, TUTORIAL, RECIPES = ROOT / "README.md", ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"


@pytest.fixture
def clone(tmp_path):
    """What the pages need of a clone. It shares this installation, so they must not install."""
    for name in ("rules", "scripts"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    return tmp_path


def follow(page, terminal):
    steps = [one for one in steps_of(page) if not one.commands.startswith(("make ", "pip "))]
    assert any(step.shown for step in steps)
    with closing(terminal):
        for step in steps:
            terminal.follow(step)


def three_ports():
    """The first of three neighbours, which the broker's script needs."""
    ports = [free_port() for _ in range(3)]
    return ports[0] if ports[2] == ports[0] + 2 else three_ports()


def test_the_readme(clone):
    follow(README, Terminal(clone))


@pytest.mark.timeout(240)
def test_the_tutorial(clone):
    port = {"LOCAL_RABBITMQ_PORT": str(three_ports())}
    try:
        follow(TUTORIAL, Terminal(clone, **port))
    finally:
        stop = ["scripts/local-rabbitmq", "stop"]
        subprocess.run(stop, cwd=clone, env=os.environ | port, check=True)


@pytest.mark.timeout(240)
def test_the_recipes(clone, rabbit):
    follow(RECIPES, Terminal(clone, RULEWEIR_BROKER=rabbit.url))


@pytest.mark.parametrize("page", [README, RECIPES], ids=lambda page: page.name)
def test_a_file_that_a_page_prints_is_the_file(page):
    listings = re.findall(r"\]\(([^)]+)\):\n\n```\w+\n(.*?)```", page.read_text(), re.DOTALL)
    assert listings
    for path, text in listings:
        assert (page.parent / path).read_text() == text


@pytest.mark.parametrize("printed", ["a 1\nb 3\n", "a 1\nb 2\nb 2\n", "a\n1\nb 2\n", "b 2\n"])
def test_other_output_is_not_taken_for_what_a_page_shows(printed):
    assert shows("a …\nb 2\n", "a   1\nb 2\n")
    assert not shows("a …\nb 2\n", printed)
