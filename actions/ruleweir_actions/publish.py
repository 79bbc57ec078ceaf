"""`PublishAction`."""

import asyncio
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field

from ruleweir.action import (
    Action,
    ActionSettings,
    BadMessage,
    Batch,
    Context,
    Message,
    Outgoing,
    Result,
    Route,
    example,
    with_hops,
)
from ruleweir.language.expressions import MESSAGE_NAMES, Scope
from ruleweir.language.fields import AmqpName, Templated, choice
from ruleweir.language.json_text import write_json
from ruleweir.language.rule_model import fault
from ruleweir.language.templates import Template, required
from ruleweir.model import envelope
from ruleweir_actions.calls import Call, Caller, no_message_to_blame, run_scope, run_summary


class PublishSettings(ActionSettings):
    """Publish each message, or the run summary, to the engine's own RabbitMQ."""

    model_config = example({"exchange": "billing", "topic": "order.{body.country}"})

    exchange: AmqpName = Field(
        "", description="The exchange. Without one, `topic` is the name of a queue."
    )
    topic: Templated = Field(
        Template(""),
        description="A template for the routing key. By default each message keeps its own.",
    )
    send: Annotated[
        Literal["messages", "summary"], choice("something to send", "messages", "summary")
    ] = Field(
        "messages",
        description="What to publish. A run with no messages always publishes its summary.",
    )

    def contradictions(self) -> list[Any]:
        text = "with no exchange, this must name a queue. Add one or the other."
        return [] if self.exchange or self.topic else [fault(("topic",), text)]


class PublishAction(Action[PublishSettings]):
    Settings = PublishSettings

    def __init__(self, settings: PublishSettings) -> None:
        super().__init__(settings)
        self._caller = Caller([settings.topic])

    @classmethod
    def target(cls, settings: PublishSettings) -> Hashable:
        return settings.exchange

    @classmethod
    def routes(cls, settings: PublishSettings) -> Sequence[Route]:
        return [Route(settings.exchange, settings.topic, settings.send == "messages")]

    async def check(self, context: Context) -> str:
        exchange = self.settings.exchange
        await context.broker.publish(exchange, [], mandatory=True)
        return f'the exchange "{exchange or "amq.default"}" may be published to'

    async def run(self, context: Context, batch: Batch) -> Result:
        exchange, scope = self.settings.exchange, run_scope(context, batch)
        if self.settings.send == "summary" or not len(batch):
            with no_message_to_blame():
                key, body = self._key(scope), write_json(run_summary(scope))
            properties = with_hops(envelope.json_properties(context.idempotency_key), context.hops)
            summary = Outgoing(key, body, properties)
            await context.broker.publish(exchange, [summary], mandatory=True)
            return Result(f'published to "{exchange}" with the key "{key}"')

        topic, shared_key = self.settings.topic, cache(lambda: self._key(scope))
        is_shared = bool(topic) and topic.names.isdisjoint(MESSAGE_NAMES)

        def forwarded(call: Call, message: Message) -> Outgoing:
            if is_shared:
                key = shared_key()
            else:
                key = self._key(call.scope) if topic else _checked(message.routing_key)
            own = envelope.forwarded_properties(message.envelope, message.body, call.key)
            return Outgoing(key, message.body, with_hops(own, context.hops))

        with self._caller.resumable.progress(context) as progress:
            build = self._caller.build_each
            parts = (
                (chunk.numbers[-1], build(context, batch, chunk, progress, forwarded))
                for chunk in batch.chunks()
            )
            while part := await asyncio.to_thread(next, parts, None):
                last, outgoing = part
                await context.broker.publish(exchange, list(outgoing.values()), mandatory=True)
                progress.advance(context, last, "")
            count = len(batch) - len(progress.rejected)
            return Result(f'forwarded {count} to "{exchange}"', progress.rejected)

    def _key(self, scope: Scope) -> str:
        return _checked(self.settings.topic.render(scope, required))


def _checked(key: str) -> str:
    """Refuse a key that AMQP cannot carry. A message's own key grows if it is not UTF-8."""
    if len(key.encode()) > 255:
        raise BadMessage("the routing key would be over 255 bytes")
    return key
