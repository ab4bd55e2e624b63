"""Search among sparse rows, through the list of rows that have each column.

With t the term of a norm, Σ t(a − b) is the two rows' own totals, corrected in the columns that
both have. Only those corrections take any work.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import WIDTH, bits, first, load, lowest_bit

_CANCELLED = 1e-2
"""Below this share of the totals, a distance has lost digits, and is measured afresh."""


class Lists(NamedTuple):
    """A sparse matrix by rows or by columns, with ascending positions within each."""

    starts: IntArray
    positions: IntArray
    values: FloatArray
    sizes: FloatArray
    """Each row's distance from 0."""


@inlined
def _merged(norm: Any, rows: Lists, row: int, queries: Lists, query: int) -> float:
    at, other, total = rows.starts[row], queries.starts[query], 0.0
    while at < rows.starts[row + 1] or other < queries.starts[query + 1]:
        mine = rows.positions[at] if at < rows.starts[row + 1] else 2**62
        theirs = queries.positions[other] if other < queries.starts[query + 1] else 2**62
        gap = 0.0
        if mine <= theirs:
            gap, at = rows.values[at], at + 1
        if theirs <= mine:
            gap, other = gap - queries.values[other], other + 1
        total = norm.add(total, gap, 0)
    return total


@compiled
def search_postings(
    rows: Lists, columns: Lists, norm: Any, rule: Any, queries: Lists, totals: FloatArray
) -> None:
    """Offer the rule every row within its reach. ``totals`` has ``WIDTH`` entries to spare."""
    n_rows = len(rows.sizes)
    for query in range(len(queries.sizes)):
        size = queries.sizes[query]
        for row in range(n_rows):
            totals[row] = rows.sizes[row] + size
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.positions[entry], queries.values[entry]
            own = norm.add(0.0, value, 0)
            for at in range(
                np.uint64(columns.starts[column]), np.uint64(columns.starts[column + 1])
            ):
                other = columns.values[at]
                change = norm.add(0.0, other - value, 0) - norm.add(own, other, 0)
                totals[np.uint64(columns.positions[at])] += change
        for start in range(0, n_rows, WIDTH):
            is_near = load(totals, start) <= rule.reach(query) + 1e-9 * size
            pending = bits(is_near & first(n_rows - start))
            while pending:
                row = start + lowest_bit(pending)
                pending &= pending - 1
                distance = totals[row]
                if distance < _CANCELLED * size:
                    distance = _merged(norm, rows, row, queries, query)
                if distance <= rule.reach(query):
                    rule.take(query, row, distance)
