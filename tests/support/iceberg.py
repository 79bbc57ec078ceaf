"""Iceberg tables for tests: as another engine makes and reads them, and behind a REST catalog."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
from pyiceberg import exceptions
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import CommitTableRequest, StaticTable

from ruleweir.testing import Bodies, make_context
from ruleweir_actions.iceberg.action import IcebergAction
from tests.support.tables import table_rows


def iceberg_action(**parameters):
    return IcebergAction(IcebergAction.Settings.model_validate(parameters))


def prepare(action, rows, **fields):
    """Return a call that commits the rows, as after a restart, through the action it is given."""
    context = make_context(**fields)
    prepared = action.prepare(context, Bodies([json.dumps(row).encode() for row in rows]))
    stored = json.loads(msgspec.json.encode(prepared.data))

    def commit(through=action):
        return through.commit(context, stored)

    commit.rejected = prepared.rejected
    return commit


def append(action, *rows):
    return prepare(action, rows)()


def by_hint(directory):
    """The table as pyiceberg alone finds it, through the version hint."""
    return StaticTable.from_metadata(str(directory))


def ids_of(table, **options):
    return sorted(table.scan(**options).to_arrow()["id"].to_pylist())


def sql_catalog(directory):
    """The rule's `catalog`, and a client for the same one."""
    properties = {"uri": f"sqlite:///{directory}/catalog.db", "warehouse": f"file://{directory}"}
    return properties | {"type": "sql"}, SqlCatalog("default", **properties)


class RestCatalog(ThreadingHTTPServer):
    """The few calls of the REST protocol that a writer makes, served from another catalog."""

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind = behind
        self.properties = {"type": "rest", "uri": f"http://127.0.0.1:{self.server_port}"}
        self.false_answers = []
        """The statuses with which the next commits are answered, although they succeed."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, answer = self._answer(self.path.partition("?")[0].split("/")[2:], body)
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            status, answer = 404, None
        except exceptions.CommitFailedException:
            status, answer = 409, None
        error = {"error": {"message": "refused", "type": "Error", "code": status}}
        data = json.dumps(error if status >= 400 else answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    do_POST = do_HEAD = do_GET

    def _answer(self, steps, body):
        catalog, status = self.server.behind, 200
        match steps:
            case ["config"]:
                return 200, {"defaults": {}, "overrides": {}}
            case ["namespaces"]:
                catalog.create_namespace(tuple(json.loads(body)["namespace"]))
                return 200, {}
            case ["namespaces", name]:
                return 200, {
                    "namespace": [name],
                    "properties": catalog.load_namespace_properties(name),
                }
            case ["namespaces", space, "tables"]:
                asked = CreateTableRequest.model_validate({"location": None} | json.loads(body))
                table = catalog.create_table(
                    (space, asked.name),
                    asked.table_schema,
                    asked.location,
                    asked.partition_spec,
                    properties=asked.properties,
                )
            case ["namespaces", space, "tables", name]:
                table = catalog.load_table((space, name))
                if body:
                    asked = CommitTableRequest.model_validate_json(body)
                    table = catalog.commit_table(table, asked.requirements, asked.updates)
                    status = (self.server.false_answers or [200]).pop(0)
        metadata = json.loads(table.metadata.model_dump_json())
        return status, {"metadata-location": table.metadata_location, "metadata": metadata}

    def log_message(self, *_):
        pass


def clickhouse(directory, columns):
    return table_rows("iceberg", directory, columns, "ORDER BY id")
