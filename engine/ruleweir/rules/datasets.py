"""Reaching the dataset that a stored rule writes, outside any run of that rule."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

from ruleweir.action import Context, Dataset
from ruleweir.errors import NotFound, Refused
from ruleweir.language.rule_model import shown
from ruleweir.log.notices import NoticeBoard
from ruleweir.model import rule_key
from ruleweir.model.ports import Store
from ruleweir.rules.actions import ActionSpec
from ruleweir.rules.catalog import action_class
from ruleweir.rules.rule import Rule
from ruleweir.rules.stored import rule_of

T = TypeVar("T")


class WrittenDataset(NamedTuple):
    """A dataset, and the action that writes it."""

    name: str
    place: str
    """Where the action stands in its rule, such as `actions[1]`."""
    spec: ActionSpec
    is_ambiguous: bool
    """Another of the rule's datasets has the same name."""

    @property
    def id(self) -> str:
        return self.place if self.is_ambiguous else self.name


def datasets_of(rule: Rule) -> list[WrittenDataset]:
    named = [
        (name, f"actions[{at}]", spec)
        for at, spec in enumerate(rule.actions)
        for name in spec.datasets(rule.name)
    ]
    uses = Counter(rule_key(name) for name, _, _ in named)
    return [WrittenDataset(*one, uses[rule_key(one[0])] > 1) for one in named]


@contextmanager
def open_dataset(
    store: Store,
    notices: NoticeBoard,
    cancelled: threading.Event,
    rule_name: str,
    dataset: str = "",
    *,
    kind: type[T] = Dataset,  # type: ignore[assignment]
) -> Iterator[tuple[T, Context]]:
    """Build the action of this `kind` that writes a dataset, given by its name or its place."""
    if (stored := store.rule_named(rule_name, or_formerly=True)) is None:
        raise NotFound(f"{shown(rule_name)} is not a rule. `ruleweir list` names them.")
    rule = rule_of(stored)
    spec = _chosen(rule, dataset, kind)
    with closing(action_class(spec.type)(spec.settings())) as action:
        assert isinstance(action, kind)
        yield (
            action,
            Context(
                rule.name,
                "",
                "",
                datetime.now(UTC),
                store,
                cancelled=cancelled,
                stored_as=stored.key,
                notices=notices.of(stored.key),
            ),
        )


def _chosen(rule: Rule, dataset: str, kind: type) -> ActionSpec:
    written = [one for one in datasets_of(rule) if issubclass(action_class(one.spec.type), kind)]
    if not written:
        raise Refused(f'"{rule.name}" writes no Parquet dataset.')
    if rule_key(dataset) in rule.former_names and all(one.name != dataset for one in written):
        dataset = rule.name
    chosen = [one for one in written if not dataset or rule_key(one.name) == rule_key(dataset)]
    chosen = chosen or [one for one in written if one.place == dataset]
    if len(chosen) != 1:
        names = ", ".join(shown(one.id) for one in written)
        raise Refused(f'"{rule.name}" writes the datasets {names}. Name one of them.')
    return chosen[0].spec
