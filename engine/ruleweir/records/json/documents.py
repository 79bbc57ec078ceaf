"""Reading a body as JSON, exactly: every number keeps the text that it was sent as."""

import json
from typing import Any, NoReturn

from ruleweir.errors import BadMessage

DEEPEST = 256
BOM = b"\xef\xbb\xbf"
_KINDS = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


class Number(str):
    """A number with a fraction or an exponent, as written."""

    __slots__ = ()


class LongInteger(str):
    """An integer with more digits than any column holds, as written."""

    __slots__ = ()


def _integer(text: str) -> int | LongInteger:
    return int(text) if len(text) <= 20 else LongInteger(text)


def _constant(name: str) -> NoReturn:
    raise BadMessage(f"the body is not JSON: {name} is not a JSON number")


_decode = json.JSONDecoder(parse_float=Number, parse_int=_integer, parse_constant=_constant).decode


def split_lines(body: bytes) -> list[bytes]:
    return [line for line in body.removeprefix(BOM).split(b"\n") if line.strip(b" \t\r")]


def parse(body: bytes, *, lines: bool = False) -> list[dict[str, Any]]:
    """The objects in a body. Raises `BadMessage` if it holds anything else."""
    if not body.removeprefix(BOM).strip(b" \t\r\n"):
        raise BadMessage("the body is empty")
    if lines:
        values = [_value(line) for line in split_lines(body)]
        holder = "a line of the body is"
    elif isinstance(value := _value(body.removeprefix(BOM)), list):
        values, holder = value, "a member of the body's array is"
    else:
        values, holder = [value], "the body is"
    for value in values:
        if not isinstance(value, dict):
            raise BadMessage(f"{holder} {_KINDS.get(type(value), 'a number')}, not a JSON object")
    return values


def dumps(value: Any) -> str:
    """JSON for a value that `parse` gave."""
    if isinstance(value, Number | LongInteger):
        return str(value)
    if isinstance(value, dict):
        return f"{{{','.join([f'{dumps(key)}:{dumps(item)}' for key, item in value.items()])}}}"
    if isinstance(value, list):
        return f"[{','.join([dumps(item) for item in value])}]"
    return json.dumps(value, ensure_ascii=isinstance(value, str) and not is_unicode(value))


def is_unicode(text: str) -> bool:
    """False if it holds half of a surrogate pair, which JSON can spell and UTF-8 cannot."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def _value(data: bytes) -> Any:
    try:
        value = _decode(data.decode())
        if data.count(b"[") + data.count(b"{") <= DEEPEST or not _is_too_deep(value):
            return value
    except UnicodeDecodeError as error:
        raise BadMessage(f"the body is not UTF-8 text, at byte {error.start}") from None
    except json.JSONDecodeError as error:
        what = error.msg.removesuffix(" at").removesuffix(" starting")
        raise BadMessage(f"the body is not JSON: {what}, at character {error.pos + 1}") from None
    except RecursionError:
        pass
    raise BadMessage(f"the body is nested more than {DEEPEST} levels deep. Flatten it")


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST):
        level = [
            item
            for parent in level
            if isinstance(parent, dict | list)
            for item in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return any(isinstance(item, dict | list) for item in level)
