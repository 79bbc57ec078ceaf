"""Finding secrets in text, in whichever spelling a server has sent them back."""

import html
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple

_HEAD = 8
"""A secret that is cut off is recognised from this many characters on."""
_DEEPEST_ESCAPING = 2
_ELLIPSES = ("…", "...")
_WORD_END = re.compile(r"""[\s"'…]|\.\.\.""")
_LONGEST_WORD = 500
_REFERENCE = re.compile(r"\$\{env:[^}]*\}")
_URL_SAFE = str.maketrans("+/", "-_")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


class Secret(NamedTuple):
    value: str
    stand_in: str
    is_certain: bool
    """It is known to be a secret, so its start alone is hidden too. Any other value may be a
    path or a host, whose start is ordinary text unless an ellipsis shows that it was cut off."""


class _Span(NamedTuple):
    start: int
    end: int
    stand_in: str


class Echoes:
    """A finder for the spellings of some secrets. It never changes, so threads can share it."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        self._by_head: dict[str, list[Secret]] = {}
        for secret in secrets:
            for spelling in _spellings(secret.value):
                found = self._by_head.setdefault(spelling[:_HEAD], [])
                found.append(secret._replace(value=spelling))

    def hidden(self, text: str) -> str:
        """The text with a stand-in for each secret. Hiding twice changes nothing."""
        if not (spans := list(self._find(text, _DEEPEST_ESCAPING))):
            return text
        spans += [_Span(*found.span(), found[0]) for found in _REFERENCE.finditer(text)]
        pieces, done = [], 0
        for start, end, stand_in in sorted(spans, key=lambda span: (span.start, -span.end)):
            if end > done:
                pieces += [text[done:start], stand_in]
                done = end
        return "".join(pieces) + text[done:]

    def _find(self, text: str, depth: int) -> Iterator[_Span]:
        for head in filter(text.__contains__, self._by_head):
            for found in re.finditer(re.escape(head), text):
                start = found.start()
                for value, stand_in, is_certain in self._by_head[head]:
                    alike = map(eq, value, text[start : start + len(value)])
                    end = start + sum(takewhile(bool, alike))
                    if end - start == len(value):
                        yield _Span(start, end, stand_in)
                        continue
                    # The whole word goes, or the result would tell how much of a guess is right.
                    word = _WORD_END.search(text, end, end + _LONGEST_WORD)
                    end = word.start() if word else min(end + _LONGEST_WORD, len(text))
                    if is_certain or text.startswith(_ELLIPSES, end):
                        yield _Span(start, end, stand_in)
        # Each kind of escape is undone by itself, since a secret may hold the marks of another.
        for mark, escape, decode in _ESCAPES if depth else ():
            if mark in text and (plain := escape.sub(decode, text)) != text:
                places: list[int] = []
                for start, end, stand_in in self._find(plain, depth - 1):
                    places = places or _places(text, escape, decode)
                    yield _Span(places[start], places[end], stand_in)


def _spellings(value: str) -> set[str]:
    """Return a value's spellings, except those with escapes, which are too many to list."""
    raw = value.encode(errors="surrogateescape")
    found = {value, value.replace(" ", "+"), raw.hex(), raw.hex().upper()}
    for before in range(3):
        # In base64, what stands before a value shifts it, and shares the letters at its ends.
        encoded = b64encode(bytes(before) + raw).decode()
        own = encoded[-(-before * 4 // 3) : (before + len(raw)) * 4 // 3]
        for spelling in (own, own.translate(_URL_SAFE)):
            found |= {spelling, spelling + encoded[(before + len(raw)) * 4 // 3 :]}
    return found


def _from_hex(escape: re.Match[str]) -> str:
    raw = bytes.fromhex(re.sub(r"%|\\x", "", escape[0]))
    return raw.decode("latin-1" if len(raw) == 1 else "utf-8", errors="replace")


def _from_backslash(escape: re.Match[str]) -> str:
    letter = escape[0][1]
    if len(escape[0]) == 2:
        return _CONTROLS.get(letter, letter)
    return _from_hex(escape) if letter == "x" else str(json.loads(f'"{escape[0]}"'))


def _one_letter(mark: str) -> str:
    """A pattern for the escaped bytes of one letter in UTF-8, or else for one byte."""
    more = f"(?:{mark}[89ab][0-9a-f])"
    starts = f"[cd][0-9a-f]{more}|e[0-9a-f]{more}{{2}}|f[0-4]{more}{{3}}|[0-9a-f]{{2}}"
    return f"{mark}(?i:{starts})"


_Decode = Callable[[re.Match[str]], str]
_JSON_LETTER = r"\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|\\u[0-9a-fA-F]{4}"
_ESCAPES: tuple[tuple[str, re.Pattern[str], _Decode], ...] = (
    ("%", re.compile(_one_letter("%")), _from_hex),
    ("\\", re.compile("|".join([_JSON_LETTER, _one_letter(r"\\x"), r"\\."])), _from_backslash),
    ("&", re.compile(r"&#?\w{1,30};"), lambda escape: html.unescape(escape[0])),
)


def _places(text: str, escape: re.Pattern[str], decode: _Decode) -> list[int]:
    """Where each letter of the decoded text starts in `text`, and then where the last ends."""
    places: list[int] = []
    done = 0
    for found in escape.finditer(text):
        places += [*range(done, found.start()), *[found.start()] * len(decode(found))]
        done = found.end()
    return [*places, *range(done, len(text) + 1)]
