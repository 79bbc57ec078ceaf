"""Wording that messages to people share."""


def plural(count: int, noun: str, many: str = "") -> str:
    """Return a count with its noun, such as "1 file" or "2,000 files"."""
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"
