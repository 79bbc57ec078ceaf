"""The stored rules that this process cannot load."""

from collections.abc import Callable

from ruleweir import log
from ruleweir.errors import InvalidRule
from ruleweir.model import Change, StoredRule


class RefusedRules:
    """One that no other node can run either is stranded, and only then has a problem to show."""

    def __init__(self) -> None:
        self._rules: dict[str, tuple[StoredRule, InvalidRule]] = {}
        self._stranded: dict[str, str] = {}
        """With why."""

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(self._rules)

    def add(self, stored: StoredRule, invalid: InvalidRule) -> None:
        log.error("rule.unloadable", rule=stored.name, reason=invalid)
        self._rules[stored.key] = (stored, invalid)

    def discard(self, key: str) -> None:
        self._rules.pop(key, None)

    def is_stranded(self, key: str) -> bool:
        return key in self._stranded

    def is_left_to_others(self, key: str) -> bool:
        return key in self._rules and key not in self._stranded

    def names_that_should_run(self) -> set[str]:
        stranded = (rule for key, (rule, _) in self._rules.items() if key in self._stranded)
        return {rule.name for rule in stranded if rule.status == "Running"}

    def review(self, others_can_take: Callable[[str], bool]) -> Change:
        """Returns the problems that have come and gone."""
        stranded = {
            key: str(invalid)
            for key, (_, invalid) in self._rules.items()
            if not others_can_take(key)
        }
        texts = dict.fromkeys(self._stranded, "") | stranded
        problems = {
            (key, 0): text for key, text in texts.items() if self._stranded.get(key) != text
        }
        self._stranded = stranded
        return Change(problems=problems)
