"""For actions that call something outside: once for each message, or once for the run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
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
from ruleweir.language.expressions import MESSAGE_NAMES, Expression, Scope
from ruleweir.language.json_text import write_json
from ruleweir.language.templates import Template
from ruleweir.language.time_placeholders import time_scope
from ruleweir.records.encodings import plain_envelope
from ruleweir.records.messages import JSON_TYPE

T = TypeVar("T")
_BODY = Expression("body")
_NO_ONE_TOPIC = "it is forwarded whole, and its records do not give one topic. Send them apart"


class Call(NamedTuple):
    """One call to the outside, for one message or for a whole run."""

    scope: Scope
    """What its templates can use."""
    key: str
    """The same each time that this call is repeated."""
    message: Message | None


def run_scope(context: Context, batch: Batch) -> Scope:
    """The values that a run gives its templates, under the names in `templates.RUN_NAMES`."""
    times = (context.logical_time, context.period_start, context.period_end)
    return {
        "rule": context.rule,
        "run": context.run_id,
        **time_scope(*times, context.timezone),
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
    if scope["periodStart"] != scope["periodEnd"]:
        summary |= {name: scope[name] for name in ("periodStart", "periodEnd")}
    if (zone := str(scope["timezone"])) != "UTC":
        summary["timezone"] = zone
    return summary if scope["payload"] is None else summary | {"payload": scope["payload"]}


class Caller:
    """Makes a call for each message if the rule is `immediate` or a template uses a message.

    Otherwise it makes one call for the whole run. If a template uses `body`, a message with
    several records gives a call for each, with that record as its body.
    """

    def __init__(self, templates: Iterable[Template]) -> None:
        self._placeholders = [one for template in templates for one in template.placeholders]
        names = {name for placeholder in self._placeholders for name in placeholder.names}
        self._uses_messages = not names.isdisjoint(MESSAGE_NAMES)
        self.resumable = Resumable()

    def is_per_message(self, batch: Batch) -> bool:
        return bool(len(batch)) and (batch.one_by_one or self._uses_messages)

    def each(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        shared = run_scope(context, batch)
        read = batch.reader.scope_reader(self._placeholders, exact=True)
        read_whole = batch.reader.scope_reader([*self._placeholders, _BODY], exact=True)

        def perform_all(message: Message) -> str:
            key = _key_of(context, message)
            if len(scopes := read(message.body, message.envelope)) == 1:
                return perform(Call(shared | scopes[0], key, message))
            text, wrapping = "", plain_envelope(message.envelope, JSON_TYPE)
            for at, scope in enumerate(read_whole(message.body, message.envelope)):
                record = replace(message, body=write_json(scope["body"]), envelope=wrapping)
                text = perform(Call(shared | scope, f"{key}-{at}", record))
            return text

        return self.resumable.each(context, batch, perform_all)

    def once(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        with no_message_to_blame():
            return Result(perform(Call(run_scope(context, batch), context.idempotency_key, None)))

    def call(self, context: Context, batch: Batch, perform: Callable[[Call], str]) -> Result:
        return (self.each if self.is_per_message(batch) else self.once)(context, batch, perform)

    def build_each(
        self,
        context: Context,
        batch: Batch,
        messages: Iterable[Message],
        progress: BatchProgress,
        build: Callable[[Call, Message], T],
    ) -> dict[int, T]:
        """Build what to send for each unsettled message, by number, and reject the bad ones.

        A message is sent whole, so all of its records must give the same result.
        """
        shared, built = run_scope(context, batch), {}
        read = batch.reader.scope_reader(self._placeholders, exact=True)
        for message in messages:
            if message.number > progress.through:
                try:
                    key = _key_of(context, message)
                    if not self._uses_messages:
                        built[message.number] = build(Call(shared, key, message), message)
                        continue
                    scopes = read(message.body, message.envelope)
                    made = [build(Call(shared | one, key, message), message) for one in scopes]
                    if not made or made.count(made[0]) < len(made):
                        raise BadMessage(_NO_ONE_TOPIC)
                    built[message.number] = made[0]
                except BadMessage as error:
                    progress.rejected[message.number] = str(error)
        return built


def _key_of(context: Context, message: Message) -> str:
    return f"{context.idempotency_key}-{message.number}"


@contextmanager
def no_message_to_blame() -> Iterator[None]:
    """Turn `BadMessage` into a fault of the run, around a call that is for no single message."""
    try:
        yield
    except BadMessage as error:
        raise NeedsAttention(str(error)) from None
