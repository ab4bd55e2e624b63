"""Copies of large tables, made on threads and a cached block at a time."""

from typing import Literal

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.engine.threads import run_chunks

_BLOCK_CELLS = 2**15
_THREADED_CELLS = 2**18


def copied(cells: FloatArray, threads: int) -> FloatArray:
    """Return a read-only copy."""
    result = np.empty(cells.shape)
    size = max(1, 4 * _THREADED_CELLS // cells.shape[1])
    run_chunks(lambda part: np.copyto(result[part], cells[part]), len(cells), threads, size)
    return frozen(result)


def taken(
    cells: FloatArray, rows: IntArray, threads: int, order: Literal["C", "F"] = "C"
) -> FloatArray:
    """Return some rows, laid out by row or by column."""
    result = np.empty((len(rows), cells.shape[1]), cells.dtype, order)
    size = max(16, _BLOCK_CELLS // cells.shape[1])

    def work(part: slice) -> None:
        result[part] = cells.take(rows[part], axis=0)

    run_chunks(work, len(rows), threads if result.size > _THREADED_CELLS else 1, size, size)
    return result
