"""Sending a file's lines to a rule's input, as its own publishers would send them."""

import re
import secrets
from pathlib import Path
from typing import Any

from ruleweir.errors import BadMessage, Refused
from ruleweir.local.message_file import read_lines
from ruleweir.model import Outgoing, envelope
from ruleweir.model.ports import Broker
from ruleweir.records.framing import delimit
from ruleweir.records.json import documents
from ruleweir.records.messages import JSON_TYPE, PROTOBUF_TYPE
from ruleweir.rules.rule import Rule

_CONFLUENT_HEADER = bytes(6)
"""The magic byte, a schema id of 0, and the index of the file's first message."""


def route_to(rule: Rule, key: str | None) -> tuple[str, str]:
    """Return the exchange and routing key of a message that the rule's queue gets."""
    if not (given := rule.input):
        raise Refused(f'"{rule.name}" has no input. Use `ruleweir trigger` to run it.')
    if given.type == "MQ" or not given.exchange:
        if key is not None:
            raise Refused(f'"{rule.name}" reads a queue and no exchange. Leave out --key.')
        return "", given.queue
    if key is None:
        key = next(iter(given.topic), "")
        if given.type != "Direct":
            key = re.sub(r"(?<![^.])[*#](?![^.])", "test", key)
    if len(key.encode()) > 255:
        raise Refused("the routing key is over 255 bytes. Give a shorter --key.")
    return given.exchange, key


async def publish_file(broker: Broker, rule: Rule, path: Path, route: tuple[str, str]) -> int:
    """Send each line as a persistent message with an id of its own. Returns how many there were."""
    assert rule.input
    (exchange, key), reader, batch, count = route, rule.reader(), secrets.token_hex(6), 0
    is_binary = reader.message_format == "protobuf"
    labels: dict[str, Any] = {"content_type": PROTOBUF_TYPE if is_binary else JSON_TYPE}
    labels |= {"headers": rule.input.headers} if rule.input.headers else {}
    labels |= {"content_encoding": "utf-8"} if reader.encoding and not is_binary else {}
    wrapping = envelope.pack(properties=labels)
    try:
        for bodies in read_lines(path, []):
            messages = []
            for number, body in enumerate(bodies, count + 1):
                try:
                    sent = as_protobuf(rule, body) if is_binary else body
                except BadMessage as error:
                    raise Refused(
                        f"{path}: message {number}: {error}. {count:,} were sent."
                    ) from None
                properties = envelope.forwarded_properties(wrapping, sent, f"{batch}-{number}")
                messages.append(Outgoing(key, sent, properties))
            await broker.publish(exchange, messages, mandatory=True)
            count += len(messages)
    finally:
        await broker.close()
    return count


def as_protobuf(rule: Rule, line: bytes) -> bytes:
    """Return the binary, framed message of which a line is the JSON form."""
    reader = rule.reader()
    assert reader.protobuf
    assert reader.settings
    binaries = list(map(reader.protobuf.to_binary, documents.records_in(documents.read(line))))
    parts, framing = [one for one in binaries if one is not None], reader.settings.framing
    if len(parts) < len(binaries) or (framing != "delimited" and len(parts) != 1):
        raise BadMessage("this is not the JSON form of the rule's protobuf message")
    if framing == "delimited":
        return delimit(parts)
    return _CONFLUENT_HEADER * (framing == "confluent") + parts[0]
