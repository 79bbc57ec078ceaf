import subprocess
import sys

import pytest

from ruleweir.service import open_service
from tests.support import ROOT
from tests.support.rules import query


@pytest.mark.timeout(600)
def test_a_kill_at_each_step_of_a_commit_a_rewrite_and_a_compaction_leaves_each_row_once(tmp_path):
    script = ROOT / "tests" / "plugin" / "crashing_files.py"
    subprocess.run([sys.executable, script, tmp_path], check=True)
    homes = list(tmp_path.iterdir())
    assert len(homes) > 60
    for home in homes:
        # Only an idle moment completes the second hour, so that may or may not have happened.
        (home / "out/dt=2024-03-01/hr=11/_SUCCESS").unlink(missing_ok=True)
        files = sorted(
            path.suffix or path.name for path in (home / "out").rglob("*") if path.is_file()
        )
        assert files == [".parquet", ".parquet", "_SUCCESS"], home
        rows = query(home / "out", "n, w, hr", "ORDER BY n")
        assert rows == [(n, n + 0.5 * (n > 3), 10 + min(n % 4, 1)) for n in range(8)], home
        with open_service(home / "state") as service:
            events = service.store.events_after(0, 1000)[1]
        assert [event.late for event in events if event.partition.endswith("hr=10")] == [
            False,
            True,
        ], home
