"""Tells rows that are copies of one observation from observations that happen to agree.

A resampled or double-entered row is predicted perfectly by its twin. Leaving out one row at a time
would then choose k = 1 and report no error at all.
"""

import numpy as np

from localmethods.arrays import AnyArray, thinned
from localmethods.tables.rows import Rows

_LEAST_REPEATED = 0.05
_LEAST_AGREEING = 0.98
_FINE_VALUES = 20
_FINE_SHARE = 0.2
"""A column with this many values for each site makes equal rows unlikely to arise by chance."""


def has_copies(rows: Rows, targets: AnyArray) -> bool:
    """Return whether many rows repeat a fine measurement, and nearly all of those their target."""
    if rows.total - rows.n_sites < _LEAST_REPEATED * rows.total:
        return False
    is_repeated = rows.table.counts > 1
    agrees = np.ones(rows.n_sites, bool)
    for values in targets.T:
        firsts = rows.starts[:-1]
        agrees &= np.minimum.reduceat(values, firsts) == np.maximum.reduceat(values, firsts)
    if agrees[is_repeated].mean() < _LEAST_AGREEING:
        return False
    numbers = np.sort(thinned(rows.table.cells, 1024)[:, rows.table.schema.is_scalable], axis=0)
    most_values = ((numbers[1:] > numbers[:-1]).sum(axis=0) + 1).max(initial=0)
    return bool(most_values >= max(_FINE_VALUES, _FINE_SHARE * len(numbers)))
