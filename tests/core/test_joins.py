"""Random chains of nightly rules, with events in any order and restarts, on a fake clock."""

import random
from collections import Counter
from datetime import UTC, datetime
from itertools import count
from zoneinfo import ZoneInfo

import msgspec
import pytest

from ruleweir.core.agenda import Agenda
from ruleweir.core.lineage import Lineage
from ruleweir.model import Event, Run, RunStatus, TriggerState, to_datetime, to_millis
from ruleweir.rules.files import load_document
from ruleweir.rules.stored import defined

DAY = 86_400_000
NOW = to_millis(datetime(2027, 11, 10, 12, tzinfo=UTC))
ZONES = ["UTC", "Europe/Berlin", "America/Los_Angeles", "Pacific/Auckland", "Asia/Kolkata"]


def after(*names):
    parts = [{"trigger": "status", "program": name, "statuses": "COMPLETED"} for name in names]
    return {"trigger": "all", "of": parts} if parts[1:] else parts[0]


def nightly(chance):
    cron = f"{chance.choice([0, 30])} {chance.choice([0, 1, 2, 12, 23])} * * *"
    return {"trigger": "cron", "cron": cron, "timezone": chance.choice(ZONES)}


def date_of(time):
    return to_datetime(time.logical).astimezone(ZoneInfo(time.zone or "UTC")).date()


class World:
    """Agendas that hear each other's runs. A restart keeps only what the store would."""

    def __init__(self, schedules):
        self.now, self.ids, self.lineage = NOW, map(str, count()), Lineage()
        self.plans, self.agendas, self.runs, self.going = {}, {}, {}, []
        for name, schedule in schedules.items():
            text = {"RuleName": name, "schedule": schedule, "actions": {"type": "LogAction"}}
            (definition,) = load_document(text, "test")
            self.plans[name] = definition.rule.plan
            self.lineage.note(defined(None, definition, "", NOW), self.plans[name].trigger)
        for name in schedules:
            self.restart(name)

    def restart(self, name):
        old = self.agendas.get(name)
        stored = (old.trigger_state, old.gathered, list(old.waiting)) if old else ({}, [], [])
        kinds = tuple[TriggerState, list[Event], list[Run]]
        stored = msgspec.json.decode(msgspec.json.encode(stored), type=kinds)
        self.agendas[name] = Agenda(name, *stored, self.ids.__next__, self.lineage)
        self.agendas[name].follow(self.plans[name], 1, NOW, NOW, self.now)

    def settle(self):
        for name, agenda in self.agendas.items():
            agenda.tick(self.now, NOW)
            agenda.review(self.now, [run for run in self.going if run.rule == name])
            decisions = agenda.take_decisions()
            for run in (decisions.made | decisions.changed).values():
                self.runs[run.id] = run
                self.going += [run] * (run.status is RunStatus.RUNNING)

    def end(self, run, status):
        self.going.remove(run)
        logical, start, end, zone = run.time
        times = {"logical_time": logical, "period_start": start, "period_end": end}
        event = Event("status", next(self.ids), self.now, run.rule, status, timezone=zone, **times)
        for agenda in self.agendas.values():
            agenda.hear(event, self.now)

    def dates(self, name, status):
        runs = self.runs.values()
        return Counter(
            date_of(run.time) for run in runs if (run.rule, run.status) == (name, status)
        )


@pytest.mark.parametrize("seed", range(40))
def test_no_run_ever_joins_two_days(seed):
    chance = random.Random(seed)
    schedules = {f"root{n}": nightly(chance) for n in range(chance.randint(1, 3))}
    sources = {}
    for n in range(chance.randint(2, 6)):
        sources[f"r{n}"] = chance.sample(list(schedules), min(chance.randint(1, 3), len(schedules)))
        schedules[f"r{n}"] = after(*sources[f"r{n}"])
        if chance.random() < 0.2:
            schedules[f"r{n}"] = {"trigger": "all", "of": [schedules[f"r{n}"], nightly(chance)]}
    world, completed = World(schedules), {name: set() for name in schedules}
    for name in schedules.keys() - sources.keys():
        clock = world.plans[name].trigger
        # These days hold the autumn's clock changes in Europe and in America.
        ticks = [clock.next_after(NOW - days * DAY, NOW) for days in range(3, 13)]
        ticks = sorted(set(ticks))
        world.agendas[name].backfill(chance.sample(ticks, len(ticks) - 1), NOW)
    world.settle()
    while world.going:
        run, fails = chance.choice(world.going), chance.random() < 0.1
        completed[run.rule] |= set() if fails else {date_of(run.time)}
        world.end(run, "FAILED" if fails else "COMPLETED")
        world.settle()
        world.restart(chance.choice(list(schedules)))

    for run in world.runs.values():
        assert {date_of(event.time) for event in run.input.events} <= {date_of(run.time)}
    for name, members in sources.items():
        whole = set.intersection(*(completed[member] for member in members))
        assert world.dates(name, "RUNNING") == Counter(whole), name

    world.now += DAY
    for name, members in sources.items():
        world.agendas[name].tick(world.now, NOW)
        dropped = world.agendas[name].take_decisions().made.values()
        sets = [completed[member] for member in members]
        partial = set.union(*sets) - set.intersection(*sets)
        assert Counter(date_of(run.time) for run in dropped) == Counter(partial), name
        assert all(run.status is RunStatus.DROPPED for run in dropped)
        assert world.agendas[name].gathered == []


DAILY, HOURLY = {"trigger": "cron", "cron": "@daily"}, {"trigger": "cron", "cron": "@hourly"}


@pytest.mark.parametrize(
    ("second", "is_daily"),
    [
        (DAILY, True),
        ({"trigger": "every", "every": "7d"}, True),
        ({"trigger": "calendar", "interval": "1M", "time": "15d"}, True),
        (after("a"), True),
        ({"trigger": "partitions", "dataset": "outside", "complete": "day"}, True),
        (after("a", "outside") | {"match": "day"}, True),
        (HOURLY, False),
        ({"trigger": "cron", "cron": "0 6,18 * * *"}, False),
        ({"trigger": "any", "of": [DAILY, {"trigger": "cron", "cron": "0 12 * * *"}]}, False),
        (after("outside"), False),
        (after("a", "outside"), False),
    ],
)
def test_days_are_matched_if_every_member_goes_back_to_a_daily_schedule(second, is_daily):
    world = World({"a": DAILY, "b": second, "join": after("a", "b")})
    assert world.lineage.origin("join").is_daily is is_daily
