"""Finds repeated queries, so that each is answered once."""

import math
from collections.abc import Callable

import numpy as np

from localmethods.arrays import FloatArray, IntArray, is_finite, ordering, row_hashes, thinned

_FEWEST_QUERIES = 4096


def distinct_rows(rows: FloatArray) -> tuple[IntArray, IntArray]:
    """Return some rows' positions, and for every row which of those it equals, bit for bit."""
    bits = rows.view(f"u{rows.itemsize}")
    order = np.argsort(row_hashes(rows))
    is_first = np.ones(len(rows), bool)
    in_order = bits.take(order, axis=0).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    is_first[1:] = in_order[1:] != in_order[:-1]
    firsts = order[is_first]
    # The rows keep their order, in which neighbours stand together.
    is_kept = np.zeros(len(rows), bool)
    is_kept[firsts] = True
    copies = np.empty(len(rows), np.intp)
    copies[order] = (np.cumsum(is_kept) - 1)[firsts][np.cumsum(is_first) - 1]
    return np.flatnonzero(is_kept), copies


def repeats_often(rows: FloatArray) -> bool:
    """Return whether a sample suggests that many rows are repeats."""
    if len(rows) < _FEWEST_QUERIES or not rows.size:
        return False
    # If each row has one twin, a sample of 4√n rows holds 8 pairs of twins.
    sample = thinned(rows, 4 * math.isqrt(len(rows)))
    hashes = np.sort(row_hashes(sample))
    return bool(np.count_nonzero(hashes[1:] == hashes[:-1]) >= 6)


def once_each(answer: Callable[[FloatArray], FloatArray], rows: FloatArray) -> FloatArray:
    """Return ``answer(rows)``, asking about each distinct row once if many are repeats."""
    if not repeats_often(rows := np.ascontiguousarray(rows)):
        return answer(rows)
    if rows.shape[1] > 1 or not is_finite(rows):
        distinct, copies = distinct_rows(rows)
        return answer(rows[distinct]).take(copies, axis=0)
    # One column sorts faster than it hashes, and is answered faster in order.
    order, values = ordering(rows[:, 0])
    is_first, copies = np.append(True, values[1:] > values[:-1]), np.empty(len(rows), np.int32)
    copies[order] = np.cumsum(is_first, dtype=np.int32) - 1
    return answer(values[is_first, None]).take(copies, axis=0)
