"""`${env:NAME}` references: resolved at use, and put back wherever their values would show."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from ruleweir.language.echoes import Echoes, Secret

_REFERENCE = re.compile(r"\$\{env:([^}]*)\}", re.IGNORECASE)
# How a value may be spelt in stored data, by the word that its sealed reference starts with.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    "env-escaped": lambda value: repr(value)[1:-1],
    "env-url": lambda value: quote(value, safe=""),
    "env": str,
}
_SEALED = re.compile(rf"\$\{{\{{|\$\{{({'|'.join(_SPELLINGS)}):([^}}]*)\}}")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)(?!\$\{env:[^}]*\}@)[^\s/]+@")
_SECRET_NAME = re.compile(
    "authorization|cookie|password|secret|token|api.?key|(^|_)salt$|^credential$", re.IGNORECASE
)
_SECRET_HOLDER = re.compile(
    f"{_SECRET_NAME.pattern}|(^|access.?|private.?)key$|pass$|pwd$|credentials?$", re.IGNORECASE
)
"""The name of a variable, a header or a query's key whose value is certainly a secret."""
_PASSWORD_IN_URL = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_PLACE = re.compile(r"\w+://|/[\w.-]+/[\w./-]+$")
_QUERY_PAIR = re.compile(r"[?&]([^=&#\s]+)=([^&#\s]+)")
_SHORTEST_MASKED = 4  # Shorter values, such as "1", would match all over ordinary text.

_references: dict[str, str] = {}
_masking: re.Pattern[str] | None = None
_secrets: list[Secret] = []
_learning = threading.Lock()


class UnsetVariable(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the environment variable {name} is not set. Set it where Ruleweir runs.")


def resolve(value: Any) -> Any:
    """Replace the references in a JSON value."""

    def resolved(text: str) -> str:
        return _REFERENCE.sub(lambda found: _look_up(found[1]), text) if "${" in text else text

    return _each_string(value, resolved)


def seal(value: Any) -> Any:
    """Make a JSON value safe to store, by turning resolved values back into their references."""
    # What only looks like a reference, perhaps from a message, must never be resolved.
    return _each_string(value, lambda text: _put_back(text.replace("${", "${{")))


def unseal(value: Any) -> Any:
    def restore(found: re.Match[str]) -> str:
        return "${" if found[1] is None else _SPELLINGS[found[1]](_look_up(found[2]))

    return _each_string(value, lambda text: _SEALED.sub(restore, text))


def mask(text: str, sent: Mapping[str, str] | None = None) -> str:
    """Text that is fit to store or show: no resolved value, no URL password, valid Unicode.

    Mask a text before cutting it short. For a server's reply, `sent` gives the URL and headers
    of the request by name, so that secrets which stand in the rule itself are hidden too.
    """
    if _secrets:
        text = _echoes_of_variables(len(_secrets)).hidden(text)
    if sent and text:
        own = {secret for name, value in sent.items() for secret in _secrets_in(name, value)}
        text = _echoes_of(frozenset(own)).hidden(text) if own else text
    return _presentable(text)


def unfinished_secret(text: str) -> int:
    """Where a secret may begin that runs past the text's end. With none, the text's length."""
    starts = (
        at
        for value in {secret.value for secret in _secrets}
        for at in range(max(len(text) - len(value) + 1, 0), len(text))
        if text[at] == value[0] and value.startswith(text[at:])
    )
    return min(starts, default=len(text))


def _presentable(text: str) -> str:
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1***@", text)
    if text.isprintable():
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def mask_definition(value: Any) -> Any:
    """Mask a rule's JSON, including any literal value under a key such as `password`."""
    if isinstance(value, list):
        return list(map(mask_definition, value))
    if not isinstance(value, dict):
        return _each_string(value, lambda text: _presentable(_put_back(text)))
    named = next((str(item) for key, item in value.items() if key.lower() == "name"), "")
    return {
        key: "***"
        if _SECRET_NAME.search(named if key.lower() == "value" else key) and "${" not in str(item)
        else mask_definition(item)
        for key, item in value.items()
    }


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """The secret parts of a named value: itself, its token, or a URL's password and keys."""
    parts = _PASSWORD_IN_URL.findall(value)
    parts += [part for key, part in _QUERY_PAIR.findall(value) if _SECRET_HOLDER.search(key)]
    parts += list(map(unquote, parts))
    if _SECRET_HOLDER.search(name) and not _PLACE.match(value):
        # A scheme, such as "Bearer", is no secret, and a server may echo the token without it.
        parts += [value, re.sub(r"(?i)^(basic|bearer|token) +", "", value.strip())]
    return (part for part in parts if len(part) >= _SHORTEST_MASKED)


@lru_cache(maxsize=1)
def _echoes_of_variables(count: int) -> Echoes:
    return Echoes(_secrets[:count])


@lru_cache(maxsize=256)
def _echoes_of(secrets: frozenset[str]) -> Echoes:
    return Echoes([Secret(secret, "***", is_certain=True) for secret in secrets])


def _put_back(text: str) -> str:
    if _masking is None:
        return text
    return _masking.sub(lambda found: _references.get(found[0], found[0]), text)


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [_each_string(item, change) for item in value]
    if isinstance(value, dict):
        return {key: _each_string(item, change) for key, item in value.items()}
    return value


def _look_up(name: str) -> str:
    if (name := name.strip()) not in os.environ:
        raise UnsetVariable(name)
    value = os.environ[name]
    if len(value) >= _SHORTEST_MASKED and value not in _references:
        with _learning:
            _learn(name, value)
    return value


def _learn(name: str, value: str) -> None:
    global _masking
    reference = f"${{env:{name}}}"
    _secrets.append(Secret(value, reference, is_certain=False))
    _secrets.extend(Secret(part, reference, is_certain=True) for part in _secrets_in(name, value))
    for word, spell in _SPELLINGS.items():
        _references[spell(value)] = f"${{{word}:{name}}}"
    longest_first = sorted(_references, key=len, reverse=True)
    # References match first, so that they stay as they are.
    _masking = re.compile("|".join([r"\$\{env:[^}]*\}", *map(re.escape, longest_first)]))
