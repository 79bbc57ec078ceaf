"""Each fault begins, lasts and ends within its call. What it leaves behind overlaps the next."""

import itertools
import signal
import time
from contextlib import suppress

import psutil

from tests.support.cluster import frozen, order, workers_of
from tests.support.waiting import until

STEPS = ("spooled", "fixed", "settled", "drafted", "prepared", "renamed", "completed", "published")
FAULTS, _NEEDS, _WEIGHTS = {}, {}, {}
_crashes = itertools.cycle(itertools.product(("after", "before"), STEPS))


def fault(weight, needs="rabbit"):
    def register(inject):
        name = inject.__name__.replace("_", "-")
        FAULTS[name], _NEEDS[name], _WEIGHTS[name] = inject, needs, weight
        return inject

    return register


def plan(world, names, count, draw):
    """Each kind comes once before any comes twice."""
    names = [name for name in names if getattr(world, _NEEDS[name])]
    chosen = draw.sample(names, min(count, len(names)))
    chosen += draw.choices(names, [_WEIGHTS[name] for name in names], k=count - len(chosen))
    return draw.sample(chosen, count)


def _start_again(node):
    node.launch()
    until(lambda: node.process.poll() is not None or node.is_up(), 120, 0.1)
    assert node.process.poll() is None, node.log[-3000:]


def _suffer(node, kind, text, seconds):
    order(node, kind, text)
    time.sleep(seconds)
    order(node, kind, "")


@fault(20)
def kill(world, node, draw):
    node.kill()
    # Now and then for longer than a lease.
    time.sleep(20 if draw.random() < 0.08 else draw.uniform(0, 1.5))
    _start_again(node)


@fault(15)
def kill_process(world, node, draw):
    with suppress(psutil.NoSuchProcess):
        draw.choice(until(lambda: workers_of(node))).kill()


@fault(50)
def crash(world, node, draw):
    """A step that this node does not reach in time, such as one of another's lease, is left."""
    for moment, step in itertools.islice(_crashes, 2 * len(STEPS)):
        step = "spooled" if world.options.sabotage else step
        moment = {"loss": "before", "duplicates": "after"}.get(world.options.sabotage, moment)
        ordered, deadline = order(node, "crash", f"{moment} {step} *"), time.monotonic() + 3
        while ordered.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        with suppress(FileNotFoundError):
            ordered.unlink()
            world.feed.allow_more(100, world.options.messages)
            continue
        return f"{moment} {step}"
    return "at no step"


@fault(10)
def freeze(world, node, draw):
    with suppress(ProcessLookupError), frozen(node):
        time.sleep(25 if draw.random() < 0.25 else draw.uniform(1, 5))


@fault(5)
def broker_restart(world, node, draw):
    world.rabbit.restart(kill=(killed := draw.random() < 0.6))
    return "killed" if killed else "stopped"


@fault(3)
def memory_alarm(world, node, draw):
    world.rabbit.control("set_vm_memory_high_watermark", "0")
    time.sleep(draw.uniform(1, 3))
    world.rabbit.control("set_vm_memory_high_watermark", "0.4")


@fault(22)
def cut(world, node, draw):
    """What the node sends is lost for a moment first, such as its acknowledgements."""
    relay = draw.choice(node.relays)
    relay.lose_acks()
    time.sleep(draw.uniform(0.1, 1))
    relay.cut()
    return "broker" if relay is node.relays[0] else "store"


@fault(8)
def silence(world, node, draw):
    relay = node.relays[-1] if draw.random() < 0.2 else node.relays[0]
    relay.silence()
    time.sleep(draw.uniform(0, 2))
    return "broker" if relay is node.relays[0] else "store"


@fault(3, "hdfs")
def namenode_down(world, node, draw):
    world.hdfs.control("stop-namenode")
    world.hdfs.control("start-namenode")


@fault(5, "hdfs")
def namenode_frozen(world, node, draw):
    with world.hdfs.frozen("namenode"):
        time.sleep(draw.uniform(1, 5))


@fault(6, "standby")
def namenode_failover(world, node, draw):
    world.hdfs.failover(crash=(killed := draw.random() < 0.5))
    return "killed" if killed else "graceful"


@fault(3, "standby")
def standby_frozen(world, node, draw):
    """It lasts longer than `ioTimeout`, so a client that asks the standby first has to move on."""
    with world.hdfs.frozen("standby"):
        time.sleep(draw.uniform(4, 8))


@fault(3, "hdfs")
def safe_mode(world, node, draw):
    world.hdfs.control("safemode", "enter")
    world.hdfs.control("safemode", "leave")


@fault(3, "hdfs")
def datanode_down(world, node, draw):
    world.hdfs.control("stop-datanode")
    world.hdfs.control("start-datanode")


@fault(8, "postgres")
def store_restart(world, node, draw):
    ending = draw.choice([signal.SIGINT, signal.SIGQUIT])
    world.postgres.process.send_signal(ending)
    world.postgres.process.wait(60)
    time.sleep(draw.uniform(0, 2))
    world.postgres.start()
    return "fast" if ending == signal.SIGINT else "immediate"


@fault(10)
def full_disk(world, node, draw):
    _suffer(node, "full", "yes", draw.uniform(0.5, 2.5))


@fault(2)
def failed_spool(world, node, draw):
    """No node can write, for long enough to use up a message's deliveries if it is given back."""
    for one in world.nodes:
        order(one, "full", "yes")
    world.feed.allow_more(100, world.options.messages)
    time.sleep(25)
    for one in world.nodes:
        order(one, "full", "")


@fault(10)
def torn_spool(world, node, draw):
    """As if the power had failed during a write: part of a record, or zeros, at each end."""
    node.kill()
    for directory in sorted(node.state.glob("spool/*")):
        for newest in sorted(directory.glob("*.spool"))[-1:]:
            data = newest.read_bytes()
            last = data[data.rfind(b"\xf7RWR") :]
            with newest.open("ab") as file:
                file.write(draw.choice([last, bytes(4096)])[: draw.randrange(1, len(last) + 1) - 1])
    if world.options.sabotage == "ticks":  # There is a skip to lose only if a tick is missed.
        time.sleep(max(world.first_tick - time.time(), 0) + 2 * world.options.period)
    _start_again(node)


@fault(10)
def clock_jump(world, node, draw):
    # Under SQLite this is the store's clock, and its schedules then wait for the time to come.
    seconds = draw.choice([-1, 1]) * draw.choice([3, 90, 7200] if world.postgres else [3, 30])
    _suffer(node, "clock", str(seconds), draw.uniform(0.5, 2))
    return f"{seconds:+} s"


@fault(12)
def edit(world, node, draw):
    world.edit(size := draw.choice([100, 500, 1000, 5000]))
    return f"to windows of {size}"
