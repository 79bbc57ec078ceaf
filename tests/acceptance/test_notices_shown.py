"""A notice from an action reaches every place where people look, and can be dismissed there."""

import json
import os

from playwright.sync_api import expect

from ruleweir.log.notices import NoticeBoard
from ruleweir.model import ENGINE
from ruleweir.service import open_service
from tests.support.browser import Console, chromium
from tests.support.engine import cli

TEXT = "<b>EUR</b> has no rate. Add one."
ACTION = f"""
from ruleweir.action import Action, ActionSettings, Result

class Noticing(Action):
    Settings = ActionSettings

    def run(self, context, batch):
        context.notices.report("no-rate", {TEXT!r}, "EUR", count=3)
        return Result("")
"""


def install_action(directory):
    (directory / "noticing.py").write_text(ACTION)
    (about := directory / "noticing-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: noticing\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[ruleweir.actions]\nNoticing = noticing:Noticing\n")


def test_a_notice_shows_everywhere_until_it_is_dismissed(engine, tmp_path, name):
    install_action(tmp_path)
    engine.environment["PYTHONPATH"] = str(tmp_path)
    yearly = {"trigger": "cron", "cron": "@yearly"}
    engine.put({"RuleName": name, "schedule": yearly, "actions": [{"type": "Noticing"}]})

    def raise_it(client, count):
        client.wait(client.trigger(name).run)
        engine.until(lambda: [one.count for one in engine.books(name).notices] == [count])

    with engine.start().client() as client:
        raise_it(client, 3)
        engine.stop()
        with open_service(engine.state) as service:
            board = NoticeBoard(service.store, service.clock)
            board.report(ENGINE, "whole", "all is odd."), board.close()
        (books,) = json.loads(engine.cli("status", "--json").stdout)
        assert [(one["kind"], one["text"]) for one in books["notices"]] == [("no-rate", TEXT)]
        said = engine.cli("status").stdout
        assert f"{name}: notice (no-rate, EUR; 3 times since " in said
        assert "Engine: notice (whole; since " in said
        where = ["--state", engine.state, "--broker", engine.broker, "--min-free", "1MiB"]
        doctor = cli("doctor", *where, env=os.environ | engine.environment)
        assert f'LOOK  notice of "{name}": {TEXT} (3 so far)' in doctor.stdout
        assert doctor.returncode == 0, doctor.stdout

        engine.start()
        raise_it(client, 6)
        assert [one["text"] for one in engine.events("notice.raised")] == [TEXT]
        metrics = engine.http.get("/metrics").text
        assert f'ruleweir_notices{{rule="{name}"}} 1.0' in metrics
        assert "ruleweir_engine_notices 1.0" in metrics
        assert client.dismiss(name, kind="another").count == 0
        with chromium() as browser, Console(browser, client.console_link()) as console:
            console.shows("All is odd."), console.shows(TEXT)
            console.go("rule", name=name)
            expect(console.main).not_to_contain_text("All is odd.")
            console.button(f"Dismiss: {name}, no-rate, EUR").click()
            expect(console.main).not_to_contain_text(TEXT)
        assert engine.cli("dismiss").returncode == 1
        assert engine.cli("dismiss", "--engine").stdout == "Dismissed 1 notice.\n"
        assert (client.overview().notices, client.overview().noticed) == ([], [])

        client.wait(client.trigger(name).run)
        raise_it(client, 12)
        assert client.dismiss(name).count == 1
