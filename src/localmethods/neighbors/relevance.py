"""How much each column says about the targets on its own: the first guess at its weight."""

import numpy as np

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray, sum_by
from localmethods.neighbors.soft_loss import Pool

_ROWS = 4096
_BINS = 8
_FLOOR = 0.05
"""Every column gets this part of the best one's relevance: it may matter jointly with others."""


def log_relevance(pool: Pool, is_category: BoolArray) -> FloatArray:
    """Return log-weights, with mean 0, that go as the root of the variance each column explains."""
    cells, targets, weights = (each[:_ROWS] for each in pool)
    explained = np.zeros(cells.shape[1])
    for column, values in enumerate(cells.T):
        groups = _groups(values, is_category[column])
        by_chance = groups.max() / len(groups)
        shares = [_explained(groups, target, weights + 1e-12) for target in targets.T]
        explained[column] = max(float(np.mean(shares)) - by_chance, 0.0)
    logs = np.log(explained + _FLOOR * explained.max() + 2 / len(cells)) / 2
    return np.asarray(logs - logs.mean())


def _groups(values: FloatArray, is_category: bool) -> IntArray:
    """Number the rows by category, or by eighths of the values. Gaps are a group of their own."""
    if not is_category:
        known = np.sort(values[values == values])
        edges = known[np.arange(1, _BINS) * len(known) // _BINS] if len(known) else known
        # A value that is several edges at once, because most rows share it, then stands apart.
        places = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
        values = np.where(values == values, (places + 1) // 2, np.nan)
    return np.unique(values, return_inverse=True)[1]


def _explained(groups: IntArray, target: AnyArray, weights: FloatArray) -> float:
    """Return the share of the target's variance, or of its classes', that lies between groups."""
    weights = weights / weights.sum()
    sizes = sum_by(groups, weights)
    if target.dtype.kind == "f":
        centered = target - weights @ target
        between = (sum_by(groups, weights * centered) ** 2 / sizes).sum()
        total = weights @ centered**2
    else:
        pairs, positions = np.unique(groups.astype(np.int64) << 32 | target, return_inverse=True)
        overall = (sum_by(target, weights) ** 2).sum()
        between = (sum_by(positions, weights) ** 2 / sizes[pairs >> 32]).sum() - overall
        total = 1 - overall
    return float(between / total) if total > 1e-12 else 0.0
