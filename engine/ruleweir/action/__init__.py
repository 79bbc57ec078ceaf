"""The public interface for actions. Register one in the entry point group `ruleweir.actions`."""

from ruleweir import log
from ruleweir.action.base import (
    Action,
    ActionSettings,
    Route,
    SimpleAction,
    TwoPhaseAction,
    whole_input,
)
from ruleweir.action.batch import Batch, Bodies
from ruleweir.action.context import (
    ColumnInfo,
    Context,
    Dataset,
    Failure,
    Partition,
    Prepared,
    Publisher,
    Result,
)
from ruleweir.action.notices import Notices
from ruleweir.action.progress import BatchProgress, Resumable
from ruleweir.errors import BadMessage, Cancelled, Expired, NeedsAttention, Unavailable, describe
from ruleweir.language.expressions import MESSAGE_NAMES, Scope, path_expression
from ruleweir.language.fields import (
    AmqpName,
    Count,
    Duration,
    OneOrMore,
    PositiveDuration,
    RulePath,
    Size,
    Templated,
    Whole,
    choice,
    from_iso,
)
from ruleweir.language.json_text import as_key, write_json
from ruleweir.language.rule_model import fault, refuse, shown, suggest
from ruleweir.language.secrets import mask
from ruleweir.language.templates import Template, as_text, in_json, in_line, in_url, required
from ruleweir.model import Chunk, Event, Message, Outgoing, rule_key, to_iso, to_millis, with_hops
from ruleweir.model.envelope import forwarded_properties, json_properties
from ruleweir.model.ports import SharedState
from ruleweir.records.encodings import unzip, unzipped
from ruleweir.records.messages import read_json, scope_reader

__all__ = [
    "MESSAGE_NAMES",
    "Action",
    "ActionSettings",
    "AmqpName",
    "BadMessage",
    "Batch",
    "BatchProgress",
    "Bodies",
    "Cancelled",
    "Chunk",
    "ColumnInfo",
    "Context",
    "Count",
    "Dataset",
    "Duration",
    "Event",
    "Expired",
    "Failure",
    "Message",
    "NeedsAttention",
    "Notices",
    "OneOrMore",
    "Outgoing",
    "Partition",
    "PositiveDuration",
    "Prepared",
    "Publisher",
    "Result",
    "Resumable",
    "Route",
    "RulePath",
    "Scope",
    "SharedState",
    "SimpleAction",
    "Size",
    "Template",
    "Templated",
    "TwoPhaseAction",
    "Unavailable",
    "Whole",
    "as_key",
    "as_text",
    "choice",
    "describe",
    "fault",
    "forwarded_properties",
    "from_iso",
    "in_json",
    "in_line",
    "in_url",
    "json_properties",
    "log",
    "mask",
    "path_expression",
    "read_json",
    "refuse",
    "required",
    "rule_key",
    "scope_reader",
    "shown",
    "suggest",
    "to_iso",
    "to_millis",
    "unzip",
    "unzipped",
    "whole_input",
    "with_hops",
    "write_json",
]
