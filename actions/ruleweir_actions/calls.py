"""For actions that call something outside: once for each message, or once for the run."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ruleweir.action import BadMessage, Batch, Context, Message, NeedsAttention, Result, Resumable
from ruleweir.language.expressions import MESSAGE_NAMES, Scope
from ruleweir.language.templates import Template
from ruleweir.model import to_iso, to_millis
from ruleweir.records.messages import scope_reader


class Call(NamedTuple):
    scope: Scope
    """What its templates can use."""
    key: str
    """The same each time that this call is repeated."""
    message: Message | None


def run_scope(context: Context, batch: Batch) -> Scope:
    """Its names are those of `templates.RUN_NAMES`."""
    epoc = to_millis(context.logical_time)
    return {
        "rule": context.rule,
        "run": context.run_id,
        "epoc": epoc,
        "date": to_iso(epoc)[:10],
        "time": to_iso(epoc),
        "count": len(batch),
        "owner": context.owner,
        "callbackReference": context.callback_reference,
        "payload": context.payload,
        "properties": dict(context.properties),
        "events": [event.public() for event in context.events],
        "paths": [event.path for event in context.events if event.path],
        "results": [{"text": result.text, "data": result.data} for result in context.results],
        "error": context.failure and context.failure.reason,
    }


def run_summary(scope: Scope) -> dict[str, Any]:
    """The run as one JSON object, for telling others about it. What is empty is left out."""
    names = (
        "rule",
        "run",
        "count",
        "owner",
        "callbackReference",
        "properties",
        "events",
        "results",
        "error",
    )
    summary = {name: scope[name] for name in names if scope[name]} | {"logicalTime": scope["time"]}
    return summary if scope["payload"] is None else summary | {"payload": scope["payload"]}


class Caller:
    """It calls once for each message under `immediate`, or if a template speaks of a message."""

    def __init__(self, templates: Iterable[Template]) -> None:
        names = {name for template in templates for name in template.names}
        self._speaks_of_messages = not names.isdisjoint(MESSAGE_NAMES)
        self._read = scope_reader(names, exact=True)
        self._resumable = Resumable()

    def is_per_message(self, batch: Batch) -> bool:
        return bool(len(batch)) and (batch.one_by_one or self._speaks_of_messages)

    def for_message(self, context: Context, shared: Scope, message: Message) -> Call:
        """Raises `BadMessage` if a template needs a body that is not JSON."""
        scope = (
            shared | self._read(message.body, message.envelope)
            if self._speaks_of_messages
            else shared
        )
        return Call(scope, f"{context.idempotency_key}-{message.number}", message)

    def each(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        shared = run_scope(context, batch)
        return self._resumable.each(
            context, batch, lambda message: perform(self.for_message(context, shared, message))
        )

    def once(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        try:
            return Result(perform(Call(run_scope(context, batch), context.idempotency_key, None)))
        except BadMessage as error:
            raise NeedsAttention(str(error)) from None  # There is no one message to blame.

    def call(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        return (self.each if self.is_per_message(batch) else self.once)(context, batch, perform)
