"""The parameters of `MqttAction`."""

import re
from typing import Annotated, Any

from pydantic import Field

from ruleweir.action import (
    ActionSettings,
    RulePath,
    example,
)
from ruleweir.language.fields import PositiveDuration, Templated, Whole
from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra, server_url

PORTS = {"mqtt": 1883, "mqtts": 8883}


class MqttSettings(ActionSettings):
    """Publish each message, or the run summary, to an MQTT 5 broker."""

    model_config = example(
        {"url": "mqtt://localhost:1883", "topic": "devices/{body.device}/alerts"}
    )

    url: Annotated[str, server_url(*PORTS)] = Field(
        description="The broker, as mqtt://user:password@host:1883, or with mqtts:// for TLS."
    )
    topic: Templated = Field(
        description="A template for the topic. A placeholder's value cannot add levels to it."
    )
    qos: Annotated[Whole, Field(ge=1, le=2)] = Field(
        1, description="The quality of service, 1 or 2."
    )
    retain: bool = Field(
        False, description="Whether the broker keeps the last message for new subscribers."
    )
    io_timeout: PositiveDuration = Field(
        30_000, description="The time limit for connecting, and for each confirmation."
    )
    ca_file: RulePath | None = Field(
        None, description="The certificates to trust, in place of the usual ones."
    )

    def contradictions(self) -> list[Any]:
        faults = missing_extra("paho", "mqtt")
        if re.search("[+#\0]", "".join(self.topic.literals)):
            faults.append(fault(("topic",), "a wildcard cannot be published to. Remove it."))
        return faults
