"""The directory that an action writes to."""

import hashlib
import os
import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlsplit

from ruleweir.language.rule_model import shown, suggest

_SCHEMES = ("hdfs", "webhdfs", "swebhdfs", "s3", "file")
_DEFAULT_PORTS = {"webhdfs": 9870, "swebhdfs": 9871}


@dataclass(frozen=True)
class Location:
    scheme: str
    authority: str
    path: str

    @classmethod
    def parse(cls, url: str) -> "Location":
        url = url.strip()
        if not url.isprintable():
            raise ValueError(f"{shown(url)} holds a control character. Remove it.")
        if not (start := re.match(r"([A-Za-z][\w+.-]*):(/+)", url)):
            if re.match(r"[\w.-]+:\d+(/|$)|[A-Za-z][\w+.-]*//", url):
                raise ValueError(f"{shown(url)} has no scheme. Write hdfs://host:port/path.")
            return cls("file", "", os.path.abspath(os.path.expanduser(url)))
        scheme, rest = start[1].lower().replace("s3a", "s3"), url[start.start(2) :]
        if scheme not in _SCHEMES:
            fix = suggest(scheme, _SCHEMES)
            raise ValueError(f"{shown(scheme)} is not a file system that Ruleweir writes to. {fix}")
        authority, slash, path = rest[2:].partition("/") if rest[:2] == "//" else ("", "", rest)
        path = "/" + posixpath.normpath(slash + path or "/").lstrip("/")
        if scheme == "file":
            if authority not in ("", "localhost"):
                raise ValueError(f"{shown(url)} names a host. A local path is file:///path.")
            return cls(scheme, "", unquote(path))
        if scheme == "s3":
            if not re.fullmatch(r"[\w.-]+", authority):
                raise ValueError('write s3://bucket/path. The server goes in "s3Endpoint".')
            return cls(scheme, authority, path)
        if ":" in path:
            raise ValueError(f"{shown(path)} holds a colon, which HDFS refuses. Remove it.")
        if scheme == "hdfs" and rest.startswith("///"):
            return cls(scheme, "", path)  # Hadoop's own files name the cluster.
        nodes = (_checked_authority(scheme, one.strip()) for one in authority.split(","))
        return cls(scheme, ",".join(sorted(nodes)), path)

    @cached_property
    def identity(self) -> str:
        """Equal for equal directories, and safe to store: the URL may come from a secret."""
        path = os.path.realpath(self.path) if self.scheme == "file" else self.path
        return hashlib.sha256(f"{self.scheme}://{self.authority}{path}".encode()).hexdigest()[:32]

    def of(self, name: str) -> str:
        """The path, on its file system, of something in this directory."""
        return posixpath.join(self.path, name) if name else self.path

    def url(self, name: str = "") -> str:
        path = self.of(name)
        return path if self.scheme == "file" else f"{self.scheme}://{self.authority}{path}"


def _checked_authority(scheme: str, authority: str) -> str:
    if "@" in authority:
        raise ValueError('a user does not go in the URL. Give it as "hadoop_user_name".')
    try:
        parts = urlsplit(f"//{authority}")
        port = parts.port
    except ValueError:
        raise ValueError(f"{shown(authority)} is not host:port. Check the port.") from None
    if not parts.hostname:
        raise ValueError(f"the URL names no NameNode. Write {scheme}://host:port/path.")
    if port is None and scheme in _DEFAULT_PORTS:
        return f"{authority.lower()}:{_DEFAULT_PORTS[scheme]}"
    return authority.lower() if port else authority
