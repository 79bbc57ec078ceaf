"""`CommandAction`."""

import os
import select
import shutil
import subprocess
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import IO, Annotated, Any

from pydantic import BeforeValidator, Field

from ruleweir.action import (
    Action,
    ActionSettings,
    BadMessage,
    Batch,
    Cancelled,
    Context,
    NeedsAttention,
    Result,
    RulePath,
    Unavailable,
    example,
)
from ruleweir.language.expressions import Scope
from ruleweir.language.fields import Templated
from ruleweir.language.json_text import write_json
from ruleweir.language.rule_model import fault
from ruleweir.language.secrets import mask
from ruleweir.language.templates import as_text, required
from ruleweir_actions.calls import Call, Caller, run_summary
from ruleweir_actions.json_lines import json_lines
from ruleweir_actions.processes import ProcessGroup, describe_exit

_TAIL_CHARACTERS = 2000
_KEPT_BYTES = 64 * 1024
_LONGEST_ARGUMENT = 100_000


def _refuse_string(written: Any) -> Any:
    if isinstance(written, str):
        raise ValueError(
            'there is no shell to split this. Write a list, such as ["spark-submit", "job.py"].'
        )
    return written


class CommandSettings(ActionSettings):
    """Run a program, with no shell. Its exit code says whether it succeeded."""

    model_config = example(
        {"command": ["./export.sh", "--day", "{date}"], "env": {"API_TOKEN": "${env:API_TOKEN}"}}
    )

    command: Annotated[
        tuple[Templated, ...], Field(min_length=1), BeforeValidator(_refuse_string)
    ] = Field(
        description="The program and its arguments, as a list. A placeholder whose value is a "
        "list gives several arguments."
    )
    env: dict[str, Templated] = Field({}, description="More environment variables, as an object.")
    directory: RulePath = Field(
        Path(),
        validate_default=True,
        description="Its working directory. The default is that of the rule's file.",
    )

    def contradictions(self) -> list[Any]:
        text = "a message must not choose the program. Remove the placeholder."
        return [fault(("command", 0), text)] * bool(self.command[0].placeholders)


class CommandAction(Action[CommandSettings]):
    Settings = CommandSettings
    default_retries = 0

    @classmethod
    def runs_code(cls, settings: CommandSettings) -> bool:
        return True

    def __init__(self, settings: CommandSettings) -> None:
        super().__init__(settings)
        self._caller = Caller([*settings.command, *settings.env.values()])

    @classmethod
    def target(cls, settings: CommandSettings) -> Hashable:
        path = settings.env.get("PATH")
        return settings.command[0].text, settings.directory, path and path.text

    def check(self, context: Context) -> str:
        program, directory = self.settings.command[0].render({}, as_text), self.settings.directory
        if not (directory.is_dir() and os.access(directory, os.X_OK)):
            raise NeedsAttention(f'{directory} cannot be entered. Make it, or change "directory".')
        if "/" in program:
            if not (found := shutil.which(directory.absolute() / program)):
                raise NeedsAttention(
                    f"{directory / program} is not an executable file. Check its path and mode."
                )
            return f"{found} is executable"
        path = self.settings.env.get("PATH")
        if path and path.placeholders:
            return f"{program} is not looked for, since each run has its own PATH"
        places = os.get_exec_path({"PATH": path.render({}, as_text)} if path else None)
        searched = os.pathsep.join(str(directory / place) for place in places)
        if not (found := shutil.which(program, path=searched)):
            raise NeedsAttention(f"{program} is not on the PATH. Install it, or give its path.")
        return f"{found} is executable"

    def run(self, context: Context, batch: Batch) -> Result:
        rejected: dict[int, str] = {}

        def perform(call: Call) -> str:
            with context.state.scratch() as stdin:
                if call.message:
                    stdin.write(call.message.body)
                elif len(batch):
                    stdin.writelines(
                        line + b"\n" for _, lines in json_lines(batch, rejected) for line in lines
                    )
                else:
                    stdin.write(write_json(run_summary(call.scope)) + b"\n")
                stdin.seek(0)
                return self._execute(context, call, stdin)

        result = self._caller.call(context, batch, perform)
        return Result(result.text, {**result.rejected, **rejected})

    def _execute(self, context: Context, call: Call, stdin: IO[bytes]) -> str:
        arguments, settings = self._arguments(call.scope), self.settings
        environment = {
            name: value.render(call.scope, _in_variable) for name, value in settings.env.items()
        }
        environment["RULEWEIR_IDEMPOTENCY_KEY"] = call.key
        try:
            group = ProcessGroup(
                arguments,
                environment,
                cwd=settings.directory,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise NeedsAttention(
                f"{error.filename or arguments[0]}: {error.strerror}. "
                "Check the command and its directory."
            ) from None
        try:
            with context.open_log() as write:
                tail = _tail(group.process, context, write)
        finally:
            group.end()
        if not (code := group.process.returncode):
            return tail
        kind = {os.EX_TEMPFAIL: Unavailable, os.EX_DATAERR: BadMessage}.get(code, NeedsAttention)
        raise kind(f"{arguments[0]} {describe_exit(code)}{tail and ': '}{tail}")

    def _arguments(self, scope: Scope) -> list[str]:
        arguments: list[str] = []
        for template in self.settings.command:
            escape = _in_variable if "--" in arguments else _in_argument
            alone = (
                template.placeholders[0].evaluate(scope) if template.literals == ["", ""] else None
            )
            if isinstance(alone, list):
                arguments += [escape(item, "") for item in alone]
            else:
                arguments.append(template.render(scope, escape))
        return arguments


def _tail(
    process: subprocess.Popen[bytes], context: Context, write: Callable[[bytes], None]
) -> str:
    """Log the output, and return its end once the process exits, even if a child holds the pipe."""
    assert process.stdout
    output, watch = b"", select.poll()
    watch.register(process.stdout, select.POLLIN)
    while not context.cancelled.is_set():
        ended = process.poll() is not None
        data = os.read(process.stdout.fileno(), 2**20) if watch.poll(0 if ended else 50) else None
        if data:
            write(data)
            output = (output + data)[-_KEPT_BYTES:]
        if ended:
            # Masked before it is cut, since half of a secret would not be recognised.
            return mask(output.decode(errors="replace")).strip()[-_TAIL_CHARACTERS:]
        if data == b"":
            context.cancelled.wait(0.002)
    raise Cancelled("the attempt was cancelled")


def _in_variable(value: Any, before: str) -> str:
    text = required(value)
    if "\0" in text or len(text.encode()) > _LONGEST_ARGUMENT:
        raise BadMessage("holds a NUL, or is too long for a command line")
    return text


def _in_argument(value: Any, before: str) -> str:
    text = _in_variable(value, before)
    if not before and isinstance(value, str) and text.startswith("-"):
        raise BadMessage(
            'begins with "-", so the program would take it for an option. Put "--" before it.'
        )
    return text
