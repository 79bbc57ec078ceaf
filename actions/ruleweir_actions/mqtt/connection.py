"""One connection to an MQTT 5 broker, kept within the limits that the broker announces."""

import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from paho.mqtt import client, enums
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.mqtt.settings import MqttSettings
from ruleweir_actions.servers import Server

# The numbers are MQTT 5's reason codes.
_FIRST_FAILURE, _TOO_LARGE = 0x80, 0x95
_BUSY = (0x88, 0x89, 0x97, 0x9F)
_ENDED_FOR_OUR_FAULT = (0x81, 0x82, 0x87, 0x90, 0x95, 0x99, 0x9A, 0x9B)
_LARGEST_PACKET = 2**28


class _Client(client.Client):
    """Paho takes every PUBREC for a yes, and cannot read a PUBACK that says "too large"."""

    refusals: dict[int, int]
    """Reason codes, by packet id."""

    def _packet_handle(self) -> enums.MQTTErrorCode:
        packet, data = self._in_packet, self._in_packet["packet"]
        is_answer = packet["command"] in (client.PUBACK, client.PUBREC)
        if is_answer and len(data) > 2 and data[2] >= _FIRST_FAILURE:
            self.refusals[int.from_bytes(data[:2], "big")] = data[2]
            # A refusal ends the exchange, as a bare PUBACK does.
            packet.update({"command": client.PUBACK, "packet": data[:2], "remaining_length": 2})
        return super()._packet_handle()


class Connection:
    """A connection to the broker. Call `connect`, then `publish`, and `close` after any error."""

    def __init__(self, server: Server, settings: MqttSettings) -> None:
        self.is_lost = False
        self._server = server
        self._settings = settings
        self._changed = threading.Condition()
        self._answers: list[int] = []
        """Packet ids. The answer to the connection itself has 0."""
        self._refusal: ReasonCode | None = None
        self._limits: Any = None
        self._client = made = _Client(
            enums.CallbackAPIVersion.VERSION2, protocol=client.MQTTv5, reconnect_on_failure=False
        )
        made.refusals = {}
        made.max_inflight_messages = 0  # Its own limit is fixed before the broker has named one.
        made.connect_timeout = settings.io_timeout / 1000
        made.on_connect = lambda _, __, ___, code, limits: self._connected(code, limits)
        made.on_publish = lambda _, __, packet_id, ___, ____: self._answered(packet_id)
        made.on_disconnect = lambda _, __, flags, code, ___: self._ended(flags, code)

    def connect(self) -> None:
        server, settings = self._server, self._settings
        if server.user:
            self._client.username_pw_set(server.user, server.password)
        if server.scheme == "mqtts":
            self._client.tls_set_context(ssl.create_default_context(cafile=settings.ca_file))
        self._client.connect(server.host, server.port)
        self._client.loop_start()
        try:
            self._await_answers(1)
        except NeedsAttention as error:
            raise NeedsAttention(f"{error}. Check the user and the password.") from None
        if settings.qos > getattr(self._limits, "MaximumQoS", 2):
            raise NeedsAttention(f'{server} does not take QoS {settings.qos}. Change "qos".')
        if settings.retain and not getattr(self._limits, "RetainAvailable", True):
            raise NeedsAttention(f'{server} retains no messages. Remove "retain".')

    def publish(
        self, messages: Mapping[int, tuple[str, bytes]], *, singly: bool
    ) -> dict[int, bool]:
        """Topics and bodies, by number. Returns whether each was taken, or else too large.

        A broker may hang up as it refuses one. Those that it left unanswered are then missing.
        If more are on their way, the refusal can be lost too, so send the rest `singly`.
        """
        largest = getattr(self._limits, "MaximumPacketSize", _LARGEST_PACKET)
        room = 1 if singly else getattr(self._limits, "ReceiveMaximum", len(messages))
        qos, retain, taken = self._settings.qos, self._settings.retain, {}
        numbers: dict[int, int] = {}
        self._answers, self._client.refusals = [], {}
        refusals = self._client.refusals
        try:
            for number, (topic, body) in messages.items():
                if _packet_size(topic, body) > largest:
                    taken[number] = False
                else:
                    self._await_answers(len(numbers) - room + 1)
                    numbers[self._client.publish(topic, body, qos, retain).mid] = number
            self._await_answers(len(numbers))
        except Unavailable:
            if not self.is_lost or (singly and not refusals):
                raise
        for code in set(refusals.values()) - {_TOO_LARGE}:
            raise self._refused(ReasonCode(PacketTypes.PUBACK, identifier=code))
        return taken | {numbers[one]: one not in refusals for one in self._answers}

    def close(self) -> None:
        self._client.disconnect()
        with suppress(AttributeError):  # Paho's thread ended halfway through this call.
            self._client.loop_stop()
        self._client.__del__()  # Paho has no other public way to close all three of its sockets.

    def _connected(self, code: ReasonCode, limits: Any) -> None:
        self._refusal, self._limits = code if code.is_failure else None, limits
        self._answered(0)

    def _answered(self, packet_id: int) -> None:
        with self._changed:
            self._answers.append(packet_id)
            self._changed.notify()

    def _ended(self, flags: client.DisconnectFlags, code: ReasonCode) -> None:
        with self._changed:
            if flags.is_disconnect_packet_from_server and code.value in _ENDED_FOR_OUR_FAULT:
                self._refusal = code
            self.is_lost = True
            self._changed.notify()

    def _await_answers(self, count: int) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: self.is_lost or len(self._answers) >= count,
                self._settings.io_timeout / 1000,
            )
        if self._refusal is not None:
            raise self._refused(self._refusal)
        if len(self._answers) < count:
            raise Unavailable(f"{self._server} did not confirm")

    def _refused(self, code: ReasonCode) -> Exception:
        kind = Unavailable if code.value in _BUSY else NeedsAttention
        return kind(f"{self._server} refused: {code}")


def _packet_size(topic: str, body: bytes) -> int:
    rest = len(topic.encode()) + len(body) + 5  # The topic's length, the id, and no properties.
    return 1 + (rest.bit_length() + 6) // 7 + rest
