"""Chooses between the tree and the scan, by trying a tree on a sample of the rows."""

import math

import numpy as np

from localmethods.arrays import FloatArray, frozen, thinned
from localmethods.engine import rules
from localmethods.search.distances import Distance
from localmethods.search.kd_tree import KDTree

_ALWAYS_TREE_COLUMNS = 8
_ALWAYS_TREE_CELLS = 2**15
_SAMPLE_CELLS = 2**19
_PROBES = 16
_FILTER_BREAK_EVEN = 0.025
_TILE_BREAK_EVEN = 0.15
"""The share of rows that the tree may measure before each kind of scan is quicker."""


def can_filter(points: FloatArray, distance: Distance) -> bool:
    """Return whether most of the distance is Euclidean on complete numbers."""
    if distance.filter_factors is None:
        return False
    columns = distance.metric.columns
    is_plain = distance.filter_factors > 0
    if (is_plain | (columns.factors == 0)).all():
        return True
    gaps = np.minimum(np.abs(np.diff(thinned(points, 64), axis=0)), columns.caps)
    sizes = np.median(np.nan_to_num(gaps * columns.factors) ** 2, axis=0) if len(gaps) else is_plain
    return bool(sizes[is_plain].sum() >= 0.8 * sizes.sum())


def choose_method(points: FloatArray, distance: Distance) -> str:
    """Return the name of the quicker index for these points."""
    n_rows, n_columns = points.shape
    if n_columns <= _ALWAYS_TREE_COLUMNS or points.size <= _ALWAYS_TREE_CELLS or n_rows < 256:
        return "kd_tree"
    size = min(n_rows // 2, max(1024, _SAMPLE_CELLS // n_columns))
    few, many = (_rows_measured(points, distance, size // step) for step in (8, 1))
    # The rows that a query measures grow as a power of the rows in the tree.
    growth = min(max(math.log(many / few, 8), 0.0), 1.0)
    share = many * (n_rows / size) ** growth / n_rows
    break_even = _FILTER_BREAK_EVEN if can_filter(points, distance) else _TILE_BREAK_EVEN
    return "scan" if share > break_even else "kd_tree"


def _rows_measured(points: FloatArray, distance: Distance, size: int) -> float:
    queries = frozen(thinned(points[1:], _PROBES).astype(np.float64))
    tree = KDTree(thinned(points, size), distance.metric, threads=1)
    return tree.search(distance.metric, rules.nearest(len(queries), 10), queries) / len(queries)
