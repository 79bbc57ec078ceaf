"""Reaching the dataset that a stored rule writes, outside any run of that rule."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from ruleweir.action import Context, Dataset
from ruleweir.errors import NotFound, Refused
from ruleweir.language.rule_model import shown
from ruleweir.log.notices import NoticeBoard
from ruleweir.model import rule_key
from ruleweir.model.ports import Store
from ruleweir.rules.catalog import action_class
from ruleweir.rules.stored import rule_of


@contextmanager
def open_dataset(
    store: Store,
    notices: NoticeBoard,
    cancelled: threading.Event,
    rule_name: str,
    dataset: str = "",
) -> Iterator[tuple[Dataset, Context]]:
    if (stored := store.rule_named(rule_name, or_formerly=True)) is None:
        raise NotFound(f"{shown(rule_name)} is not a rule. `ruleweir list` names them.")
    rule = rule_of(stored)
    named = [
        (name, spec)
        for spec in rule.actions
        if issubclass(action_class(spec.type), Dataset)
        for name in spec.datasets(rule.name)
    ]
    if rule_key(dataset) in rule.former_names and all(name != dataset for name, _ in named):
        dataset = rule.name
    chosen = [spec for name, spec in named if not dataset or rule_key(name) == rule_key(dataset)]
    if not named:
        raise Refused(f'"{rule.name}" writes no Parquet dataset.')
    if len(chosen) != 1:
        names = ", ".join(shown(name) for name, _ in named)
        raise Refused(
            f'"{rule.name}" writes the datasets {names}. Name one; each needs its own name.'
        )
    with closing(action_class(chosen[0].type)(chosen[0].settings())) as action:
        assert isinstance(action, Dataset)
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
