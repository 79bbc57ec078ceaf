"""The fault campaign, short; and that its audit can fail."""

import subprocess
import sys

import pytest

from tests.support import ROOT


def campaign(options):
    command = [sys.executable, "-m", "tests.campaign", "--seed", "1", *options.split()]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT)


@pytest.mark.timeout(600)
def test_two_nodes_come_through_one_fault_of_each_kind():
    done = campaign("--nodes 2 --messages 30000 --schedules 30 --period 3 --faults 20")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("guarantee", "faults", "said"),
    [
        ("loss", "crash", "rows are lost"),
        ("duplicates", "crash", "rows are doubled"),
        ("ticks", "torn-spool", "neither a run nor a skip"),
    ],
)
def test_the_audit_notices_a_broken_guarantee(guarantee, faults, said):
    small = "--nodes 1 --store sqlite --target local --messages 3000 --schedules 3 --period 1"
    done = campaign(f"{small} --faults 4 --only {faults} --sabotage {guarantee}")
    assert (done.returncode, said in done.stdout) == (1, True), done.stdout + done.stderr
