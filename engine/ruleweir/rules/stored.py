"""From a definition to what the store keeps of it."""

import json
from collections.abc import Iterable

from ruleweir.core.triggers import find_ring
from ruleweir.model import Lifecycle, StoredRule
from ruleweir.rules.files import Definition, load_document
from ruleweir.rules.rule import Rule

_FORMER_NAMES = 20


def rule_of(stored: StoredRule) -> Rule:
    return load_document(stored.definition, stored.source, stored.base)[0].rule.as_stored(stored)


def has_same_text(stored: StoredRule, definition: Definition) -> bool:
    texts = {json.dumps(one, sort_keys=True) for one in (stored.definition, definition.document)}
    return len(texts) == 1


def defined(
    stored: StoredRule | None, definition: Definition, source: str, now: int, key: str = ""
) -> StoredRule:
    """Return the stored form of a definition. If unchanged, it keeps its version and schedule."""
    rule = definition.rule
    same = stored is not None and has_same_text(stored, definition)
    if stored and same and stored.lifecycle is Lifecycle.ACTIVE:
        return stored.revised(now, source=source, base=definition.base)
    before = stored or StoredRule(key or rule.key, rule.name, {}, source, 0, now, Lifecycle.DELETED)
    names = () if before.lifecycle is Lifecycle.DELETED else (*before.former_names, before.name_key)
    return before.revised(
        now,
        name=rule.name,
        former_names=tuple(name for name in names if name != rule.name_key)[-_FORMER_NAMES:],
        definition=definition.document,
        source=source,
        base=definition.base,
        version=before.version + (not same),
        changed_at=now,
        lifecycle=Lifecycle.ACTIVE,
        wanted=rule.status,
        has_spool=before.has_spool or rule.input is not None,
        shards=max(before.shards, rule.input.shards if rule.input else 1),
        kind="trigger" if rule.plan else "window",
        timing=rule.schedule.describe(),
        hears=rule.hears(),
        says=rule.says(),
    )


def ring_among(rules: Iterable[StoredRule]) -> list[str]:
    active = [rule for rule in rules if rule.lifecycle is Lifecycle.ACTIVE]
    taken = {rule.name_key for rule in active}
    says = {
        rule.name: (*rule.says, *(one for one in rule.said_formerly if one.name not in taken))
        for rule in active
    }
    return find_ring({rule.name: rule.hears for rule in active}, says)
