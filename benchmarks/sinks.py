"""The targets other than files. Each leaves what it got in `out`, as Parquet, to be compared.

Each gives Ruleweir's action, and the address for the script. Run as a script, this is the server.
"""

import subprocess
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.clients import script
from tests.support.ports import free_port, listens
from tests.support.waiting import until

_COMPARED = ("seq", "event", "amount", "country", "note")
_TABLE = """CREATE TABLE events (
    id text, seq bigint, ts_ms bigint, event text, user_id bigint, amount double precision,
    country text, active boolean, device jsonb, note text
)"""


@contextmanager
def publish(servers, out, count):
    with servers.rabbit.channel() as channel:
        channel.queue_declare("forwarded", durable=True, arguments={"x-queue-type": "quorum"})
    yield {"type": "PublishAction", "parameter": {"topic": "forwarded"}}, "forwarded"
    url = servers.rabbit.url
    script("baseline.py", client="pika", url=url, queue="forwarded", count=count, out=out)
    with servers.rabbit.channel() as channel:
        assert not channel.queue_delete("forwarded").method.message_count


@contextmanager
def http(servers, out, count):
    port = free_port()
    out.mkdir()
    with subprocess.Popen([sys.executable, "-m", __name__, str(port), out]) as server:
        try:
            until(lambda: listens(port))
            url = f"http://127.0.0.1:{port}/"
            yield {"type": "HttpAction", "parameter": {"url": url}}, url
        finally:
            server.kill()
    duckdb.read_json(str(out / "*.json")).write_parquet(str(out / "all.parquet"))


@contextmanager
def sql(servers, out, count):
    postgres = servers.postgres
    postgres.sql(_TABLE)
    yield {"type": "SqlAction", "parameter": {"url": postgres.url, "table": "events"}}, postgres.url
    rows = postgres.sql(f"SELECT {', '.join(_COMPARED)} FROM events")
    postgres.sql("DROP TABLE events")
    out.mkdir(exist_ok=True)
    pq.write_table(pa.table(list(zip(*rows, strict=True)), _COMPARED), out / "all.parquet")


class _Keeper(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        Path(sys.argv[2], f"{hash(body):x}.json").write_bytes(body)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), _Keeper).serve_forever()
