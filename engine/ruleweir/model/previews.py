"""A message's body, in a form that JSON can carry."""

import base64
import codecs
from typing import Literal


def preview(body: bytes, *, cut: bool) -> tuple[str, Literal["text", "base64"]]:
    """Return the body as text or else as base64, and which. A `cut` one may end in a letter."""
    try:
        return codecs.utf_8_decode(body, "strict", not cut)[0], "text"
    except UnicodeDecodeError:
        return base64.b64encode(body).decode(), "base64"
