"""Writing values as JSON."""

import math
from decimal import Decimal
from typing import Any

import msgspec

from ruleweir.errors import BadMessage

_DEEPEST_KEY = 16
_encode = msgspec.json.Encoder(decimal_format="number").encode


def write_json(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        raise BadMessage("a string holds half of a surrogate pair") from None
    except RecursionError:
        raise BadMessage("it is nested too deeply") from None


def as_key(value: Any) -> bytes:
    """The JSON of a value that messages are grouped by. The store can read it back."""
    _check_key(value, _DEEPEST_KEY)
    return write_json(value)


def _check_key(value: Any, levels: int) -> None:
    if type(value) is Decimal and math.isinf(value):
        raise BadMessage("its key holds a number that is too large")
    if type(value) in (list, dict):
        if not levels:
            raise BadMessage(f"its key is nested more than {_DEEPEST_KEY} levels deep")
        for item in value.values() if type(value) is dict else value:
            _check_key(item, levels - 1)
