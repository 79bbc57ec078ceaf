"""Which stored rule each definition is the new text of, although its name may have changed.

A stored rule's key names its queue, spool, history and files, and never changes. It is made from
the first name that the rule had.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

from ruleweir.language.rule_model import fold, look_up
from ruleweir.model import Lifecycle, StoredRule
from ruleweir.rules.files import Definition

_ORIGIN = ("exchange", "topic", "headers", "MQName")


class _Text(NamedTuple):
    """A rule's JSON, and the file that holds it."""

    document: dict[str, Any]
    source: str

    def id(self) -> str:
        written = look_up(self.document, "RuleId")
        return "" if written is None else str(written).strip()

    def without_name(self) -> str:
        return _canonical({k: v for k, v in self.document.items() if fold(k) != fold("RuleName")})

    def file(self) -> str:
        return self.source

    def origin(self) -> str:
        """Where its runs come from: the messages that it takes, or else its schedule."""
        if isinstance(given := look_up(self.document, "input"), dict):
            return _canonical([look_up(given, key) for key in _ORIGIN])
        return _canonical(look_up(self.document, "schedule"))

    def is_related_to(self, other: "_Text") -> bool:
        """Whether the two rules have the same actions, or take their runs from the same place."""
        mine, theirs = (_canonical(look_up(one.document, "actions")) for one in (self, other))
        return mine == theirs or self.origin() == other.origin()


def successions(
    definitions: Sequence[Definition],
    candidates: Iterable[StoredRule],
    by_name: Mapping[str, StoredRule],
    kept: Collection[str] = (),
) -> dict[int, StoredRule]:
    """Match definitions, by index, to the stored rules that they continue under any name.

    `by_name` holds the stored rules. `kept` has the keys of those that stay as they are.
    """
    texts = {at: _Text(one.document, one.source) for at, one in enumerate(definitions)}
    rules, found = list(candidates), dict[int, StoredRule]()
    # Text and file say nothing about applied rules: applying a copy leaves the original in place.
    kinds = (_Text.id, _Text.without_name, _Text.file)
    for is_active in (True, False):
        for evidence in kinds:
            taken = {rule.key for rule in found.values()}
            free = [
                rule
                for rule in rules
                if rule.key not in taken and (rule.lifecycle is Lifecycle.ACTIVE) == is_active
                if rule.source or evidence is _Text.id
            ]
            left = {at: text for at, text in texts.items() if at not in found}
            found |= _pairs(left, free, evidence) if left and free else {}
    claimants = {one.rule.name_key: at for at, one in enumerate(definitions)}

    def is_overruled(at: int, rule: StoredRule, moving: set[str]) -> bool:
        named = by_name.get(definitions[at].rule.name_key)
        if named and named.key not in moving and named.key not in kept:
            is_deleted = named.lifecycle is Lifecycle.DELETED
            if named.is_defined or not (is_deleted or rule.is_defined):
                return True  # It is an edit of the rule that has this name.
        namesake, old = claimants.get(rule.name_key), _Text(rule.definition, rule.source)
        if namesake is None or namesake in found:
            return False
        if old.id() and old.id() == texts[at].id() != texts[namesake].id():
            return False
        return texts[namesake].is_related_to(old)  # The rule is still there, and this is a copy.

    while True:
        moving = {rule.key for rule in found.values()}
        if not (overruled := [at for at, rule in found.items() if is_overruled(at, rule, moving)]):
            return found
        for at in overruled:
            del found[at]


def keys_for(
    definitions: Sequence[Definition],
    continued: Mapping[int, StoredRule],
    by_name: Mapping[str, StoredRule],
    is_taken: Callable[[str], bool],
) -> list[str]:
    """Return each definition's key: that of the rule it continues, its namesake, or a new one."""
    leaving = {
        rule.key for at, rule in continued.items() if rule.name_key != definitions[at].rule.name_key
    }
    new: dict[str, str] = {}
    used: set[str] = set()

    def key_of(name: str) -> str:
        if (named := by_name.get(name)) and named.key not in leaving:
            return named.key
        if name not in new:
            keys = (f"{name}~{number}" if number > 1 else name for number in count(1))
            new[name] = next(key for key in keys if key not in used and not is_taken(key))
            used.add(new[name])
        return new[name]

    return [
        continued[at].key if at in continued else key_of(one.rule.name_key)
        for at, one in enumerate(definitions)
    ]


def has_another_id(stored: StoredRule | None, definition: Definition) -> bool:
    """Whether the definition has a `RuleId`, and the stored rule does not have that one."""
    own = _Text(definition.document, "").id()
    return bool(own) and not (stored and _Text(stored.definition, "").id() == own)


def _pairs(
    texts: Mapping[int, _Text], rules: list[StoredRule], evidence: Callable[[_Text], str]
) -> dict[int, StoredRule]:
    """Pair each definition with the one rule that shares its evidence, if no other has it too."""
    new, old = defaultdict(list), defaultdict(list)
    for at, text in texts.items():
        new[evidence(text)].append(at)
    for rule in rules:
        old[evidence(_Text(rule.definition, rule.source))].append(rule)
    alone = (shared for shared in new if shared and len(new[shared]) == len(old[shared]) == 1)
    pairs = ((new[shared][0], old[shared][0]) for shared in alone)
    return {at: rule for at, rule in pairs if _may_continue(texts[at], rule)}


def _may_continue(text: _Text, rule: StoredRule) -> bool:
    old = _Text(rule.definition, rule.source)
    if text.id() and old.id():
        if text.id() != old.id():
            return False
        # An id that is copied from a template, or used again later, proves little by itself.
        if rule.belongs_to_a_file:
            return True
    return text.is_related_to(old)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
