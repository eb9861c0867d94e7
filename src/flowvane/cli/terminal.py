"""Printing. Text from a user's file never reaches the terminal as markup or as an escape sequence."""

import json
import logging
import shutil
import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from flowvane.wording import plain

_QUIET_SECONDS, _LOG_SECONDS = 2, 10
_WIPE = "\x1b[K"


def say(text: str) -> None:
    """Progress, notices and errors: one line on standard error."""
    wipe_progress()
    print(plain(text), file=sys.stderr, flush=True)


def show(text: str = "") -> None:
    print(plain(text))


def show_wrapped(text: str, bullet: str = "") -> None:
    """Prose, folded on a terminal and left whole for other programs."""
    width = min(shutil.get_terminal_size().columns, 120) if sys.stdout.isatty() else sys.maxsize
    print(textwrap.fill(plain(text), width, initial_indent=bullet, subsequent_indent=" " * len(bullet)))


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1, notes: Sequence[Sequence[str]] = ()
) -> None:
    """The first `left` columns are text and the others figures. No cell is ever cut short.

    `notes` are lines to show under each row.
    """
    from rich.cells import cell_len

    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line, under in zip_longest(lines, [(), (), *notes], fillvalue=()):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gap if n < left else gap + cell for n, (cell, gap) in enumerate(zip(line, gaps, strict=True))]
        print("  ".join(cells).rstrip())
        for note in under:
            show(f"    {note}")


class NoticeHandler(logging.Handler):
    """Says each thing once, however many models meet it."""

    def __init__(self) -> None:
        super().__init__()
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := record.getMessage()) not in self.said:
            self.said.add(text)
            say(text)


class ProgressHandler(logging.Handler):
    """Silent for a quick job. Then one line that rewrites itself on a terminal, or a new one now and then in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._due = time.monotonic() + _QUIET_SECONDS

    def emit(self, record: logging.LogRecord) -> None:
        text, on_terminal = record.getMessage(), sys.stderr.isatty()
        if not text:
            wipe_progress()
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.2 if on_terminal else _LOG_SECONDS)
            print(f"\r{text}{_WIPE}\r" if on_terminal else f"{text}\n", end="", file=sys.stderr, flush=True)


def wipe_progress() -> None:
    if sys.stderr.isatty():
        print(_WIPE, end="", file=sys.stderr, flush=True)
