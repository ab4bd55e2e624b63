"""Kernel sums in NumPy, for terms that the engine cannot compute, such as the user's own kernel."""

from collections.abc import Callable

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.threads import report

LogTerms = Callable[[IntArray, IntArray], FloatArray]
"""Gives the log of the kernel between some queries and some rows, shape (queries, rows)."""

_QUERIES = 32
_PAIRS = 2**15


def sum_plainly(
    log_terms: LogTerms,
    add_up: Callable[[FloatArray, IntArray, IntArray], FloatArray],
    n_sums: int,
    rows_at: FloatArray,
    windows: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return each query's sums, and the log of their common factor.

    ``add_up`` gives the sums for a block of terms, given its queries and rows. ``rows_at`` is one
    coordinate of the rows; only those within a query's window, shape (n_queries, 2), can add to it.
    """
    rows, queries = np.argsort(rows_at), np.argsort(windows[:, 0])
    rows_at = rows_at[rows]
    sums, logs = np.zeros((len(queries), n_sums)), np.full(len(queries), -1e300)
    for first in range(0, len(queries), _QUERIES):
        report("Summing", first, len(queries))
        some = queries[first : first + _QUERIES]
        start = np.searchsorted(rows_at, windows[some, 0].min())
        near = rows[start : np.searchsorted(rows_at, windows[some, 1].max(), side="right")]
        for at in range(0, len(near), _PAIRS // len(some)):
            block = near[at : at + _PAIRS // len(some)]
            terms = log_terms(some, block)
            peaks = np.maximum(terms.max(axis=1), logs[some])
            sums[some] *= np.exp(logs[some] - peaks)[:, None]
            sums[some] += add_up(np.exp(terms - peaks[:, None]), some, block)
            logs[some] = peaks
    report("Summing", len(queries), len(queries))
    return sums, logs
