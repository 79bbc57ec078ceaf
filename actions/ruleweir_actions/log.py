"""`LogAction`."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field

from ruleweir import log
from ruleweir.action import Action, ActionSettings, Batch, Context, Result, example
from ruleweir.language.expressions import MESSAGE_NAMES, Scope
from ruleweir.language.fields import Templated, choice
from ruleweir.language.secrets import mask
from ruleweir.language.templates import Template, as_text
from ruleweir_actions.calls import Caller, run_scope

_LONGEST = 2000


class LogSettings(ActionSettings):
    """Write a line to the engine's log, for each run or for each message."""

    model_config = example({"message": "{count} orders on {date}"})

    message: Templated = Field(
        Template(""),
        description="A template. If it uses a value from a message, each message gets a line.",
    )
    level: Annotated[
        Literal["info", "warning", "error"],
        choice("a level", "info", "warning", "error", synonyms={"warn": "warning"}),
    ] = "info"


class LogAction(Action[LogSettings]):
    Settings = LogSettings
    splits_by_key = False

    def __init__(self, settings: LogSettings) -> None:
        super().__init__(settings)
        self._log = getattr(log, settings.level)
        self._caller = Caller([settings.message])

    async def run(self, context: Context, batch: Batch) -> str | Result:
        message = self.settings.message
        if len(batch) and not message.names.isdisjoint(MESSAGE_NAMES):
            return await asyncio.to_thread(
                self._caller.each, context, batch, lambda call: self._write(context, call.scope, 0)
            )
        return self._write(context, run_scope(context, batch) if message.names else {}, len(batch))

    def _write(self, context: Context, scope: Scope, messages: int) -> str:
        text = mask(self.settings.message.render(scope, as_text))[:_LONGEST]
        self._log(
            "action.log",
            rule=context.rule,
            run=context.run_id,
            message=text or None,
            logical_time=context.logical_time.isoformat(),
            messages=messages or None,
            payload=None if context.payload is None else as_text(context.payload)[:_LONGEST],
            owner=context.owner or None,
            callback=context.callback_reference or None,
            failure=context.failure and context.failure.reason,
        )
        return text or "logged"
