"""Show notes and lines of cells on a terminal, with the user's text inert."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich.cells import cell_len

from localmethods.text import plain

GAP = 2
"""The spaces between two columns."""


def note(text: str) -> None:
    """Print one plain line on standard error."""
    _say(_wrapped(plain(text), sys.stderr), sys.stderr)


def _say(line: str, stream: TextIO) -> None:
    try:
        print(line, file=stream, flush=True)
    except BrokenPipeError:
        silence(stream)  # The reader has seen enough, but files may still be wanted.


def silence(stream: TextIO) -> None:
    """Send what is left of a stream nowhere, or Python would complain of it again at exit."""
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _wrapped(line: str, stream: TextIO) -> str:
    """Break a long line between words, where a terminal would break it anywhere."""
    if not stream.isatty():
        return line
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, break_on_hyphens=False, break_long_words=False)


def print_lines(lines: Sequence[Sequence[str]]) -> None:
    """Print lines of cells in aligned columns. A line of one cell may run across them."""
    widths = _widths(lines)
    for line in lines:
        cells = [plain(cell) for cell in line]
        if len(cells) > 1:
            pairs = zip(cells, widths, strict=True)
            padded = (cell + " " * (width - cell_len(cell)) for cell, width in pairs)
            _say("".join(padded).rstrip(), sys.stdout)
        else:
            _say(_wrapped("".join(cells), sys.stdout), sys.stdout)


def print_figures(lines: Sequence[Sequence[str]]) -> None:
    """Print a header and its lines as a table, or where that is too wide, each as a sentence."""
    if not sys.stdout.isatty() or width_of(lines) <= shutil.get_terminal_size().columns:
        print_lines(lines)
    else:
        print_lines(
            [["; ".join(map(" ".join, zip(lines[0], line, strict=True)))] for line in lines[1:]]
        )


def width_of(lines: Sequence[Sequence[str]]) -> int:
    """Return how wide `print_lines` makes these."""
    return sum(_widths(lines)) - GAP


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    columns = zip(*(line for line in lines if len(line) > 1), strict=True)
    return [max(cell_len(plain(cell)) for cell in column) + GAP for column in columns]
