"""Trying a rule on a file of messages: files are really written, other actions only described."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import msgspec

from ruleweir import log
from ruleweir.errors import BadMessage, Refused, RuleweirError
from ruleweir.language.rule_model import fold, look_up, shown
from ruleweir.language.secrets import mask, mask_definition
from ruleweir.language.templates import verbatim
from ruleweir.local.message_file import read_lines
from ruleweir.local.offline import Outcome, run_offline
from ruleweir.local.publishing import as_protobuf
from ruleweir.model import envelope
from ruleweir.replies import FileSample, Rehearsal, Rejection, RuleStatus
from ruleweir.rules.catalog import action_class
from ruleweir.rules.files import Definition, load_document
from ruleweir.rules.rule import Rule
from ruleweir.rules.schedules import PartitionsSchedule
from ruleweir.service.run_views import run_view

STAND_IN = "LogAction"
_CHOOSING = ("transform", "when", "throttle", "select")
_MOST_SHOWN = 20
_SAMPLE_BYTES = 2**20
_SUBPROCESS_SECONDS = 30
_PLAIN_VARIABLES = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "HOME", "TMPDIR")
_few_at_once = threading.Semaphore(2)


def rehearse(
    document: dict[str, Any],
    base: str,
    messages: Path,
    on_progress: Callable[[RuleStatus], None],
    followers: Sequence[Definition] = (),
) -> tuple[Rehearsal, Outcome]:
    """Run a rule that `with_stand_ins` has rewritten. Also return all that came of it."""
    blanks: list[int] = []
    bodies = _as_sent(load_document(document, "rule", base)[0].rule, read_lines(messages, blanks))
    outcome = run_offline(document, bodies, on_progress, base, followers)
    places = (
        (envelope.delivery_tag(one.envelope), one) for one in outcome.dead_letters[:_MOST_SHOWN]
    )
    rejections = [
        Rejection(place + sum(before < place for before in blanks), letter.reason)
        for place, letter in places
    ]
    runs = [run_view(run, outcome.status.name) for run in outcome.runs]
    rows = first_rows(outcome.files)
    return Rehearsal(outcome.status, runs, rejections, rows, outcome.transforms), outcome


def _as_sent(rule: Rule, groups: Iterator[list[bytes]]) -> Iterator[list[bytes]]:
    """For a protobuf rule, make binary each line that is the JSON form of its message."""
    if rule.reader().message_format != "protobuf":
        return groups

    def encoded(line: bytes) -> bytes:
        try:
            return as_protobuf(rule, line)
        except BadMessage:
            return line  # The engine judges it, and its dead letter names the line.

    return (list(map(encoded, lines)) for lines in groups)


def rehearse_in_subprocess(definition: Definition, messages: str) -> Rehearsal:
    """Rehearse in a separate process, which cannot slow the engine's loop or see its secrets."""
    with _few_at_once, tempfile.TemporaryDirectory(prefix="ruleweir-") as scratch:
        (path := Path(scratch, "messages")).write_text(messages, encoding="utf-8")
        document = with_stand_ins(definition, Path(scratch, "out"), apart=True)
        if "${" in str(document["input"]):
            document["input"] = {"type": "MQ", "MQName": "messages"}
        for holder in (document, *document["actions"]):
            holder["transform"] = _without_variables(holder["transform"])
        plain = {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, path],
                input=msgspec.json.encode(document),
                env=plain | {"TMPDIR": scratch},
                capture_output=True,
                timeout=_SUBPROCESS_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Refused(f"this took over {_SUBPROCESS_SECONDS} s. Try fewer messages.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").replace(f"{scratch}/", "")
        raise Refused(said.strip()[-2000:] or "the trial's process died.")
    return msgspec.json.decode(done.stdout.replace(f"{scratch}/".encode(), b""), type=Rehearsal)


def _without_variables(transform: Any) -> Any:
    """A query could show its parameters, so those that come from the environment are masked."""
    if not isinstance(transform, dict) or not (given := look_up(transform, "parameters")):
        return transform
    masked = {name: "***" if "${env:" in str(value) else value for name, value in given.items()}
    return {key: masked if value is given else value for key, value in transform.items()}


def first_rows(files: list[Path], count: int = _MOST_SHOWN) -> list[dict[str, Any]]:
    for path in files:
        if path.suffix == ".parquet":
            import pyarrow.parquet

            rows, weight = [], 0
            with pyarrow.parquet.ParquetFile(path) as file:
                # One at a time, since a single row may have millions of cells.
                for row in islice(file.iter_batches(1, use_threads=False), count):
                    if (weight := weight + row.nbytes) > _SAMPLE_BYTES:
                        break
                    rows += row.to_pylist()
            return rows
    return []


def _with_files(rehearsal: Rehearsal, files: list[Path], out: Path) -> Rehearsal:
    """Add samples of the files below `out`, so that one dataset's many do not hide another's."""
    import pyarrow.parquet

    datasets: dict[str, list[Path]] = {}
    for path in files:
        if path.suffix == ".parquet" and path.is_file():
            datasets.setdefault(path.relative_to(out).parts[0], []).append(path)
    in_turn = [path for path in chain.from_iterable(zip_longest(*datasets.values())) if path]
    samples = [
        FileSample(
            path.relative_to(out).as_posix(),
            pyarrow.parquet.read_metadata(path).num_rows,
            first_rows([path]),
        )
        for path in sorted(in_turn[:_MOST_SHOWN])
    ]
    return msgspec.structs.replace(rehearsal, files=samples, file_count=len(in_turn))


def with_stand_ins(definition: Definition, out: Path, *, apart: bool = False) -> dict[str, Any]:
    """Return the rule with each action that would reach outside replaced by a description.

    With `apart`, or if the rule writes several, each dataset has its own directory below `out`.
    """
    rule = definition.rule
    if rule.input is None:
        raise Refused(f'"{rule.name}" has no input to try. `ruleweir next` shows when it fires.')
    writers = sum(bool(spec.datasets(rule.name)) for spec in rule.actions)
    document = _harmless(definition, out, apart=apart or writers > 1)
    # The lines are plain UTF-8, however the real senders encode their bodies.
    document["input"] = {
        key: value for key, value in document["input"].items() if fold(key) != "contentencoding"
    }
    if rule.plan:  # The end of the file stands for the trigger.
        document["schedule"] = {"trigger": "periodic", "window": "count", "countsize": 2**53}
    return document


def as_follower(definition: Definition, out: Path) -> Definition:
    """Return a rule that transforms partitions, with stand-ins, and with nothing to wait for."""
    document, given = _harmless(definition, out, apart=True), definition.rule.schedule
    kept = (
        ("trigger", "dataset", "complete")
        if isinstance(given, PartitionsSchedule)
        else ("trigger", "of")
    )
    document["schedule"] = {key: look_up(document["schedule"], key) for key in (*kept, "timezone")}
    return load_document(document, definition.source, definition.base)[0]


def _harmless(definition: Definition, out: Path, *, apart: bool) -> dict[str, Any]:
    rule, actions, uses = definition.rule, [], Counter[Path]()
    written = look_up(definition.document, "actions")
    for spec, text in zip(
        rule.actions, written if isinstance(written, list) else [written], strict=True
    ):
        names = (re.sub(r"[^\w-]+", "_", name) for name in spec.datasets(rule.name) if apart)
        place = out.joinpath(*names)
        uses[place] += 1
        if place != out and uses[place] > 1:  # Unnamed datasets all have the rule's name.
            place = place.with_name(f"{place.name}.{uses[place]}")
        parameters = action_class(spec.type).redirected(dict(spec.parameter), place)
        # As they were written: the parsed ones hold the values of variables.
        choosing = {key: look_up(text, key) for key in _CHOOSING}
        if parameters is None:
            said = verbatim(f"{spec.type} {shown(mask_definition(spec.parameter))}")
            # `{error}` is empty here. It keeps `${env:NAME}` from being read as a reference.
            message = said.replace("${", "${error}{") + " with a batch of {count}"
            actions.append({"type": STAND_IN, "parameter": {"message": message}} | choosing)
        else:
            actions.append({"type": spec.type, "parameter": parameters} | choosing)
    kept = {
        key: look_up(definition.document, key)
        for key in ("RuleName", "input", "when", "dedupe", "transform", "schedule")
    }
    return kept | {"actions": actions}


if __name__ == "__main__":
    log.configure("critical", as_json=False)
    try:
        given = msgspec.json.decode(sys.stdin.buffer.read())
        found, outcome = rehearse(given, "", Path(sys.argv[1]), lambda _: None)
        found = _with_files(found, outcome.files, Path(sys.argv[1]).with_name("out"))
    except RuleweirError as error:
        sys.exit(mask(str(error)))
    sys.stdout.buffer.write(msgspec.json.encode(found))
