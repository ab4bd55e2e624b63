"""Show tables and notes on a terminal, with the user's text inert."""

import math
import os
import shutil
import sys
import textwrap
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TextIO

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localmethods.text import plain

_SHOWN_ROWS = 40
_WIDEST_CELL = 24
_GAP = 2
_NAMED_COLUMNS = 6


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
    return sum(_widths(lines)) - _GAP


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    columns = zip(*(line for line in lines if len(line) > 1), strict=True)
    return [max(cell_len(plain(cell)) for cell in column) + _GAP for column in columns]


def show_table(frame: pl.DataFrame, keep: Collection[str] = ()) -> None:
    """Print the first rows of the columns in `keep`, and of as many others as fit."""
    console = Console()
    head = frame.head(_SHOWN_ROWS)
    names = [plain(name) for name in frame.columns]
    cells = _format(head)
    widths = [max(map(cell_len, [name, *texts])) for name, texts in zip(names, cells, strict=True)]
    answers = [i for i, name in enumerate(frame.columns) if name in keep]
    shown = _fit(
        widths, [max(map(cell_len, texts), default=1) for texts in cells], answers, console.width
    )

    for block in shown:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for i, width in block.items():
            numeric = head.dtypes[i].is_numeric()
            table.add_column(
                Text(names[i], overflow="fold"),
                justify="right" if numeric else "left",
                width=width,
            )
        for row in range(head.height):
            table.add_row(*(Text(cells[i][row], no_wrap=True, overflow="ellipsis") for i in block))
        if block is not shown[0]:
            console.line()
        console.print(table)

    visible = {i for block in shown for i in block}
    hidden = [name for i, name in enumerate(names) if i not in visible]
    if hidden:
        more = f" and {len(hidden) - _NAMED_COLUMNS} more" if len(hidden) > _NAMED_COLUMNS else ""
        note(f"No room for {', '.join(hidden[:_NAMED_COLUMNS])}{more}.")
    if frame.height > head.height:
        note(f"Showing the first {head.height} of {frame.height:,} rows.")
    if hidden or frame.height > head.height:
        note("For the whole table, pass -o FILE or pipe the output.")


def _fit(
    full: Sequence[int], bare: Sequence[int], answers: Sequence[int], room: int
) -> list[dict[int, int]]:
    """Return blocks of column widths by position, given widths with and without the header.

    There is one block unless the answers alone overflow the terminal.
    """
    widths = [
        min(width, room if i in answers else _WIDEST_CELL, room) for i, width in enumerate(full)
    ]
    if sum(widths[i] + _GAP for i in answers) > room + _GAP:
        # Folding long headers saves room and hides nothing.
        for i in answers:
            widths[i] = min(widths[i], max(bare[i], _WIDEST_CELL // 2))

    def fits(block: dict[int, int], i: int) -> bool:
        return sum(block.values()) + _GAP * len(block) + widths[i] <= room

    blocks: list[dict[int, int]] = [{}]
    for i in answers:
        if not fits(blocks[-1], i):
            blocks.append({})
        blocks[-1][i] = widths[i]
    for i in range(len(widths)):
        if i not in answers:
            if not fits(blocks[0], i):
                break
            blocks[0][i] = widths[i]
    return [dict(sorted(block.items())) for block in blocks]


def _format(frame: pl.DataFrame) -> list[list[str]]:
    """Return each column's cells as text, with floats to about four digits."""
    sizes = {
        column.name: sorted(abs(value) for value in column if value and math.isfinite(value))
        for column in frame
        if column.dtype.is_float()
    }
    layouts = {name: _float_layout(each) for name, each in sizes.items()}
    # Probabilities are compared across columns, so a rare class gets no extra decimals.
    largest = {name: max(each, default=0) for name, each in sizes.items()}
    shares = {name: size for name, size in largest.items() if size <= 1}
    if sum(shares.values()) >= 0.1:
        layouts |= dict.fromkeys(shares, ".3f")
    return [_texts(column, layouts.get(column.name, "")) for column in frame]


def _texts(column: pl.Series, layout: str) -> list[str]:
    return ["" if value is None else plain(format(value, layout)) for value in column]


def _float_layout(sorted_sizes: Sequence[float]) -> str:
    typical = sorted_sizes[len(sorted_sizes) // 2] if sorted_sizes else 1.0
    if not 1e-5 <= typical < 1e15:
        return ".3e"
    return f".{max(3 - math.floor(math.log10(typical)), 0)}f"
