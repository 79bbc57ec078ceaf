"""For actions that call something outside: once for each message, or once for the run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from ruleweir.action import (
    BadMessage,
    Batch,
    BatchProgress,
    Context,
    Message,
    NeedsAttention,
    Result,
    Resumable,
)
from ruleweir.language.expressions import MESSAGE_NAMES, Scope
from ruleweir.language.templates import Template
from ruleweir.model import to_iso, to_millis
from ruleweir.records.messages import scope_reader

T = TypeVar("T")


class Call(NamedTuple):
    """One call to the outside, for one message or for a whole run."""

    scope: Scope
    """What its templates can use."""
    key: str
    """The same each time that this call is repeated."""
    message: Message | None


def run_scope(context: Context, batch: Batch) -> Scope:
    """The values that a run gives its templates, under the names in `templates.RUN_NAMES`."""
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
    names = ("rule", "run", "count", "owner", "callbackReference", "properties", "events")
    summary = {name: scope[name] for name in (*names, "results", "error") if scope[name]}
    summary["logicalTime"] = scope["time"]
    return summary if scope["payload"] is None else summary | {"payload": scope["payload"]}


class Caller:
    """Makes a call for each message if the rule is `immediate` or a template uses a message.

    Otherwise it makes one call for the whole run.
    """

    def __init__(self, templates: Iterable[Template]) -> None:
        names = {name for template in templates for name in template.names}
        self._uses_messages = not names.isdisjoint(MESSAGE_NAMES)
        self._read = scope_reader(names, exact=True)
        self.resumable = Resumable()

    def is_per_message(self, batch: Batch) -> bool:
        return bool(len(batch)) and (batch.one_by_one or self._uses_messages)

    def each(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        shared = run_scope(context, batch)
        return self.resumable.each(
            context, batch, lambda message: perform(self._call_for(context, shared, message))
        )

    def once(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        with no_message_to_blame():
            return Result(perform(Call(run_scope(context, batch), context.idempotency_key, None)))

    def call(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        return (self.each if self.is_per_message(batch) else self.once)(context, batch, perform)

    def build_each(
        self,
        context: Context,
        shared: Scope,
        messages: Iterable[Message],
        progress: BatchProgress,
        build: Callable[[Call, Message], T],
    ) -> dict[int, T]:
        """Build what to send for each unsettled message, by number, and reject the bad ones."""
        built = {}
        for message in messages:
            if message.number > progress.through:
                try:
                    built[message.number] = build(self._call_for(context, shared, message), message)
                except BadMessage as error:
                    progress.rejected[message.number] = str(error)
        return built

    def _call_for(self, context: Context, scope: Scope, message: Message) -> Call:
        """Raises `BadMessage` if a template needs a body that is not JSON."""
        if self._uses_messages:
            scope = scope | self._read(message.body, message.envelope)
        return Call(scope, f"{context.idempotency_key}-{message.number}", message)


@contextmanager
def no_message_to_blame() -> Iterator[None]:
    """Turn `BadMessage` into a fault of the run, around a call that is for no single message."""
    try:
        yield
    except BadMessage as error:
        raise NeedsAttention(str(error)) from None
