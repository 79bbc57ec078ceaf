"""Each feature through the CLI, the API, the client and the console, on a small and a large input.

The CLI's figures leave out the start of a Python that imports what a small tool would.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import fill_queue
from benchmarks.commands import REFERENCE
from benchmarks.history import YEARLY, median_ms
from tests.support.browser import Console, chromium
from tests.support.engine import RULEWEIR, EngineProcess
from tests.support.rabbit import start_rabbit
from tests.support.rules import count_window, parquet, rule

QUERY = "SELECT country, count(*) AS events, sum(amount) AS amount FROM records GROUP BY ALL"
LOG = {"type": "LogAction"}


class Size(NamedTuple):
    files: int
    messages: int
    lines: int
    days: int


SIZES = {"small": Size(5, 10, 10, 3), "large": Size(3000, 5000, 200_000, 365)}


class Feature(NamedTuple):
    """The ways to one result. `page` is the console's page, its query, and what it must show."""

    command: str = ""
    route: str = ""
    call: Callable | None = None
    page: tuple[str, dict, str] | None = None
    body: dict | None = None


def set_up(engine, client, rabbit, home, name, size):
    """Make a dataset, a table, a run with a log, and a backfilled chain. Returns the features."""
    bodies = [b for _, b in fill_queue.messages(10 * size.files, 300, "nested", random.random())]
    table, printer, last = f"{name}-delta", f"{name}-printer", f"{name}-4"
    delta = parquet(home / table) | {"type": "DeltaAction"}
    printing = {"type": "CommandAction", "parameter": {"command": ["seq", str(size.lines)]}}
    rules = [
        rule(name, parquet(home / name), schedule=count_window(10)),
        rule(table, delta, schedule=count_window(10)),
        {"RuleName": printer, "schedule": YEARLY, "actions": [printing]},
    ]
    for at in range(5):
        after = {"trigger": "status", "program": f"{name}-{at - 1}", "statuses": "COMPLETED"}
        schedule = after if at else {"trigger": "cron", "cron": "0 2 * * *"}
        rules.append({"RuleName": f"{name}-{at}", "schedule": schedule, "actions": [LOG]})
    engine.put(rules, f"{name}.json")
    for one in (name, table):
        engine.until_subscribed(one)
        rabbit.publish("tests", one, bodies)
        engine.until_books(one, 300, done=len(bodies))
    run = client.trigger(printer).run
    client.wait(run)
    end = date.today() - timedelta(days=1)  # noqa: DTZ011
    first, days = str(end - timedelta(days=size.days - 1)), f"first={end}&last={end}&rerun=true"
    client.backfill(f"{name}-0", first, str(end))
    engine.until(lambda: len(engine.history(last)) >= size.days, 120, 0.5)
    tried = rule("tried", parquet("out"), schedule=count_window(10_000), transform=QUERY)
    sample = [body.decode() for body in bodies[: size.messages]]
    (home / f"{name}.jsonl").write_text("\n".join(sample))
    (home / "tried.json").write_text(json.dumps(tried))
    messages = list(map(json.loads, sample))

    def data(one):
        return {
            "peek": Feature(f"peek {one}", f"GET rules/{one}/rows", partial(client.peek, one)),
            "schema": Feature(
                f"schema {one}", f"GET rules/{one}/columns", partial(client.columns, one)
            ),
            "files": Feature(
                "",
                f"GET rules/{one}/contents",
                partial(client.contents, one),
                ("rule", {"name": one, "tab": "data"}, ".parquet"),
            ),
            "repair": Feature(
                f"repair {one}", f"POST rules/{one}/repair", partial(client.repair, one)
            ),
        }

    return {
        **data(name),
        **{f"{feature}, Delta": ways for feature, ways in data(table).items()},
        "tail": Feature(
            "",
            f"GET rules/{name}/messages",
            partial(client.tail, name),
            ("rule", {"name": name, "tab": "messages"}, "user_id"),
        ),
        "try a transform": Feature(
            f"try tried.json {name}.jsonl",
            "POST try",
            partial(client.try_rule, tried, messages),
            body={"rule": json.dumps(tried), "messages": "\n".join(sample)},
        ),
        "publish": Feature(f"publish {table} {name}.jsonl --broker {rabbit.url}"),
        "a run and its log": Feature(
            f"logs {run}",
            f"GET runs/{run}/logs",
            partial(client.logs, run),
            ("run", {"id": run}, f"\n{size.lines}\n"),
        ),
        "trigger for a date": Feature(
            f"trigger {last} --for {end}",
            f"POST rules/{last}/trigger?logical_time={end}",
            partial(client.trigger, last, logical_time=str(end)),
        ),
        "backfill a day": Feature(
            f"backfill {name}-0 --from {end} --to {end} --rerun",
            f"POST rules/{name}-0/backfill?{days}",
            partial(client.backfill, f"{name}-0", str(end), str(end), rerun=True),
        ),
        "runs by date": Feature(
            "",
            f"GET rules/{last}/grid",
            partial(client.grid, last),
            ("rule", {"name": last, "tab": "dates"}, f"{name}-2"),
        ),
        "overview": Feature("status", "GET overview", client.overview, ("", {}, printer)),
    }


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks features", description=__doc__)
    parser.add_argument("--repeat", type=int, default=3)
    timed = partial(median_ms, times=parser.parse_args(arguments).repeat)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((rabbit := start_rabbit(home)).remove)
        engine = stack.enter_context(closing(EngineProcess(home, rabbit.url)))
        engine.state = home / ".ruleweir"
        client = stack.enter_context(engine.start().client())
        console = Console(stack.enter_context(chromium()), client.console_link())
        cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(home / "bytecode")}
        run = partial(
            subprocess.run, cwd=home, env=os.environ | cached, check=True, stdout=subprocess.DEVNULL
        )

        def by_command(feature):
            run(words := [RULEWEIR, *feature.command.split()])  # The first run compiles.
            return timed(partial(run, words)) - timed(partial(run, REFERENCE))

        def by_route(feature):
            method, path = feature.route.split()
            headers = {"Authorization": f"Bearer {engine.token}"}
            ask = partial(engine.http.request, method, f"/api/v1/{path}", headers=headers)
            return timed(lambda: ask(json=feature.body).raise_for_status())

        def by_page(feature):
            page, query, text = feature.page

            def show():
                console.go("cron")
                console.go(page, **query)
                shown = "text => document.querySelector('main').textContent.includes(text)"
                console.page.wait_for_function(shown, arg=text)

            return timed(show)

        ways = {"command": by_command, "route": by_route, "page": by_page}
        ways["call"] = lambda feature: timed(feature.call)
        print("| feature | input | CLI, ms | API | client | console |")
        print("| --- | --- |" + " --: |" * 4)
        for name, size in SIZES.items():
            for title, feature in set_up(engine, client, rabbit, home, name, size).items():
                cells = (
                    f"{ways[way](feature):,.0f}" if getattr(feature, way) else ""
                    for way in ("command", "route", "call", "page")
                )
                print(f"| {title} | {name} | {' | '.join(cells)} |", flush=True)
