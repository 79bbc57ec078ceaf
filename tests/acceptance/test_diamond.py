"""Five nightly rules are backfilled over a clock change, with a failure and kills on the way."""

import json
from collections import Counter
from datetime import date, timedelta

from tests.support.engine import cli

DAYS = [str(date(2026, 10, 10) + timedelta(days=n)) for n in range(30)]
BAD_DAY = "2026-10-26"
# An attempt that a kill cuts short is repeated under the same key, so each key is one file.
JOB = """
test "$1 $2" = "fx $5" && test ! -e mended && exit 1
echo "$1 $2 $3 $4" > "done/$RULEWEIR_IDEMPOTENCY_KEY"
"""


def after(*names):
    parts = [{"trigger": "status", "program": name, "statuses": "COMPLETED"} for name in names]
    return {"trigger": "all", "of": parts} if parts[1:] else parts[0]


SCHEDULES = {
    "extract": {
        "trigger": "cron",
        "cron": "30 0 * * *",
        "timezone": "Europe/Berlin",
        "endAt": "2026-12-31",
    },
    "orders": after("extract"),
    "fx": after("extract"),
    "revenue": after("orders", "fx"),
    "publish": after("revenue"),
}


def test_each_rule_runs_once_for_each_date_and_one_retry_finishes_the_failed_day(engine, tmp_path):
    (tmp_path / "done").mkdir()
    arguments = ["{rule}", "{date}", "{date-1d}", "{periodStart:%F}", BAD_DAY]
    job = {"command": ["sh", "-c", JOB, "job", *arguments], "directory": str(tmp_path)}
    for name, schedule in SCHEDULES.items():
        action = {"type": "CommandAction", "parameter": job}
        engine.put({"RuleName": name, "schedule": schedule, "actions": [action]})

    def done():
        return Counter(file.read_text().strip() for file in (tmp_path / "done").iterdir())

    def lines(days, names=SCHEDULES):
        eves = {day: date.fromisoformat(day) - timedelta(days=1) for day in days}
        return Counter(f"{name} {day} {eves[day]} {eves[day]}" for name in names for day in days)

    def ended(name, status="COMPLETED"):
        return [run for run in engine.history(name) if run.status == status]

    engine.start()
    queued = engine.cli("backfill", "extract", "--from", DAYS[0], "--to", DAYS[-1])
    assert queued.stdout == "30 runs queued.\n"
    for reached in (20, 70):
        engine.until(lambda n=reached: done().total() >= n, every=0.005)
        engine.kill()
        engine.start()
    engine.until(lambda: len(ended("publish")) == 29)
    assert done() == lines(DAYS) - lines([BAD_DAY], ["fx", "revenue", "publish"])

    (failed,) = ended("fx", "FAILED")
    (tmp_path / "mended").touch()
    assert engine.cli("retry", failed.id).returncode == 0
    engine.until(lambda: len(ended("publish")) == 30)
    assert done() == lines(DAYS)
    assert [len(engine.history(name)) for name in SCHEDULES] == [30] * 5

    remote = ("--server", engine.url, "--state", engine.state)
    asked = cli("trigger", "revenue", "--for", "2026-03-30", "--json", *remote)
    assert engine.run(json.loads(asked.stdout)["run"]).timezone == "Europe/Berlin"
    engine.until(lambda: len(ended("publish")) == 31)
    assert done() == lines(DAYS) + lines(["2026-03-30"], ["revenue", "publish"])
