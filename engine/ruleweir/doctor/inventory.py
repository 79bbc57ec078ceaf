"""The store, and the rules whose inputs and targets are to be checked."""

from contextlib import closing
from pathlib import Path

from ruleweir.adapters.state import StateDirectory
from ruleweir.doctor.findings import Finding
from ruleweir.errors import InvalidRule, NotFound
from ruleweir.language.secrets import mask
from ruleweir.language.wording import plural
from ruleweir.model import ENGINE, Lifecycle, StoredRule
from ruleweir.rules.files import check_paths, load_document, rule_files
from ruleweir.rules.queues import UNREAD, queues_of, unread
from ruleweir.rules.rule import Rule
from ruleweir.service import Service, open_service


class RuleInventory:
    """What `doctor` learns about the rules. Call `open_store` first, and then `load_rules`."""

    def __init__(self) -> None:
        self.rules: list[Rule] = []
        self.faults: list[str] = []
        """Faults in rules. An unset variable is one, since checks need the engine's environment."""
        self.notices: list[Finding] = []
        """The notices, as findings that pass, since a notice stops no rule."""
        self.unread: dict[str, str] = {}
        """The queues that no rule reads, each with the name of the rule that left it."""
        self._stored: list[StoredRule] = []

    def open_store(self, state: Path, url: str) -> str:
        if url:
            from ruleweir.adapters.store.postgres import Postgres

            StateDirectory(state).membership(url)
            with closing(Postgres(url)) as database:
                database.clock()
        try:
            with open_service(state) as service:
                found = [snapshot.rule for snapshot in service.store.snapshots()]
                self.notices = _notices(service, found)
                self.unread = _unread(service.store.rules_since(0)[1])
        except NotFound:
            if url:
                return f"it answers, and {state} joins it at the first start"
            return f"{state} holds no store yet. The first `ruleweir run` makes one"
        self._stored = [rule for rule in found if rule.lifecycle is Lifecycle.ACTIVE]
        return f"it opens, and holds {plural(len(self._stored), 'rule')}"

    def load_rules(self, directory: Path | None) -> str:
        if directory is None:
            self._load_stored()
        elif not directory.is_dir():
            raise NotFound(f"{directory} is not a directory. Give the one with the rule files.")
        elif any(rule_files(directory)):  # The engine runs on an empty one too.
            definitions, faults = check_paths([directory])
            stored = {rule.name_key: rule for rule in self._stored}
            self.rules = [
                rule.as_stored(stored[rule.name_key]) if rule.name_key in stored else rule
                for rule in (definition.rule for definition in definitions)
            ]
            self.faults = [mask(str(fault)) for fault in faults]
        return f"{plural(len(self.rules), 'rule')} loaded from {directory or 'the store'}"

    def _load_stored(self) -> None:
        for stored in self._stored:
            source = stored.source or f'"{stored.name}"'
            try:
                (definition,) = load_document(stored.definition, source, stored.base)
                self.rules.append(definition.rule.as_stored(stored))
            except InvalidRule as invalid:
                self.faults += [mask(str(fault)) for fault in invalid.faults]


def _notices(service: Service, rules: list[StoredRule]) -> list[Finding]:
    names = {rule.key: [rule.name] for rule in rules}
    names[ENGINE] = []
    return [
        Finding(
            "notice",
            True,
            f"{one.text} ({one.count:,} so far)" if one.count else one.text,
            names[key],
        )
        for key, notices in service.notices_of(list(names)).items()
        for one in notices
        if one.kind != UNREAD  # Those are counted afresh.
    ]


def _unread(rules: list[StoredRule]) -> dict[str, str]:
    names = {rule.key: rule.name for rule in rules}
    queues = unread({rule.key: queues_of(rule) for rule in rules})
    return {queue: names[key] for queue, key in queues.items()}
