"""Renaming a rule in the console's editor."""

import json

from playwright.sync_api import expect

from tests.support.browser import Console, chromium
from tests.support.rules import count_window, numbered, numbers_in, parquet, rule


def test_a_new_name_in_the_editor_renames_the_rule_unless_it_is_a_copy(engine, rabbit, name, out):
    made = rule(name, parquet(out), schedule=count_window(4))
    engine.start()
    with engine.client() as client, chromium() as browser:
        client.apply(made)
        engine.until_subscribed(name)
        rabbit.publish("tests", name, numbered(0, 2))
        engine.until_books(name, pending=2)
        with Console(browser, client.console_link()) as console:

            def write(opened, new_name):
                console.go("editor", rule=opened)
                console.shows("No faults")
                console.write(json.dumps(made | {"RuleName": new_name}))

            console.expect_refusal(404)  # The check that typing set off may come after the rename.
            write(name, "Renamed")
            console.button("Apply").click()
            console.answer("Rename")
            expect(console.button("Pause: Renamed")).to_be_visible()
            rabbit.publish("tests", name, numbered(2, 4))
            engine.until_books("Renamed", done=4)
            assert [one.name for one in client.iter_rules()] == ["Renamed"]
            assert numbers_in(out) == [0, 1, 2, 3]

            write("Renamed", "Copy")
            console.button("Apply as a new rule").click()
            expect(console.button("Pause: Copy")).to_be_visible()
        assert [one.name for one in client.iter_rules()] == ["Copy", "Renamed"]
