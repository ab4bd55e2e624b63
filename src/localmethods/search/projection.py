"""The rotation onto principal axes that makes a few coordinates a tight lower bound."""

import numpy as np

from localmethods.arrays import FloatArray, frozen, thinned

LEADING = 16
"""Coordinates by which rows are ordered, and after which the filter first stops to look."""

_LENGTHS = (32, 64, 96, 128, 160)
_ROUGH = 64
_SAMPLE_ROWS = 2048
_PROBE_EVERY = 32
_MEASURING_COST = 20.0
"""The cost per column of a row that passes in the sample, against one coordinate of a sketch."""
_LIMIT = 1e15
"""Coordinates are clipped here so that their squares fit a float32. That only shortens gaps."""


class Projection:
    """Centres, scales and rotates the columns whose factor is not 0.

    Attributes
    ----------
    length : int
        The number of coordinates kept.
    unit : float
        Turns a squared distance into one between projected points.
    """

    def __init__(self, points: FloatArray, factors: FloatArray) -> None:
        self._used = slice(None) if factors.all() else np.flatnonzero(factors)
        few = thinned(points, 63)[:, self._used].astype(np.float64)
        self._center = np.median(few, axis=0)
        sizes = np.abs((few - self._center) * factors[self._used]).max(axis=1)
        size = float(np.median(sizes)) or 1.0
        self._factors = factors[self._used] / size
        self.unit = size**-2
        self._axes = _principal_axes(self._centered(thinned(points, _SAMPLE_ROWS))[0])
        self.is_rotated = self._axes is not None
        axes = (
            np.eye(len(self._factors), min(LEADING, len(self._factors)))
            if self._axes is None
            else self._axes
        )
        self.length = len(self._factors) if self._axes is None else axes.shape[1]
        self._leading_axes = axes[:, :LEADING] * self._factors[:, None]

    def _centered(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        # Centre first: with timestamps, |x|² − 2x·q + |q|² cancels to noise.
        with np.errstate(over="ignore"):
            centered = np.subtract(points[:, self._used], self._center, order="C")
            centered *= self._factors
            squares = np.vecdot(centered, centered)
        if not squares.max() < _LIMIT**2:
            centered = np.clip(centered, -_LIMIT, _LIMIT)
            squares = np.vecdot(centered, centered)
        return centered, squares

    def project(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the points' coordinates, and their squared lengths before any were dropped."""
        centered, squares = self._centered(points)
        return centered if self._axes is None else centered @ self._axes, squares

    def rough(self, points: FloatArray) -> FloatArray:
        """Return the first coordinates in float32: good for finding neighbours, not for bounds."""
        with np.errstate(over="ignore", invalid="ignore"):
            centered = points[:, self._used] - self._center.astype(points.dtype)
            if self._axes is None:
                return self.roughened(centered * self._factors.astype(points.dtype))
            axes = self._axes[:, :_ROUGH] * self._factors[:, None]
            return self.roughened(centered @ axes.astype(points.dtype))

    def roughened(self, coordinates: FloatArray) -> FloatArray:
        """Return what `rough` would, from the coordinates that `project` gave."""
        kept = coordinates if self._axes is None else coordinates[:, :_ROUGH]
        return np.fmin(np.fmax(kept, -_LIMIT), _LIMIT).astype(np.float32, copy=False)

    def leading(self, points: FloatArray) -> FloatArray:
        """Return rough leading coordinates, up to a shift: good for ordering, not for bounds."""
        with np.errstate(over="ignore", invalid="ignore"):
            rough = points[:, self._used] @ self._leading_axes.astype(points.dtype)
        return frozen(np.where(np.abs(rough) < 1e30, rough, np.float64(0)))


def _principal_axes(sample: FloatArray) -> FloatArray | None:
    """Return the axes to project on, or None if the columns serve as well as they are."""
    n_columns = sample.shape[1]
    most = min(n_columns, _LENGTHS[-1], len(sample))
    if most <= LEADING:
        return None
    # Directions alone, so that one outlier does not claim an axis.
    lengths = np.linalg.norm(sample, axis=1, keepdims=True)
    directions = (sample / np.maximum(lengths, 1e-100)).astype(np.float32)
    axes = np.random.default_rng(0).standard_normal((n_columns, most))
    for _ in range(2):
        stretched = directions.T @ (directions @ axes.astype(np.float32))
        axes = np.linalg.qr(stretched.astype(float))[0]
    within = (directions @ axes.astype(np.float32)).astype(float)
    axes = axes @ np.linalg.eigh(within.T @ within)[1][:, ::-1]
    tried = np.array([length for length in _LENGTHS if length < most] + [most])
    costs = tried + _MEASURING_COST * n_columns * _passing_shares(sample, axes, tried.tolist())
    if most < n_columns and costs.min() > n_columns:
        return None
    return np.ascontiguousarray(axes[:, : tried[costs.argmin()]])


def _passing_shares(sample: FloatArray, axes: FloatArray, lengths: list[int]) -> FloatArray:
    """Return, for each length of sketch, the share of rows that could be a query's nearest."""
    squares = np.vecdot(sample, sample)
    closeness = sample[::_PROBE_EVERY] @ sample.T - squares / 2
    best = np.partition(closeness, -2)[:, -2:-1]  # The very best is the query itself.
    rotated = sample @ axes
    shares = []
    for length in lengths:
        kept = rotated[:, :length]
        rest = np.sqrt(np.maximum(squares - np.vecdot(kept, kept), 0))
        sketches = np.column_stack([kept, rest])
        passing = sketches[::_PROBE_EVERY] @ sketches.T - squares / 2 >= best
        shares.append(passing.mean() - 2 / len(sample))
    return np.array(shares)
