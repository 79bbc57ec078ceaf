"""A `ParquetAction` with its state and notices, called as the engine would call it."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

import pyarrow.parquet as pq

from ruleweir.action.notices import MemoryNotices
from tests.support.actions import Bodies, MemoryState, context

_seconds = count()


class Writer:
    def __init__(self, action, state=None):
        self.action, self.state, self.notices = action, state or MemoryState(), MemoryNotices()

    def context(self):
        """Each is later than the last, so that files sort in the order of their batches."""
        moment = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=next(_seconds))
        return context(self.state, notices=self.notices, logical_time=moment)

    def batch(self, *objects):
        return Bodies([json.dumps(one).encode() for one in objects])

    def send(self, *objects):
        return self.action.run(self.context(), self.batch(*objects))

    def maintain(self):
        self.action.maintain(self.context())

    def compact(self, size=2**27):
        return self.action.compact(self.context(), (), size, lambda *_: None)

    def repair(self, on_progress=lambda *_: None):
        return self.action.repair(self.context(), on_progress)


def types_of(directory, name):
    paths = directory.rglob("*.parquet")
    return sorted(str(pq.read_schema(path).field(name).type) for path in paths)


def damage_pages(path):
    """The footer stays as it is."""
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 30 + data[34:])
