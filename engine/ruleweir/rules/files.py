"""From a file's bytes to rules, or to every fault in them."""

import errno
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from pydantic import ValidationError

from ruleweir.core.triggers import find_ring
from ruleweir.errors import Fault, InvalidRule, Refused
from ruleweir.language.rule_model import JsonObject, Place, explain, refuse
from ruleweir.language.secrets import mask
from ruleweir.model import rule_key
from ruleweir.rules.rule import Rule
from ruleweir.rules.transforms import files_named

LARGEST_FILE = 16 * 2**20
DEEPEST = 64
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"|(NaN|Infinity|\d[eE]\+?\d{3}|\d{300})')
_in_use: WeakValueDictionary[str, Rule] = WeakValueDictionary()


@dataclass(frozen=True)
class Definition:
    """A valid rule, with the JSON that it was written as and the file that it came from."""

    rule: Rule
    document: dict[str, Any]
    source: str
    base: str
    """The directory that its relative paths start from."""


def rule_files(directory: Path) -> Iterator[Path]:
    """The `.json` files below a directory, less hidden ones and editors' temporary files."""
    with os.scandir(directory) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith((".", "#", "~")):
            continue
        if _is_directory(entry):
            # A link to a directory is followed, as in a ConfigMap, unless it leads back up.
            if not (
                entry.is_symlink() and directory.resolve().is_relative_to(Path(entry).resolve())
            ):
                yield from rule_files(Path(entry))
        elif entry.name.lower().endswith(".json") and (entry.is_symlink() or entry.is_file()):
            yield Path(entry)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        if error.errno != errno.ELOOP:
            raise  # It may hold rules, which must not be taken for removed.
        return False


def check_paths(paths: Iterable[Path]) -> tuple[list[Definition], list[Fault]]:
    """The good rules and every fault, in files and directories that would run together."""
    definitions, (files, faults) = [], _files_in(paths)
    for file in files:
        try:
            definitions += load_file(file)
        except InvalidRule as invalid:
            faults += invalid.faults
    lookups = lookup_files(definitions)
    faults = [one for one in faults if os.path.abspath(one.source) not in lookups]
    by_name = {definition.rule.name: definition for definition in definitions}
    hears = {name: definition.rule.hears() for name, definition in by_name.items()}
    if any(hears.values()):
        says = {name: definition.rule.says() for name, definition in by_name.items()}
        if ring := find_ring(hears, says):
            faults.append(ring_fault(ring, by_name[ring[0]].source))
    return definitions, faults + name_clashes(definitions)


def lookup_files(definitions: Iterable[Definition]) -> set[str]:
    """The tables that these rules read. One that ends in `.json` is not a broken rule file."""
    transforms = (spec for one in definitions for spec in one.rule.transforms().values())
    return {os.path.abspath(path) for spec in transforms for path in spec.lookups.values()}


def documents_in(paths: Iterable[Path]) -> list[tuple[Any, str, str]]:
    """Each rule as unchecked JSON, with its file and its place in that."""
    found, (files, faults) = [], _files_in(paths)
    if faults:
        raise InvalidRule(faults)
    for file in files:
        document = parse_json(_read(file, str(file)), str(file))
        if isinstance(document, list):
            found += [(item, str(file), f"[{at}]") for at, item in enumerate(document)]
        else:
            found.append((document, str(file), ""))
    lookups = {
        os.path.abspath(Path(source).parent / str(holder[key]))
        for document, source, _ in found
        for _, holder, key in files_named(document)
    }
    return [one for one in found if os.path.abspath(one[1]) not in lookups]


def _files_in(paths: Iterable[Path]) -> tuple[list[Path], list[Fault]]:
    files: dict[Path, Path] = {}
    faults = []
    for path in paths:
        found = list(rule_files(path)) if path.is_dir() else [path]
        if not found:
            faults.append(Fault(str(path), "", "it holds no rule file. Their names end in .json."))
        files.update((file.absolute(), file) for file in found)
    return list(files.values()), faults


def load_file(path: Path, source: str = "") -> list[Definition]:
    source = source or str(path)
    return load_bytes(_read(path, source), source, str(path.absolute().parent))


def _read(path: Path, source: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(LARGEST_FILE + 1)
    except OSError as error:
        _refuse(source, "", f"it cannot be read: {error.strerror}. Check the path and its mode.")


def choose_rule(definitions: list[Definition], name: str) -> Definition:
    """The one rule of a file that has this name; with no name, its only rule."""
    chosen = [one for one in definitions if not name or one.rule.key == rule_key(name)]
    if len(chosen) != 1:
        names = ", ".join(f'"{one.rule.name}"' for one in definitions[:20]) or "no rule"
        raise Refused(f"the file holds {names}. Choose one with --name.")
    return chosen[0]


def choose_receiver(definitions: list[Definition], name: str) -> Definition:
    """As `choose_rule`, but with no name it also takes the only rule that has an input."""
    receivers = [one for one in definitions if one.rule.input]
    return choose_rule(receivers if len(receivers) == 1 and not name else definitions, name)


def load_bytes(data: bytes, source: str, base: str = "") -> list[Definition]:
    return load_document(parse_json(data, source), source, base)


def load_document(document: Any, source: str, base: str = "") -> list[Definition]:
    """Validate one rule or a list of them. Raises `InvalidRule` with every fault."""
    if not isinstance(document, dict | list):
        _refuse(source, "", "this is not a rule. A file holds one object, or a list of them.")
    listed = isinstance(document, list)
    definitions, faults = [], []
    items: Any = document if listed else [document]
    for at, item in enumerate(items):
        try:
            definitions.append(Definition(_validated(item, base), item, source, base))
        except ValidationError as error:
            faults += faults_of(error, source, (at,) if listed else ())
    faults += name_clashes(definitions)
    if faults:
        raise InvalidRule(faults)
    return definitions


def _validated(document: Any, base: str) -> Rule:
    """Validate a rule, or reuse an equal one, so an edit to a file of thousands stays quick."""
    text = f"{base}{document!r}"
    if (rule := _in_use.get(text)) is None:
        rule = Rule.model_validate(document, context={"base": base})
        if "${" not in text:
            _in_use[text] = rule
    return rule


def ring_fault(ring: list[str], source: str) -> Fault:
    chain = " → ".join(f'"{name}"' for name in ring)
    text = f"these rules would trigger each other for ever: {chain}. Change one of their triggers."
    return Fault(source, "schedule", text)


def faults_of(error: ValidationError, source: str, under: Place = ()) -> list[Fault]:
    return [
        Fault(source, place_text(found["loc"]), mask(found["msg"]), found["type"] == "unset")
        for found in refuse(*explain(error, under)).errors()
    ]


def name_clashes(definitions: Iterable[Definition]) -> list[Fault]:
    by_key = defaultdict(list)
    for definition in definitions:
        by_key[definition.rule.key].append(definition)
    return [
        name_clash(other.rule.name, other.source, first.source)
        for first, *others in by_key.values()
        for other in others
    ]


def name_clash(name: str, source: str, other_source: str) -> Fault:
    where = "this file" if source == other_source else other_source
    text = f'"{name}" is also the name of a rule in {where}. Rename or remove one of them.'
    return Fault(source, "RuleName", text)


def parse_json(data: bytes, source: str, largest: int = LARGEST_FILE) -> Any:
    if len(data) > largest:
        size = f"{largest >> 20} MiB" if largest >> 20 else f"{largest >> 10} KiB"
        _refuse(source, "", f"it is over {size}. Split it, or make it smaller.")
    if not data.strip():
        _refuse(source, "", "it is empty. Write JSON in it, or remove it.")
    too_deep = f"it is nested more than {DEEPEST} levels deep. Flatten it."
    try:
        document = json.loads(data, object_pairs_hook=JsonObject.of)
        if _depth(document) > DEEPEST:
            _refuse(source, "", too_deep)
        json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    except json.JSONDecodeError as error:
        _refuse(source, f"line {error.lineno}, column {error.colno}", _syntax_advice(error))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        _refuse(source, f"line {line}", "this is not UTF-8 text. Save the file as UTF-8.")
    except UnicodeEncodeError:
        _refuse(source, "", "a string holds half of a surrogate pair, such as \\ud800. Remove it.")
    except RecursionError:
        _refuse(source, "", too_deep)
    except InvalidRule:
        raise
    except ValueError:
        odd = (found for found in _TOKEN.finditer(data) if found[1])
        place = next((f"line {data.count(10, 0, found.start()) + 1}" for found in odd), "")
        _refuse(source, place, "a number is NaN, infinite or far too long. Write a plain one.")
    return document


def _syntax_advice(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip()
    if not after:
        advice = "The file ends too early: close each open bracket."
    elif (before.endswith(",") and after[0] in "]}") or "trailing comma" in error.msg:
        advice = "Remove the comma before the closing bracket."
    elif after.startswith("```"):
        advice = "Remove the Markdown fence around it."
    elif after.startswith(("//", "/*", "#")):
        advice = 'JSON has no comments: use "RuleDescription".'
    elif after[0] in "'\u2018\u2019\u201c\u201d":
        advice = 'Use straight double quotes: ".'
    elif error.msg == "Extra data":
        advice = "Put several rules in a list: [ {…}, {…} ]."
    elif not after[0].isprintable() or error.doc[error.pos].isspace():
        advice = f"Remove the invisible character U+{ord(error.doc[error.pos]):04X}."
    else:
        advice = "Check the commas, quotes and brackets there."
    return f"this is not valid JSON ({error.msg.removesuffix(' at')}). {advice}"


def _depth(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def place_text(steps: Place) -> str:
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return mask(text.removeprefix("."))


def _refuse(source: str, place: str, text: str) -> NoReturn:
    raise InvalidRule([Fault(source, place, text)]) from None
