"""The parameters of `MqttAction`."""

import re
from typing import Annotated, Any

from pydantic import Field

from ruleweir.action import (
    ActionSettings,
    RulePath,
)
from ruleweir.language.fields import PositiveDuration, Templated, Whole
from ruleweir.language.rule_model import fault
from ruleweir_actions.servers import missing_extra, server_url

PORTS = {"mqtt": 1883, "mqtts": 8883}


class MqttSettings(ActionSettings):
    """Publish each message, or else a summary of the run, to an MQTT 5 broker."""

    url: Annotated[str, server_url(*PORTS)] = Field(
        description="mqtt://user:password@host:1883, or mqtts://."
    )
    topic: Templated = Field(description="A value in it stays one level.")
    qos: Annotated[Whole, Field(ge=1, le=2)] = Field(
        1, description="1 or 2, so that it is confirmed."
    )
    retain: bool = Field(False, description="The broker keeps the last for new subscribers.")
    io_timeout: PositiveDuration = Field(30_000, description="For connecting, and for confirms.")
    ca_file: RulePath | None = Field(None, description="Whom to trust, in place of the usual.")

    def contradictions(self) -> list[Any]:
        faults = missing_extra("paho", "mqtt")
        if re.search("[+#\0]", "".join(self.topic.literals)):
            faults.append(fault(("topic",), "a wildcard cannot be published to. Remove it."))
        return faults
