"""Whether an engine could do its work here, found out without doing any of it."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from yarl import URL

from ruleweir.adapters.rabbitmq.probe import BrokerProbe
from ruleweir.doctor.disk import check_disk
from ruleweir.doctor.findings import CheckRunner, Finding, in_thread
from ruleweir.doctor.inventory import RuleInventory
from ruleweir.doctor.queues import count_unread
from ruleweir.doctor.targets import check_target, targets_of
from ruleweir.model import Topology
from ruleweir.rules.rule import Rule

_BROKER_DOWN = "Start RabbitMQ, or correct --broker."
_STORE_DOWN = "Check that the store is up, and that this user may use it."
_DISK_DOWN = "Check the mount."
_TARGET_DOWN = "Check that it is up, and that the rule has its address right."


@dataclass(frozen=True)
class Setup:
    """The options that `ruleweir run` would be given."""

    rules: Path | None
    """With None, the stored rules are checked."""
    state: Path
    brokers: list[URL]
    events_exchange: str
    reports_queue: str
    least_free: int
    store: str = ""


async def examine(setup: Setup, seconds: float) -> list[Finding]:
    """Run every check, giving each `seconds`. One that hangs is left behind in its thread."""
    run, inventory = CheckRunner(seconds).run, RuleInventory()
    probes = [BrokerProbe(url) for url in setup.brokers]
    disk, store, *logins = await asyncio.gather(
        run("disk", lambda: in_thread(check_disk, setup.state, setup.least_free), _DISK_DOWN),
        run(
            "store", lambda: in_thread(inventory.open_store, setup.state, setup.store), _STORE_DOWN
        ),
        *(run("broker", probe.log_in, _BROKER_DOWN) for probe in probes),
    )
    findings = [disk, store, *logins]
    if setup.rules or store.ok:
        findings += [
            await run("rules", lambda: in_thread(inventory.load_rules, setup.rules), _DISK_DOWN),
            *(Finding("rules", False, fault) for fault in inventory.faults),
        ]
    # Permissions and alarms hold for a whole cluster, so one node can speak for it.
    working = [probe for probe, login in zip(probes, logins, strict=True) if login.ok]
    broker, checks = (working or probes)[0], []
    if working:
        checks.append(run("alarms", broker.check_alarms, _BROKER_DOWN))
        if inventory.unread:
            url = setup.brokers[probes.index(broker)]
            unread = partial(count_unread, url, inventory.unread, inventory.notices)
            checks.append(run("queues", unread, _BROKER_DOWN))
        if setup.events_exchange:
            events = partial(broker.check_exchange, setup.events_exchange)
            checks.append(run("events", events, _BROKER_DOWN))
        if setup.reports_queue:
            reports = partial(broker.check_input, Topology(setup.reports_queue, "quorum"))
            checks.append(run("reports", reports, _BROKER_DOWN))
        checks += [
            run("input", partial(broker.check_input, topology), _BROKER_DOWN, names)
            for topology, names in _inputs_of(inventory.rules)
        ]
    checks += [
        run(spec.type, partial(check_target, spec, names[0], broker), _TARGET_DOWN, names)
        for spec, names in targets_of(inventory.rules)
    ]
    findings += [*await asyncio.gather(*checks), *inventory.notices]
    return [finding for finding in findings if finding.text]


def _inputs_of(rules: list[Rule]) -> list[tuple[Topology, list[str]]]:
    inputs: dict[str, tuple[Topology, list[str]]] = {}
    for rule in rules:
        if rule.input:
            topology = rule.input.topology(rule.key)
            inputs.setdefault(repr(topology), (topology, []))[1].append(rule.name)
    return list(inputs.values())
