"""The tangent distance between images, and the Euclidean shortlist that makes it quick."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.engine import rules
from localmethods.engine.tangents import empty_easel, tangent_squares
from localmethods.engine.threads import serial_blas
from localmethods.search.distances import Euclidean
from localmethods.search.interface import Index
from localmethods.search.searcher import Searcher
from localmethods.search.supplied import Opaque
from localmethods.tables.training import TrainingTable

_SHORTLIST = 100
_BLOCK_CELLS = 2**17


class Tangent(Opaque):
    """The points are the smoothed images. A missing pixel is taken as that pixel's mean."""

    subject = "the tangent distance"
    power = 2.0

    def __init__(self, table: TrainingTable, params: Mapping[str, Any]) -> None:
        self.shape = _read_shape(params.get("shape"), table.cells.shape[1])
        self.shortlist = params.get("shortlist", _SHORTLIST)
        if self.shortlist is None:
            self.shortlist = len(table.cells)
        if not isinstance(self.shortlist, Integral) or self.shortlist < 1:
            raise ValueError(
                f"shortlist must be a number of rows, or None for all; got {self.shortlist!r}."
            )
        blur = params.get("blur", 0.25 + min(self.shape) / 50)
        if not isinstance(blur, Real) or not 0 <= float(blur) < np.inf:
            raise ValueError(f"blur must be a standard deviation in pixels; got {blur!r}.")
        self._blurs = [_blurring(size, float(blur)) for size in self.shape]
        self._means = table.moments.mean

    def embed(self, cells: FloatArray) -> FloatArray:
        points, step = np.empty(cells.shape), max(1, _BLOCK_CELLS // cells.shape[1])
        with serial_blas():
            for start in range(0, len(cells), step):
                some = cells[start : start + step]
                images = np.where(np.isnan(some), self._means, some).reshape(-1, *self.shape)
                smooth = self._blurs[0] @ images @ self._blurs[1].T
                points[start : start + step] = smooth.reshape(some.shape)
        return points

    def own_index(self, points: FloatArray, threads: int) -> Index:
        return _Shortlist(self, points, threads)


class _Shortlist(Index):
    """Measures the rows nearest in Euclid's distance: at least twice as many as it keeps."""

    def __init__(self, distance: Tangent, points: FloatArray, threads: int) -> None:
        self._points, self._shape = frozen(points), distance.shape
        self._size = self.held = min(int(distance.shortlist), len(points))
        self.is_exact = self._size == len(points)
        self.smallest_chunk = max(1, 2**22 // (self._size * points.shape[1]))
        self._plain = Searcher(points, Euclidean(points.shape[1]), "auto", threads)

    def homes(self, metric: Any, queries: FloatArray) -> IntArray:
        return self._plain.homes(queries)

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        n_rows, size = len(self._points), self._size
        if isinstance(rule, rules.Everything):
            size = n_rows
        elif isinstance(rule, rules.Nearest):
            size = min(max(size, 2 * rule.k), n_rows)
        if not isinstance(rule, rules.Within):
            rules.offer_pairs(rule, 0, *self._measured(queries, size))
            return size * len(queries)
        for at, radius in enumerate(rule.radii):
            rows, squares = self._measured(queries[at, None], size)
            while squares.size < n_rows and np.mean(squares <= radius) > 0.5:
                rows, squares = self._measured(queries[at, None], min(4 * squares.size, n_rows))
            rules.offer_pairs(rule, at, rows, squares)
        return size * len(queries)

    def _measured(self, queries: FloatArray, size: int) -> tuple[IntArray, FloatArray]:
        if size == len(self._points):
            rows: IntArray = np.tile(np.arange(size), (len(queries), 1))
        else:
            rows = np.ascontiguousarray(self._plain.nearest(queries, size)[1])
        squares = np.empty(rows.shape)
        tangent_squares(self._points, frozen(queries), rows, empty_easel(*self._shape), squares)
        return rows, squares


def _read_shape(shape: Any, n_pixels: int) -> tuple[int, int]:
    side = math.isqrt(n_pixels)
    sides = np.asarray((side, side) if shape is None else shape)
    if (
        sides.shape != (2,)
        or sides.dtype.kind not in "iu"
        or sides.min() < 2
        or sides.prod() != n_pixels
    ):
        cause = "are not a square" if shape is None else f"are not an image of shape {shape!r}"
        raise ValueError(
            f"metric='tangent' takes one grey image to a row, but {n_pixels:,} columns {cause}. "
            "Pass metric_params={'shape': (height, width)}, and no columns but the pixels."
        )
    return int(sides[0]), int(sides[1])


def _blurring(size: int, blur: float) -> FloatArray:
    """Return the matrix that takes a Gaussian mean along one side."""
    gaps = np.subtract.outer(np.arange(size), np.arange(size)) / max(blur, 1e-3)
    weights = np.where(np.abs(gaps) < 8, np.exp(-0.5 * gaps**2), 0.0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
