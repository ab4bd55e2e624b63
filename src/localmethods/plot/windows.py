"""The stretch of a column that an axis shows, which outliers cannot widen."""

from collections.abc import Iterable

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, thinned
from localmethods.tables.columns import Column

_FEWEST_IN_GROUP = 7


def window(values: FloatArray, margin: float = 0.05) -> FloatArray:
    """Return the range of the values, less any that lie far beyond the rest, and a margin."""
    known = np.sort(thinned(values[np.isfinite(values)], 10**6))
    if not len(known):
        return np.array([0.0, 1.0])
    outer = max(len(known) // 20, int(len(known) > _FEWEST_IN_GROUP))
    low, high = known[outer], known[-1 - outer]
    room = 1.5 * (high - low) or np.inf
    low, high = known[(known >= low - room) & (known <= high + room)][[0, -1]]
    pad = (high - low) * margin if high > low else max(abs(low) * 1e-6, 0.5)
    return np.array([low - pad, high + pad], np.float64)


def joint_window(groups: Iterable[FloatArray], margin: float = 0.05) -> FloatArray:
    """Return a window that shows every group, however small or far from the others."""
    groups = [each for each in groups if np.isfinite(each).any()]
    whole = window(np.concatenate(groups or [np.empty(0)]), margin)
    large = [each for each in groups if len(each) > _FEWEST_IN_GROUP and np.ptp(each) != 0]
    ends = np.array([whole, *(window(each, 0.0) for each in large)])
    low, high = ends[:, 0].min(), ends[:, 1].max()
    # An end that the whole table set has its margin already.
    pad = margin * (high - low)
    return np.array([low - pad * (low < whole[0]), high + pad * (high > whole[1])])


def beyond(values: FloatArray, ends: FloatArray) -> AnyArray:
    """Return which values fall outside a window."""
    return np.asarray((values < ends[0]) | (values > ends[1]))


def shift(own: Column, shown: Column) -> float:
    """Return what takes one model's cells to another's. Each counts dates from its own first."""
    return shown.cell(own.origin) if own.origin != shown.origin else 0.0
