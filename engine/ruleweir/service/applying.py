"""Giving rules their texts and names, and checking beforehand whether that would be refused."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ruleweir.errors import Conflict, Fault, InvalidRule, Refused
from ruleweir.model import Lifecycle, StoredRule
from ruleweir.replies import Applied
from ruleweir.service.base import ServiceBase

if TYPE_CHECKING:
    from ruleweir.rules.files import Definition


class ApplyService(ServiceBase):
    def apply(
        self,
        definitions: Sequence["Definition"],
        *,
        renames: str = "",
        versions: Sequence[int] = (),
        revive: bool = False,
    ) -> list[Applied]:
        """Create or update rules: all of them, or none.

        With `renames`, the one definition is the new text, and name, of the rule of that name.
        With `versions`, each rule must still have its version there, where 0 stands for no rule,
        and must not be archived unless `revive` is set.
        """
        from ruleweir.rules.stored import defined

        if versions and len(versions) != len(definitions):
            raise Refused("give one version for each rule, in their order. A new rule's is 0.")
        by_key, now = self._planned(definitions, renames), self.clock()
        expected = dict(zip(by_key, versions, strict=False))
        applied: list[Applied] = []

        def revise(key: str, old: StoredRule | None) -> StoredRule:
            if old and old.belongs_to_a_file:
                raise InvalidRule([_file_fault(old, by_key[key].source)])
            if key in expected:  # In the store's transaction, so that only one writer wins.
                _require_version(old, by_key[key].rule.name, expected[key], revive=revive)
            new = defined(old, by_key[key], "", now, key)
            if old is None or old.lifecycle is Lifecycle.DELETED:
                applied.append(Applied(new.name, "created", new.version))
            elif old.name_key != new.name_key:
                applied.append(Applied(new.name, "renamed", new.version))
            else:
                applied.append(
                    Applied(new.name, "unchanged" if new == old else "updated", new.version)
                )
            return new

        self.store.revise_rules(by_key, revise)
        return applied

    def check(
        self, definitions: Sequence["Definition"], *, renames: str = "", in_file: bool = False
    ) -> list[str]:
        """Raise what `apply` would. Return the name of the rule that each one replaces, or "".

        With `in_file`, the rule `renames` may belong to a file, as the text is meant for that file.
        """
        if not definitions:
            raise InvalidRule([Fault("", "", "this list holds no rule. Write one in it.")])
        found = list(map(self.store.rule, self._planned(definitions, renames)))
        faults = [
            _file_fault(old, "", f"[{at}]." * (len(found) > 1))
            for at, old in enumerate(found)
            if old and old.belongs_to_a_file and not (renames and in_file)
        ]
        if faults:
            raise InvalidRule(faults)
        return [old.name if old else "" for old in found]

    def _planned(
        self, definitions: Sequence["Definition"], renames: str
    ) -> dict[str, "Definition"]:
        """Give each definition its key, and refuse any that would form a ring with stored rules."""
        from ruleweir.rules.files import ring_fault
        from ruleweir.rules.loops import can_be_fed, loops_with_stored
        from ruleweir.rules.stored import defined, ring_among

        keys = [self._key_to_rename(renames, definitions)] if renames else self._keys(definitions)
        by_key, now = dict(zip(keys, definitions, strict=True)), self.clock()
        if any(map(can_be_fed, definitions)):
            kept = {rule.key: rule for rule in self.store.rules_since(0)[1]}
            after = kept | {
                key: defined(kept.get(key), one, "", now, key) for key, one in by_key.items()
            }
            if ring := ring_among(after.values()):
                raise InvalidRule([ring_fault(ring, "")])
            if loops := loops_with_stored(by_key, kept, self.store):
                raise InvalidRule(list(dict.fromkeys(loops.values())))
        return by_key

    def rename(self, name: str, to: str) -> Applied:
        """Rename a rule. It keeps its queue, pending messages, history, dead letters and files."""
        from ruleweir.language.rule_model import fold
        from ruleweir.rules.files import load_document

        snapshot = self._find(name)
        self._require(snapshot, "Running", "Paused", "Stopped", "Created", to="be renamed")
        rule = snapshot.rule
        text = {k: to if fold(k) == fold("RuleName") else v for k, v in rule.definition.items()}
        return self.apply(load_document(text, "", rule.base), renames=name)[0]

    def _key_to_rename(self, name: str, definitions: Sequence["Definition"]) -> str:
        rule = self._find(name).rule
        if len(definitions) != 1:
            raise Refused(f'"{rule.name}" can become only one rule. Apply the others separately.')
        holder = self.store.rule_named(definitions[0].rule.name)
        if holder and holder.key != rule.key:
            raise Refused(f'"{holder.name}" is the name of another rule. Choose a different one.')
        return rule.key

    def _keys(self, definitions: Sequence["Definition"]) -> list[str]:
        """Return the key of the applied rule with each one's `RuleId`, or else with its name."""
        from ruleweir.rules.identities import has_another_id, keys_for, successions

        holders = self.store.rules_named(one.rule.name for one in definitions)
        unmatched = [
            one for one in definitions if has_another_id(holders.get(one.rule.name_key), one)
        ]
        candidates: list[StoredRule] = []
        # One search is quicker than reading every rule, and many searches are slower.
        if len(unmatched) == 1:
            candidates = [one.rule for one in self.store.snapshots(containing=unmatched[0].rule.id)]
        elif unmatched:
            candidates = [one for one in self.store.rules_since(0)[1] if one.status != "Deleted"]
        applied = (rule for rule in candidates if not rule.source)
        continued = successions(definitions, applied, holders)
        return keys_for(
            definitions, continued, holders, lambda key: bool(self.store.rule_names([key]))
        )


def _file_fault(rule: StoredRule, source: str, under: str = "") -> Fault:
    text = f'"{rule.name}" is defined by {rule.source}. Edit that file, or remove it first.'
    return Fault(source, f"{under}RuleName", text)


def _require_version(old: StoredRule | None, name: str, version: int, *, revive: bool) -> None:
    if old is None or old.lifecycle is Lifecycle.DELETED:
        if version:
            raise Conflict(f'"{name}" has been deleted or renamed. To create it, give version 0.')
    elif old.version != version:
        now = f"is at version {old.version}, not {version}" if version else "exists already"
        raise Conflict(f'"{old.name}" {now}. Read it, and apply your change to that text.')
    elif old.lifecycle is Lifecycle.ARCHIVED and not revive:
        raise Conflict(f'"{old.name}" is archived. Set `revive` to make it run again.')
