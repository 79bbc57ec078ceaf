"""A run's log and details, through the command line, the API and the client."""

import subprocess

from tests.support.engine import RULEWEIR

SCRIPT = 'echo "token is $TOKEN"; until [ -e go ]; do sleep 0.02; done; printf last; [ -e fixed ]'


def test_a_failed_job_is_followed_read_retried_and_traced_through_its_chain(engine):
    engine.environment["JOB_TOKEN"] = "hunter2-hunter2"
    parameter = {"command": ["sh", "-c", SCRIPT], "env": {"TOKEN": "${env:JOB_TOKEN}"}}
    nightly = {"trigger": "cron", "cron": "30 0 * * *", "timezone": "Europe/Berlin"}
    actions = [{"type": "LogAction"}, {"type": "CommandAction", "parameter": parameter}]
    engine.put(
        {
            "RuleName": "extract",
            "schedule": nightly | {"payload": {"table": "orders", "password": "p4ss"}},
            "actions": actions,
        }
    )
    follows = {"trigger": "status", "program": "extract", "statuses": "COMPLETED"}
    engine.put({"RuleName": "load", "schedule": follows, "actions": actions[:1]})
    with engine.start().client() as client:
        client.backfill("extract", "2025-01-02", "2025-01-02")
        run = engine.until(lambda: client.history("extract").items)[0]
        command = [RULEWEIR, "logs", run.id, "--follow", "--state", engine.state]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
            head, line = follower.stdout.readline(), follower.stdout.readline()
            is_finished = client.logs(run.id).is_finished
            (engine.rules / "go").touch()
            assert (follower.stdout.read(), follower.wait()) == ("last", 0)
        assert head.startswith("--- actions[1] CommandAction, attempt 1, from 20")
        assert (line, is_finished) == ("token is ${env:JOB_TOKEN}\n", False)

        failed = client.run(run.id)
        assert (failed.status, failed.can_retry, failed.failed_action.position) == (
            "FAILED",
            True,
            1,
        )
        assert failed.payload == {"table": "orders", "password": "***"}
        assert (failed.period_start[:16], failed.timezone) == ("2024-12-31T23:30", "Europe/Berlin")
        (engine.rules / "fixed").touch()
        assert engine.cli("retry", run.id).returncode == 0
        (link,) = engine.until(lambda: client.run(run.id).after)
        after = client.run(link.id)
        assert (after.rule, after.before[0].id, after.events[0]["run"]) == ("load", run.id, run.id)
        assert [part.attempt.number for part in client.logs(run.id).parts][-1] == 2
        shown = engine.cli("show", run.id).stdout
        assert all(word in shown for word in ("attempt 1", "exited with 1", "attempt 2", link.id))
        assert "extract COMPLETED" in engine.cli("show", link.id).stdout

        def count(name, **bounds):
            return len(client.history(name, **bounds).items)

        # A bare date is read in the rule's zone, and in UTC without one.
        for name in ("extract", "load"):
            assert count(name, first="2025-01-02", last="2025-01-02") == 1
        assert [count("extract", last="2025-01-01"), count(None, last="2025-01-01")] == [0, 2]
        assert run.id not in engine.cli("history", "--from", "2025-01-03").stdout
