"""The records that every layer shares. Times are milliseconds since the Unix epoch."""

# Every name that is imported here is exported.
# mypy: implicit-reexport
# ruff: noqa: F401

from ruleweir.adapters.rabbitmq import envelope
from ruleweir.adapters.rabbitmq.hops import MOST_HOPS, any_has_hops, hops_of, with_hops
from ruleweir.model.changes import (
    COUNTERS,
    Change,
    Command,
    Counters,
    LeasedState,
    SpoolTotals,
    StoredProgress,
)
from ruleweir.model.events import (
    ANY_PROGRAM,
    NO_INPUT,
    PROGRAM_STATUSES,
    REPORTS,
    Event,
    OpenJoin,
    ProgramScope,
    RunInput,
    RunTime,
    Subject,
    TriggerState,
)
from ruleweir.model.letters import DeadLetter, LetterQuery
from ruleweir.model.messages import (
    REMEMBERED,
    Arrival,
    Binding,
    Chunk,
    Group,
    Identified,
    Message,
    Outgoing,
    Position,
    Topology,
)
from ruleweir.model.nodes import (
    LEASE_MS,
    LOCAL,
    OUTBOX,
    Gauge,
    Node,
    ShardId,
    Share,
    Worker,
    WorkerStatus,
)
from ruleweir.model.notices import ENGINE, OTHERS, Notice, NoticeKey
from ruleweir.model.refusals import Finished, Refusal, note_of
from ruleweir.model.rules import Lifecycle, StoredRule
from ruleweir.model.runs import Attempt, LogChunk, Run, RunStatus, Stage
from ruleweir.model.stamps import RunIds, first_id_at, rule_key, to_datetime, to_iso, to_millis
