"""Run an action or a rule in your own test, with no broker."""

import asyncio
import inspect
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from ruleweir.action import Action, Batch, Bodies, Context, Result
from ruleweir.adapters.memory import MemoryBroker, MemoryState
from ruleweir.local.offline import Outcome, run_offline
from ruleweir.rules.catalog import action_class
from ruleweir.rules.files import choose_rule, load_document, load_file

__all__ = ["Bodies", "MemoryState", "Outcome", "make_context", "run_action", "run_rule"]


def make_context(**fields: Any) -> Context:
    """Any field of `Context` may be given. What it publishes is in `context.broker.published`."""
    run = secrets.token_hex(4)
    usual: dict[str, Any] = {
        "rule": "test",
        "run_id": run,
        "idempotency_key": f"{run}-0",
        "logical_time": datetime.now(UTC),
    }
    usual |= {"state": MemoryState(), "broker": MemoryBroker(iter(()))}
    return Context(**usual | fields)


def run_action(
    action: str | type[Action[Any]],
    parameters: Mapping[str, Any] | None = None,
    messages: Batch | Sequence[Any] = (),
    *,
    immediate: bool = False,
    **context: Any,
) -> Result:
    """Call an action once. A message is `bytes`, or a value to send as JSON. Errors are raised."""
    kind = action_class(action) if isinstance(action, str) else action
    batch = messages if isinstance(messages, Batch) else Bodies(list(map(_body, messages)))
    batch.one_by_one = batch.one_by_one or immediate
    given = make_context(**context)
    if kind.takes_rows and not len(batch) and given.payload is not None:
        batch = Bodies.of(given.payload)
    with closing(kind(kind.Settings.model_validate(dict(parameters or {})))) as built:
        answer: Any = built.run(given, batch)
        answer = asyncio.run(answer) if inspect.iscoroutine(answer) else answer
    return answer if isinstance(answer, Result) else Result(answer or "")


def run_rule(
    rule: Mapping[str, Any] | str | Path, messages: Iterable[Any] = (), *, name: str = ""
) -> Outcome:
    """Run a rule, or a rule file, in the real engine, until all the messages are handled.

    Its actions are really performed, except that what it publishes is only collected. A rule with
    a trigger is triggered once, after the messages. The first failed attempt is raised.
    """
    loaded = (
        load_document(dict(rule), "rule") if isinstance(rule, Mapping) else load_file(Path(rule))
    )
    definition = choose_rule(loaded, name)
    bodies = list(map(_body, messages))
    return run_offline(
        definition.document, iter([bodies] * bool(bodies)), lambda _: None, definition.base
    )


def _body(message: Any) -> bytes:
    return message if isinstance(message, bytes) else msgspec.json.encode(message)
