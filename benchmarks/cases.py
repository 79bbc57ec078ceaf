"""The cases of the drain benchmark. Each differs from the first in what it names."""

from dataclasses import dataclass

PEERS = ("aio-pika", "pika", "faststream")
QUERY = "SELECT seq, event, amount, country, note FROM records WHERE amount >= 500"


@dataclass(frozen=True)
class Case:
    count: int = 60_000
    """For Ruleweir, pika and the ceiling. A slower peer drains the start of the same messages."""
    type: str = "quorum"
    shape: str = "nested"
    size: int = 300
    format: str = "json"
    drift: float = 0
    window: int = 1000
    window_ms: int = 0
    partition_by: str = ""
    filter: bool = False
    transform: str = ""
    table: str = ""
    """A table format, in place of plain Parquet files."""
    sink: str = ""
    """A target in `sinks.py`, in place of files."""
    sync_ms: int = 0
    round_trip_ms: int = 0
    live: bool = False
    hdfs: bool = False
    rules: int = 1
    peers: tuple[str, ...] = PEERS


CASES = {
    "quorum": Case(400_000),
    "long-queue": Case(1_000_000, peers=("pika",)),
    "window-50000": Case(400_000, window=50_000),
    "classic": Case(200_000, type="classic"),
    "stream": Case(type="stream"),
    "flat": Case(shape="flat"),
    "100-B": Case(shape="tiny", size=100),
    "4-kB": Case(100_000, size=4000),
    "100-kB": Case(1000, size=100_000, window=100),
    "100-fields": Case(30_000, shape="wide"),
    "200-columns": Case(20_000, shape="wider"),
    "protobuf": Case(300_000, format="protobuf"),
    "protobuf-filter": Case(300_000, format="protobuf", filter=True, peers=()),
    "window-1": Case(4000, window=1),
    "window-100": Case(200_000, window=100),
    "window-100000": Case(100_000, window=100_000),
    "time-window": Case(window=30_000, window_ms=100),
    "partitions": Case(240_000, partition_by="country"),
    "filter": Case(400_000, filter=True),
    "transform": Case(300_000, transform=QUERY, peers=("pika",)),
    "delta": Case(300_000, table="delta", peers=("pika",)),
    "delta-50000": Case(300_000, window=50_000, table="delta", peers=("pika",)),
    "iceberg": Case(300_000, table="iceberg", peers=("pika",)),
    "iceberg-50000": Case(300_000, window=50_000, table="iceberg", peers=("pika",)),
    "drift": Case(400_000, drift=0.01),
    "slow-disk": Case(400_000, sync_ms=3),
    "far-broker": Case(400_000, round_trip_ms=10),
    "publish": Case(120_000, sink="publish", peers=("pika",)),
    "http": Case(400_000, sink="http", peers=("pika",)),
    "sql": Case(240_000, sink="sql", peers=("pika",)),
    "live": Case(150_000, live=True),
    "hdfs": Case(100_000, hdfs=True),
    "hdfs-50000": Case(300_000, window=50_000, hdfs=True, peers=("pika",)),
    "500-rules": Case(1_500_000, rules=500, peers=()),
}
