import asyncio
from types import SimpleNamespace

from ruleweir.runtime.thread_limit import ThreadLimit


async def test_calls_that_end_keep_to_the_width_and_hung_ones_hold_up_nobody(monkeypatch):
    # On a real clock, a process that is kept from the CPU looks like one whose calls hang.
    still = SimpleNamespace(monotonic=lambda: 0, process_time=lambda: 0)
    monkeypatch.setattr("ruleweir.runtime.thread_limit.time", still)
    throttle, inside, most = ThreadLimit(2), set(), 0

    async def call(number, seconds):
        nonlocal most
        async with throttle.slot():
            inside.add(number)
            most = max(most, len(inside))
            await asyncio.sleep(seconds)
            inside.remove(number)

    calls = [asyncio.create_task(call(number, 0)) for number in range(6)]
    await asyncio.sleep(0)
    calls.pop().cancel()
    await asyncio.gather(*calls)
    assert most == 2
    monkeypatch.undo()
    hung = [asyncio.create_task(call(number, 3600)) for number in range(50)]
    await call("quick", 0)
    for task in hung:
        task.cancel()
    await asyncio.wait(hung)
    assert not throttle.is_full
