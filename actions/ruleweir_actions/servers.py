"""Settings that name a server, or need an optional package."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator

from ruleweir.language.rule_model import fault


class Server(NamedTuple):
    scheme: str
    host: str
    port: int
    user: str
    password: str

    @classmethod
    def of(cls, url: str, ports: Mapping[str, int]) -> "Server":
        parts = urlsplit(url.strip())
        user, password = (unquote(one or "") for one in (parts.username, parts.password))
        port = parts.port or ports[parts.scheme]
        return cls(parts.scheme, parts.hostname or "", port, user, password)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def server_url(*schemes: str) -> AfterValidator:
    def check(url: str) -> str:
        try:
            server = Server.of(url, dict.fromkeys(schemes, 1))
            if server.scheme in schemes and server.host:
                return url
        except (ValueError, KeyError):
            pass
        # The text is not repeated, since it may hold a password.
        raise ValueError(
            f"this is not a URL of the form {schemes[0]}://user:password@host:port. Correct it."
        )

    return AfterValidator(check)


def missing_extra(module: str, extra: str) -> list[Any]:
    """The fault to report, in a list, if the extra that brings this module is not installed."""
    text = f"this needs an optional package. Install ruleweir[{extra}]."
    return [] if find_spec(module) else [fault((), text)]
