"""What outside programs report: a status that they reached, or a partition that they wrote."""

from datetime import UTC
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError

from ruleweir.errors import InvalidRule
from ruleweir.language.fields import LocalTime, Zone, choice
from ruleweir.language.rule_model import RuleModel
from ruleweir.language.secrets import seal
from ruleweir.model import Event, to_millis
from ruleweir.rules.events import ProgramStatus
from ruleweir.rules.files import faults_of, parse_json
from ruleweir.rules.variants import choose

LARGEST_REPORT = 64 * 1024
Text = Annotated[str, Field(max_length=1000)]


class _Report(RuleModel):
    resolves: ClassVar = False
    verbatim: ClassVar = frozenset({"properties"})

    id: Text = ""
    namespace: Text = ""
    properties: dict[str, Any] = Field({})
    logical_time: LocalTime | None = None
    timezone: Zone = ""


class StatusReport(_Report):
    kind: Annotated[Literal["status"], choice("a kind of report", "status")]
    program: Text
    status: ProgramStatus
    application: Text = ""
    version: Text = ""
    program_type: Text = ""


class PartitionReport(_Report):
    kind: Annotated[Literal["partition"], choice("a kind of report", "partition")]
    dataset: Text
    partition: Text
    path: Annotated[str, Field(max_length=8000)] = ""


def read_report(data: bytes, fallback_id: str, now: int) -> Event:
    """Raises `InvalidRule`, with every fault. A report with no id of its own takes the other."""
    document = parse_json(data, "report", LARGEST_REPORT)
    try:
        kinds: dict[str, type[RuleModel]] = {"status": StatusReport, "partition": PartitionReport}
        report = choose(document, "kind", "a kind of report", kinds)
    except ValidationError as error:
        raise InvalidRule(faults_of(error, "report")) from None
    fields = report.model_dump(exclude={"logical_time"})
    if isinstance(report, _Report) and (written := report.logical_time):
        zone = written.tzinfo or (ZoneInfo(report.timezone) if report.timezone else None)
        fields |= {
            "logical_time": to_millis(written.replace(tzinfo=zone or UTC)),
            "local": not zone,
        }
    fields |= {"id": fields["id"] or fallback_id, "path": seal(fields.get("path", ""))}
    return Event(at=now, reported=True, **fields)
