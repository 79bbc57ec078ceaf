"""`MqttAction`."""

import threading
from collections.abc import Hashable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ruleweir.action import (
    Action,
    BadMessage,
    Batch,
    Context,
    Message,
    Result,
    Unavailable,
)
from ruleweir.language.json_text import write_json
from ruleweir.language.templates import required
from ruleweir_actions.calls import Call, Caller, run_summary
from ruleweir_actions.mqtt.settings import PORTS, MqttSettings
from ruleweir_actions.servers import Server

if TYPE_CHECKING:
    from ruleweir_actions.mqtt.connection import Connection

_AT_ONCE = 1000


class MqttAction(Action[MqttSettings]):
    Settings = MqttSettings

    def __init__(self, settings: MqttSettings) -> None:
        super().__init__(settings)
        self._server = Server.of(settings.url, PORTS)
        self._caller = Caller([settings.topic])
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    @classmethod
    def target(cls, settings: MqttSettings) -> Hashable:
        return settings.url, settings.ca_file

    def check(self, context: Context) -> str:
        self._publish({})
        return f"{self._server} accepts the login"

    def run(self, context: Context, batch: Batch) -> Result:
        if not len(batch):
            return self._caller.once(context, batch, self._send_summary)

        def outgoing(call: Call, message: Message) -> tuple[str, bytes]:
            return self._topic(call), message.body

        with self._caller.resumable.progress(context) as progress:
            for chunk in batch.chunks():
                messages = (message for message in chunk if message.number > progress.through)
                while some := list(islice(messages, _AT_ONCE)):
                    ready = self._caller.build_each(context, batch, some, progress, outgoing)
                    progress.rejected.update(self._publish(ready))
                    progress.advance(context, some[-1].number, "")
            count = len(batch) - len(progress.rejected)
            return Result(f"published {count} to {self._server}", progress.rejected)

    def _send_summary(self, call: Call) -> str:
        topic = self._topic(call)
        if refused := self._publish({0: (topic, write_json(run_summary(call.scope)))}):
            raise BadMessage(refused[0])
        return f'published to "{topic}" on {self._server}'

    def _topic(self, call: Call) -> str:
        topic = self.settings.topic.render(call.scope, _in_topic)
        if not 0 < len(topic.encode()) <= 65_535:
            raise BadMessage("the topic would be empty, or over 65,535 bytes")
        return topic

    def _publish(self, messages: Mapping[int, tuple[str, bytes]]) -> dict[int, str]:
        """Publish topics and bodies. Return why, by number, the broker will never take some."""
        from ruleweir_actions.mqtt.connection import Connection

        def connection() -> Connection:
            if self._connection is None or self._connection.is_lost:
                self.close()
                self._connection = Connection(self._server, self.settings)
                self._connection.connect()
            return self._connection

        with self._lock:
            try:
                settled = connection().publish(messages, singly=False)
                while rest := {n: one for n, one in messages.items() if n not in settled}:
                    settled |= connection().publish(rest, singly=True)
            except Exception as error:
                self.close()
                if isinstance(error, OSError):
                    raise Unavailable(f"{self._server}: {error}") from None
                raise
        reason = f"it is larger than {self._server} allows"
        return {number: reason for number, taken in settled.items() if not taken}


def _in_topic(value: Any, before: str) -> str:
    # A broker drops the connection over a control character or a Unicode noncharacter.
    return "".join(
        quote(c, safe="") if c in "/+#%$" or not c.isprintable() else c for c in required(value)
    )
