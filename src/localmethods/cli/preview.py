"""Shows on a terminal as much of a table of results as fits."""

import math
from collections.abc import Collection, Sequence

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from localmethods.cli.terminal import GAP, note
from localmethods.text import plain

_SHOWN_ROWS = 40
_WIDEST_CELL = 24
_NAMED_COLUMNS = 6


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
    if sum(widths[i] + GAP for i in answers) > room + GAP:
        # Folding long headers saves room and hides nothing.
        for i in answers:
            widths[i] = min(widths[i], max(bare[i], _WIDEST_CELL // 2))

    def fits(block: dict[int, int], i: int) -> bool:
        return sum(block.values()) + GAP * len(block) + widths[i] <= room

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
