"""A rule as the store keeps it."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, structs

from ruleweir.model.events import Subject
from ruleweir.model.stamps import rule_key


class Lifecycle(StrEnum):
    ACTIVE = "active"
    REMOVED = "removed"
    ARCHIVED = "archived"
    DELETED = "deleted"


class StoredRule(Struct, frozen=True):
    """A rule's last good text, with its `${env:…}` references unresolved."""

    key: str
    """Its identity, which a rename does not change."""
    name: str
    definition: dict[str, Any]
    source: str
    """The file that defines it. Empty if it came by `apply`."""
    version: int
    changed_at: int
    lifecycle: Lifecycle = Lifecycle.ACTIVE
    wanted: str = "Running"
    """The status that the definition asks for."""
    base: str = ""
    """The directory that its relative paths start from."""
    paused: bool = False
    running_since: int = 0
    has_spool: bool = False
    """Whether any version of it had an input."""
    kind: Literal["window", "trigger"] = "window"
    """Whether a window of messages or a trigger makes its runs."""
    timing: str = ""
    """Its schedule in plain words."""
    hears: tuple[Subject, ...] = ()
    """The subjects of the events that trigger it."""
    says: tuple[Subject, ...] = ()
    """The subjects of the events that it raises."""
    shards: int = 1
    """The most shards that any version of it had."""
    files: dict[str, tuple[str, str]] = {}
    """By node, the file in which that node last saw it, and a digest of its text there."""
    former_names: tuple[str, ...] = ()
    """Its earlier names, as `rule_key` gives them. Each works until another rule takes it."""

    @property
    def name_key(self) -> str:
        return rule_key(self.name)

    @property
    def is_defined(self) -> bool:
        """Whether it is active or still in a file, so that no other rule may take its name."""
        return self.lifecycle is Lifecycle.ACTIVE or self.belongs_to_a_file

    @property
    def said_formerly(self) -> tuple[Subject, ...]:
        """The subjects of its events under its former names, which other rules may listen to."""
        return tuple(
            subject._replace(name=former)
            for former in self.former_names
            for subject in self.says
            if subject.name == self.name_key
        )

    @property
    def status(self) -> str:
        if self.lifecycle is not Lifecycle.ACTIVE:
            return self.lifecycle.title()
        return "Paused" if self.paused and self.wanted == "Running" else self.wanted

    @property
    def belongs_to_a_file(self) -> bool:
        return bool(self.source) and self.lifecycle in (Lifecycle.ACTIVE, Lifecycle.ARCHIVED)

    def revised(self, now: int, **changes: Any) -> "StoredRule":
        new = structs.replace(self, **changes)
        started = new.status == "Running" != self.status
        return structs.replace(new, running_since=now) if started else new
