"""Adds rows into a table on threads, with the same rounding however many there are."""

from collections.abc import Callable

import numpy as np

from localmethods.arrays import FloatArray, frozen, strided
from localmethods.engine.threads import run_chunks
from localmethods.sums.folds import Images
from localmethods.tables.observations import part_of

Adder = Callable[[FloatArray, FloatArray, int, FloatArray], None]
"""Takes points, their weights, the stride through those, and the flat table to add to."""

_MOST_PARTS = 8
_ROWS_AT_ONCE = 2**18


def tally(
    add: Adder,
    points: FloatArray,
    weights: FloatArray,
    n_cells: int,
    threads: int,
    images: Images | None = None,
) -> FloatArray:
    """Return a flat table to which every row, and every image of one, has been added."""
    n_rows = len(points)
    n_parts = min(2 ** (n_rows // (n_cells + 2**16)).bit_length(), _MOST_PARTS)
    n_parts = min(n_parts, 2) if n_cells > 2**18 else n_parts
    tables = np.zeros((n_parts, n_cells + 8))[:, :n_cells]  # No two share a cache line.
    copies = images.most if images else 1
    at_once = max(1, _ROWS_AT_ONCE // copies)

    def work(parts: slice) -> None:
        for part in range(parts.start, parts.stop):
            stop = n_rows * (part + 1) // n_parts
            for start in range(n_rows * part // n_parts, stop, at_once):
                some = slice(start, min(start + at_once, stop))
                add(frozen(points[some]), *strided(weights[some]), tables[part])
                if images and copies > 1:
                    sources, moved = images.of(points[some])
                    add(frozen(moved), *strided(part_of(weights[some], sources)), tables[part])

    run_chunks(work, n_parts, threads, largest=1)
    for table in tables[1:]:
        tables[0] += table
    return np.asarray(tables[0])
