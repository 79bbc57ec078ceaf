"""The public interface for actions. Register one in the entry point group `ruleweir.actions`."""

from ruleweir.action.base import Action, ActionSettings, SimpleAction, TwoPhaseAction, whole_input
from ruleweir.action.batch import Batch, Bodies
from ruleweir.action.contents import Contents, StoredFile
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
from ruleweir.action.examples import example
from ruleweir.action.partitions import PartitionTracker
from ruleweir.action.progress import BatchProgress, Resumable
from ruleweir.action.protocols import Route
from ruleweir.action.sources import PartitionRows
from ruleweir.core.completion import Bulk
from ruleweir.errors import BadMessage, Cancelled, Expired, NeedsAttention, Unavailable
from ruleweir.language.fields import RulePath
from ruleweir.model import Chunk, Message, Outgoing, with_hops
from ruleweir.model.ports import SharedState
from ruleweir.records.messages import read_json

__all__ = [
    "Action",
    "ActionSettings",
    "BadMessage",
    "Batch",
    "BatchProgress",
    "Bodies",
    "Bulk",
    "Cancelled",
    "Chunk",
    "ColumnInfo",
    "Contents",
    "Context",
    "Dataset",
    "Expired",
    "Failure",
    "Message",
    "NeedsAttention",
    "Outgoing",
    "Partition",
    "PartitionRows",
    "PartitionTracker",
    "Prepared",
    "Publisher",
    "Result",
    "Resumable",
    "Route",
    "RulePath",
    "SharedState",
    "SimpleAction",
    "StoredFile",
    "TwoPhaseAction",
    "Unavailable",
    "example",
    "read_json",
    "whole_input",
    "with_hops",
]
