"""Printing for people and for programs."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def print_json(value: object, *, one_line: bool = False) -> None:
    import msgspec

    text = msgspec.json.encode(value)
    # JSON leaves the controls from U+0080 on as they are, and some terminals obey them.
    text = re.sub(rb"\xc2([\x80-\x9f])", lambda found: b"\\u%04x" % found[1][0], text)
    sys.stdout.buffer.write((text if one_line else msgspec.json.format(text)) + b"\n")


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never wrapped or cut, so `grep` and `less -S` work on them."""
    from rich.cells import cell_len

    rows = list(rows)
    numeric = [any(type(row[at]) is int for row in rows) for at in range(len(heads))]
    lines = [list(heads)]
    lines += [[f"{v:,}" if type(v) is int else printable(str(v)) for v in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for cell, width, right in zip(line, widths, numeric, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(padding + cell if right else cell + padding)
        print("  ".join(cells).rstrip())


def print_more(cursor: str | None) -> None:
    if cursor:
        print(f"\nThere are more: add --cursor {printable(shlex.quote(cursor))}")


def short_time(iso: str | None) -> str:
    return iso[:19].replace("T", " ") if iso else "-"


def print_pairs(pairs: Iterable[tuple[str, object]]) -> None:
    """Print aligned names and values, leaving out those with no value."""
    shown = [(name, value) for name, value in pairs if value not in (None, "")]
    width = max(len(name) for name, _ in shown) + 1
    for name, value in shown:
        print(f"{name + ':':<{width}}  {printable(str(value))}")


def print_row(row: dict[str, object], *, indent: str = "", width: int | None = None) -> None:
    import msgspec

    values = {name: value for name, value in row.items() if value is not None}
    print(
        indent
        + printable(msgspec.json.format(msgspec.json.encode(values), indent=0).decode())[:width]
    )


@contextmanager
def progress_bar(label: str, *, quiet: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Show a bar if standard error is a terminal. Yields a function of (done, total)."""
    if quiet or not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task = bars.add_task(label, total=None)
        yield lambda done, total: bars.update(task, completed=done, total=total)


def print_sample(files: list[Path], rows: list[dict[str, object]]) -> None:
    for path in [path for path in files if path.suffix == ".parquet" and rows][:1]:
        print(f"\nThe first rows of {path.name}:")
        for row in rows[:5]:
            print_row(row, indent="  ", width=400)
