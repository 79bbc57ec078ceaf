"""The state directory: its layout, and the lock that lets one engine use it."""

import fcntl
import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ruleweir.adapters import disk
from ruleweir.errors import NotFound, Refused

_LEAST_FREE = 2 * 2**20


class Membership(NamedTuple):
    """What makes a state directory a node of a shared store."""

    node: str
    url: str
    store: str = ""
    """The identity of that store. It is empty until the node has first opened it."""


@dataclass(frozen=True)
class StateDirectory:
    """The directory that holds one node's spools, its token and, with SQLite, its store."""

    path: Path

    @property
    def store_file(self) -> Path:
        return self.path / "store.sqlite"

    def spool_of(self, rule_key: str, shard: int = 0) -> Path:
        """Return a spool's directory: a readable part of the key, and a hash to keep it unique."""
        readable = re.sub(r"[^a-z0-9]+", "-", rule_key).strip("-")[:40] or "rule"
        digest = hashlib.sha256(rule_key.encode()).hexdigest()[:16]
        return self.path / "spool" / (f"{readable}-{digest}" + (f"-{shard}" if shard else ""))

    def disk_trouble(self, needed: int = 0) -> str:
        """Describe a disk that is full, or has less than `needed` bytes free. Otherwise empty.

        It is measured by whoever asks, since an engine on a full disk can record nothing.
        """
        total, _, free = shutil.disk_usage(self.path)
        if not total or free >= max(needed, min(_LEAST_FREE, total // 8)):
            return ""
        letters = f", and its dead letters need {needed / 2**20:,.0f} MiB" if needed > free else ""
        return (
            f"the state directory's disk is full: {free / 2**20:,.0f} MiB is free{letters}. "
            f"Nothing is lost. Free some space beside {self.path}, or enlarge the disk."
        )

    @property
    def drain_file(self) -> Path:
        """While it exists, the engine takes no new work."""
        return self.path / "draining"

    def token(self) -> str:
        return self._read("token")

    def save_token(self, token: str) -> None:
        disk.replace(self.path / "token", f"{token}\n".encode())

    def address(self) -> str:
        """The URL at which this machine last reached the engine's API."""
        return self._read("address")

    def save_address(self, url: str) -> None:
        disk.replace(self.path / "address", f"{url}\n".encode())

    def membership(self, url: str = "") -> Membership | None:
        """Return its membership, or None for SQLite. A `url` replaces the stored one."""
        if self._node_file.exists():
            known = Membership(**json.loads(self._node_file.read_bytes()))
            return known._replace(url=url or known.url)
        if url and self.store_file.exists():
            raise Refused(
                f"{self.path} has a store of its own, and its spool cannot move to another. Empty "
                "it with `ruleweir drain`, and give this node a new --state."
            )
        return Membership(secrets.token_hex(4), url) if url else None

    def confirm(self, membership: Membership, store: str) -> None:
        """Tie the directory to one store, since no other knows its spools' message numbers."""
        if membership.store not in ("", store):
            raise Refused(
                f"{self.path} belongs to another store than this. Correct --store. To move, empty "
                "it with `ruleweir drain`, and give this node a new --state."
            )
        if (confirmed := membership._replace(store=store)) != self.membership():
            disk.replace(self._node_file, json.dumps(confirmed._asdict()).encode())

    def require(self) -> None:
        if not (self.store_file.exists() or self._node_file.exists()):
            raise NotFound(
                f"{self.path} holds no Ruleweir state. Give --state the directory that "
                "`ruleweir run` uses."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the engine's lock. The system drops it with the process, so a crash leaves none."""
        with ExitStack() as stack:
            try:
                disk.make_directory(self.path)
                lock = stack.enter_context(disk.opened(self._lock_file, os.O_RDWR | os.O_CREAT))
            except OSError as error:
                raise Refused(
                    f"{self.path} cannot hold the state: {error.strerror}. "
                    "Give --state a directory that this user may write to."
                ) from error
            if not disk.try_lock(lock):
                raise self._in_use()
            os.pwrite(lock, f"{os.getpid():<20}".encode(), 0)
            # A second lock tells others that we are up. Probing the first could refuse an engine.
            alive = stack.enter_context(disk.opened(self._alive_file, os.O_RDWR | os.O_CREAT))
            fcntl.flock(alive, fcntl.LOCK_EX)
            yield

    def require_unused(self) -> None:
        if self.engine_is_up():
            raise self._in_use()

    def _read(self, name: str) -> str:
        try:
            return (self.path / name).read_text().strip()
        except FileNotFoundError:
            return ""

    def _in_use(self) -> Refused:
        return Refused(
            f"another engine (process {self._lock_file.read_text().strip()}) is using {self.path}. "
            "Stop it, or give this one its own --state."
        )

    def engine_is_up(self) -> bool:
        with suppress(OSError), disk.opened(self._alive_file) as alive:
            return not disk.try_lock(alive, fcntl.LOCK_SH)
        return False

    @property
    def _lock_file(self) -> Path:
        return self.path / "engine.lock"

    @property
    def _alive_file(self) -> Path:
        return self.path / "engine.alive"

    @property
    def _node_file(self) -> Path:
        return self.path / "node.json"
