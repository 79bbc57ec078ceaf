"""One drain by Ruleweir or by a script: when it began and ended, its CPU time and peak memory."""

import json
import re
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

from benchmarks.load import family
from tests.support.engine import EngineProcess
from tests.support.waiting import until

HERE = Path(__file__).parent


def start_script(name, prefix=(), **options):
    command = [*prefix, sys.executable, HERE / name]
    for key, value in options.items():
        command += [
            f"--{key.replace('_', '-')}",
            *map(str, value if type(value) is list else [value]),
        ]
    # Started by a shell, because a child's peak memory begins at its parent's.
    return subprocess.Popen(["sh", "-c", '"$@"; exit $?', "sh", *command], stdout=subprocess.PIPE)


def result_of(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return json.loads(printed)


def script(name, **options):
    return result_of(start_script(name, **options))


def cpu_seconds(pid):
    return sum(sum(process.cpu_times()[:2]) for process in family(pid))


def peak_megabytes(pid):
    texts = (Path(f"/proc/{process.pid}/status").read_text() for process in family(pid))
    return sum(int(text.partition("VmHWM:")[2].split()[0]) for text in texts) >> 10


def until_idle(pid):
    """Wait for a quarter of a second in which the process and its children hardly work."""

    def is_idle():
        before = cpu_seconds(pid)
        time.sleep(0.25)
        return cpu_seconds(pid) - before < 0.035

    until(is_idle, 120, 0)


def drain_with_ruleweir(
    rabbit, directory, rules, count, *, options=(), before=None, during=None, prefix=(), url=None
):
    """As with the scripts, imports are over before the clock starts, and connecting is not.

    `count` is how many messages reach a run. `before` and `during` are given the engine.
    """
    with closing(EngineProcess(directory, url or rabbit.url)) as engine:
        engine.command[:0] = prefix
        engine.options += options
        engine.put([one | {"Status": "Stopped"} for one in rules], "bench.json")
        pid = engine.start().process.pid
        until_idle(pid)
        before and before(engine)
        cpu, seen, rest, deadline = cpu_seconds(pid), 0, "", time.monotonic() + 300
        with engine.log_file.open() as log:
            log.read()
            engine.put(rules, "bench.json")
            during and during(engine)
            while seen < count:
                assert time.monotonic() < deadline, engine.log[-2000:]
                time.sleep(0.1)
                lines, _, rest = (rest + log.read()).rpartition("\n")
                seen += sum(map(int, re.findall(r'run.completed.*"messages":(\d+)', lines)))
        figures = {"cpu": cpu_seconds(pid) - cpu, "memory": peak_megabytes(pid)}
        engine.stop()
        edges = engine.events("rule.loaded")[-1], engine.events("run.completed")[-1]
    began, ended = (datetime.fromisoformat(event["time"]).timestamp() for event in edges)
    return figures | {"began": began, "ended": ended}


def rate(count, figures):
    return count / (figures["ended"] - figures["began"])
