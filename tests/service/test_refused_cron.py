"""A cron rule that 0.1.0 stored, and that is now refused, stays in sight."""

from msgspec.structs import replace

LOG = {"type": "LogAction"}


async def test_status_says_why_a_stored_rule_no_longer_runs_and_an_edit_cures_it(sim):
    await sim.apply({"trigger": "cron", "cron": "0 0 9 ? * 1-5"}, LOG)
    await sim.stop()

    def as_released(_, stored):
        schedule = {"trigger": "cron", "cron": "0 0 9 * * 1-5"}
        return replace(stored, definition=stored.definition | {"schedule": schedule})

    sim.service.store.revise_rules(["r"], as_released)
    await sim.start()
    await sim.until(lambda: "0 0 9 * * MON-FRI" in sim.service.status("r").problem)
    assert [one.name for one in sim.service.overview().troubled] == ["r"]
    assert [one.name for one in sim.service.rules().items] == ["r"]
    assert sim.service.rule("r").summary.name == "r"
    await sim.apply({"trigger": "cron", "cron": "0 0 9 * * MON-FRI"}, LOG)
    await sim.until(lambda: not sim.service.status("r").problem)
