"""The replies of the service, the API, the clients and `--json`. Times are ISO 8601 in UTC."""

from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

Dialect = Literal["hive", "spark", "trino", "duckdb"]
Role = Literal["admin", "read", "report"]
RuleKind = Literal["window", "trigger"]
EdgeKind = Literal["writes", "partition", "status", "tick"]


class Page(Struct, Generic[T]):
    """One page of a list. Pass `next_cursor` as `cursor` for the next. It is null on the last."""

    items: list[T]
    next_cursor: str | None


class NoticeView(Struct, frozen=True):
    """A lasting condition that does not stop a rule, but needs a look."""

    kind: str
    text: str
    subject: str
    """What tells it from others of its kind, such as a column or a file. It may be empty."""
    count: int
    """How often it has happened. It is 0 for a condition that is not counted."""
    first_at: str
    last_at: str


class RuleStatus(Struct, frozen=True):
    """A rule's counts: received = done + filtered + duplicates + dead_letters + pending."""

    name: str
    status: str
    received: int
    done: int
    filtered: int
    duplicates: int
    dead_letters: int
    pending: int
    parked: int
    """Those of the pending messages whose run has failed."""
    rescued: int
    runs: int
    problem: str
    notices: list[NoticeView] = []
    throttled: int = 0
    """Records that a `throttle` kept from its action. Their messages count as done."""


class StageView(Struct, frozen=True):
    action: str
    state: str
    result: str
    seconds: float
    files: list[str] = []


class AttemptView(Struct, frozen=True):
    """One call of one action in a run."""

    action: str
    position: int
    """The action's place in the rule's `actions` or `failover`, from 0."""
    number: int
    """Which attempt of that action it was, from 1."""
    started_at: str | None
    batch: int
    """Which batch of the payload it had, from 0."""
    failover: bool
    seconds: float
    error: str
    """Why it failed. It is empty if it succeeded, and in a log."""


class RunLink(Struct, frozen=True):
    """A run's neighbour in its chain."""

    id: str
    rule: str
    status: str
    logical_time: str


class RunView(Struct, frozen=True):
    id: str
    rule: str
    status: str
    cause: str
    logical_time: str
    through: str | None
    """For a stretch of skipped ticks, the last of them."""
    created_at: str
    started_at: str | None
    finished_at: str | None
    messages: int
    dead_letters: int
    parked: bool
    reason: str
    stages: list[StageView]
    earlier_batches: str
    failover: tuple[str, ...]
    period_start: str | None = None
    period_end: str | None = None
    timezone: str = "UTC"
    failed_action: AttemptView | None = None
    """The attempt with which it failed."""
    can_retry: bool = False
    attempts: list[AttemptView] = []
    """Oldest first. Lists of runs leave out this and the fields after it."""
    payload: Any = None
    events: list[dict[str, Any]] = []
    """The first 100 events that fired it, as subscribers get them."""
    event_count: int = 0
    before: list[RunLink] = []
    """Up to 100 runs whose events fired it."""
    after: list[RunLink] = []
    """Up to 100 runs that its events fired."""


class LogPart(Struct, frozen=True):
    """Text that one attempt printed. It may begin and end in the middle of a line."""

    attempt: AttemptView
    text: str


class LogPage(Struct, frozen=True):
    """The next part of a run's log. Pass `cursor` for what follows, also while the log grows."""

    parts: list[LogPart]
    cursor: int
    has_more: bool
    """Whether more is stored already."""
    is_finished: bool
    """Whether the run had ended, so that the log will not grow."""


class WindowView(Struct, frozen=True):
    """The fullest of a rule's open windows."""

    messages: int
    closes_with: int | None
    opened_at: str | None
    closes_at: str | None


class RuleSummary(Struct, frozen=True):
    name: str
    status: str
    version: int
    file: str | None
    """None if it came by `apply`."""
    kind: RuleKind
    schedule: str
    fired: int
    waiting: int
    last_run: RunView | None
    next_run: str | None
    health: Literal["ok", "failing"]
    problem: str
    books: RuleStatus
    window: WindowView | None
    """None if it has no input."""
    has_dead_letters: bool
    """Whether any are stored now. The count in `books` also includes those that were purged."""
    queued: int | None = None
    """How many messages lately waited at the broker. Only the API knows, from its second call."""
    key: str = ""
    """Its identity, which a rename does not change."""
    has_ended: bool = False
    """Whether it is running, but past its last tick, as after `endAt` or `maxRuns`."""
    can_resume: bool = False
    """False if it is not paused, or if its definition asks for the pause."""
    can_delete: bool = False
    """False while a file defines it, or while it has a run, pending messages or dead letters."""


class RuleDetail(Struct, frozen=True):
    summary: RuleSummary
    books: RuleStatus
    definition: dict[str, Any]
    datasets: list[str]


class Dismissed(Struct, frozen=True):
    """How many notices were dismissed."""

    count: int


class Applied(Struct, frozen=True):
    name: str
    outcome: Literal["created", "updated", "renamed", "unchanged"]
    version: int


class Deleted(Struct, frozen=True):
    """What a deleted rule leaves at the broker."""

    queues: list[str]
    queued: int | None = None
    """How many messages wait in them. None if the broker could not be asked."""


class FaultView(Struct, frozen=True):
    place: str
    text: str


class Checked(Struct, frozen=True):
    """The result of validation: the faults or, with none, each rule's schedule in words."""

    faults: list[FaultView]
    schedules: dict[str, str]
    replaces: list[str] = []
    """For each rule in turn, the name of the one whose text it would replace. Empty if none."""


class Forecast(Struct, frozen=True):
    """A schedule's next times, in its own zone."""

    schedule: str
    timezone: str
    next: list[str]


class Receipt(Struct, frozen=True):
    """A request to the engine. Until it is `done`, it waits in the store."""

    request: int
    done: bool = False
    run: str = ""
    """For a trigger, the id of the run that it makes. For a retry of one run, that run's."""
    count: int = 0
    """For a backfill, how many runs. For a replay, how many dead letters."""
    covered: int = 0
    """For a backfill, how many times were left out because they have a run."""
    cursor: str = ""
    """For a backfill, what to pass on to ask for its progress."""


class BackfillProgress(Struct, frozen=True):
    """How many of a backfill's runs are in each state."""

    waiting: int = 0
    running: int = 0
    completed: int = 0
    failed: int = 0
    """Those that ended in any other way."""


class Watch(Struct, frozen=True):
    """A run once it has ended. Until then `run` is null, and the cursor serves to ask again."""

    run: RunView | None
    cursor: str


class LetterView(Struct, frozen=True):
    id: int
    rule: str
    run: str
    reason: str
    arrived_at: str | None
    exchange: str
    routing_key: str
    properties: dict[str, Any]
    body: str
    body_encoding: Literal["text", "base64"]
    action: str | None = None
    """The type of the action that refused it, if one did."""
    action_index: int | None = None
    """That action's place in the rule's `actions` at the time, from 0."""


class MessageView(Struct, frozen=True):
    """A message as it was delivered to a rule."""

    arrived_at: str
    exchange: str
    routing_key: str
    properties: dict[str, Any]
    body: str
    body_encoding: Literal["text", "base64"]
    records: str
    """Its records as the text of a JSON array, in which numbers keep all their digits."""
    filtered: bool
    """Whether the rule's `when` leaves it out."""
    problem: str
    """Why it has no records, if it cannot be decoded."""


class Tail(Struct, frozen=True):
    """A rule's latest messages. Pass `cursor` on to get only those that come after them."""

    messages: list[MessageView]
    cursor: str
    skipped: int
    """How many more came since the last cursor, too fast to be shown."""


class LetterCount(Struct, frozen=True):
    """A count of dead letters. Pass `last` on to leave out those that come after it."""

    count: int
    last: int


class ColumnView(Struct, frozen=True):
    name: str
    type: str
    since: str | None
    """None if it is not known, as for the columns of a table."""
    partition: bool


class DatasetView(Struct, frozen=True):
    """One of the datasets that a rule writes."""

    id: str
    """What to pass as `dataset`: its name or, if another has that too, such as `actions[1]`."""
    name: str
    action: str
    has_schema: bool
    """Whether its columns, rows and table definition can be asked for."""


class FileView(Struct, frozen=True):
    name: str
    size: int
    rows: int | None
    written_at: str | None


class PartitionView(Struct, frozen=True):
    name: str
    files: int
    size: int


class ContentsView(Struct, frozen=True):
    """What a dataset holds now. The totals include what others wrote to the same place."""

    location: str
    files: int
    size: int
    partitions: int
    latest_files: list[FileView]
    """The rule's own newest files, newest first."""
    latest_partitions: list[PartitionView]
    """The partitions whose names sort last, in descending order."""
    rescued: dict[str, int]
    """How many values `latest_files` hold in `_rescued`, for the 20 commonest JSON Pointers."""


class NodeView(Struct, frozen=True):
    id: str
    host: str
    path: str
    state: Literal["running", "draining", "stopped", "lost"]
    seen_at: str
    processes: int
    pending: int
    """Messages in its spools. A lost node may hold a second's worth more."""


class NextDue(Struct, frozen=True):
    rule: str
    at: str


class SharedProblem(Struct, frozen=True):
    """A problem that several rules have, such as an outage of the broker."""

    problem: str
    count: int
    rules: list[str]
    """The names of the first five."""


class Overview(Struct, frozen=True):
    time: str
    """The store's time."""
    next_due: NextDue | None
    rules: dict[str, int]
    """How many rules have each status."""
    troubled: list[RuleSummary]
    """Up to 20 rules that have a problem. Those whose problem is their own come first."""
    refused_files: dict[str, str]
    nodes: list[NodeView]
    notices: list[NoticeView] = []
    """The notices about the whole engine."""
    noticed: list[RuleStatus] = []
    """Up to 20 rules that have a notice."""
    troubled_count: int = 0
    shared_problems: list[SharedProblem] = []
    """The 20 commonest, among the rules that have no parked messages."""
    ended: int = 0
    """How many of the running rules are past their last tick."""


class Vertex(Struct, frozen=True):
    """A rule, a dataset, an outside program, any program, or a clock in a combined trigger."""

    id: str
    kind: Literal["rule", "dataset", "program", "any", "clock"]
    name: str
    status: str = ""
    is_failing: bool = False


class Edge(Struct, frozen=True):
    source: str
    target: str
    kind: EdgeKind
    on: str = ""
    """What the target waits for, in words, such as "FAILED or KILLED" or "a complete day"."""
    joins: tuple[str, ...] = ()
    """The combined triggers around it, outermost first. Each is "all" or "any", a colon, and
    its place in the one before it, as in "any:1"."""


class Graph(Struct, frozen=True):
    """What triggers what. A rule that neither triggers nor is triggered by another is left out."""

    vertices: list[Vertex]
    edges: list[Edge]


class GridCell(Struct, frozen=True):
    """The runs of one rule whose logical times lie on one date."""

    date: str
    counts: dict[str, int]
    """How many have each status."""


class GridRow(Struct, frozen=True):
    rule: str
    status: str
    timezone: str
    """The zone of its dates, which is that of its last run."""
    has_input: bool
    can_backfill: bool
    cells: list[GridCell]


class Grid(Struct, frozen=True):
    """A chain's runs by date. A rule comes after those that trigger it."""

    dates: list[str]
    rows: list[GridRow]
    left_out: int
    """How many rules the chain has beyond the nearest 50."""


class RatePoint(Struct, frozen=True):
    start: str
    received: int
    rate: float
    """Messages a second, on average."""
    lag_seconds: float
    """The greatest age that was seen of a message that was neither done nor parked."""


class Rates(Struct, frozen=True):
    """The last 24 hours, oldest first. A step in which no engine was up has no point."""

    step_seconds: int
    points: list[RatePoint]


class Rejection(Struct, frozen=True):
    line: int
    reason: str


class TransformSample(Struct, frozen=True):
    """What one transform gave in a trial."""

    place: str
    """Where it stands in the rule: `transform`, or such as `actions[1].transform`."""
    columns: dict[str, str]
    """The type of each column."""
    rows: list[dict[str, Any]]
    """The first 20 rows of its last result."""


class FileSample(Struct, frozen=True):
    """One Parquet file that a trial wrote."""

    path: str
    """Its dataset, partition and name."""
    count: int
    rows: list[dict[str, Any]]
    """Its first 20 rows."""


class Rehearsal(Struct, frozen=True):
    """What a rule did with some messages."""

    books: RuleStatus
    runs: list[RunView]
    dead_letters: list[Rejection]
    """The first 20 dead letters."""
    rows: list[dict[str, Any]]
    """The first 20 rows of the first Parquet file."""
    transforms: list[TransformSample] = []
    files: list[FileSample] = []
    """The first 20 Parquet files, taken from each dataset in turn."""
    file_count: int = 0


class Parameter(Struct, frozen=True):
    name: str
    default: str
    description: str


class ActionView(Struct, frozen=True):
    name: str
    summary: str
    parameters: list[Parameter]


class TokenView(Struct, frozen=True):
    name: str
    role: Role
    created_at: str
    token: str | None = None
    """Given once, when it is made."""


class Problem(Struct, frozen=True):
    """An error, as RFC 9457 has it."""

    type: str
    title: str
    status: int
    detail: str
    faults: list[FaultView] = []
