"""How the noise around a curve varies with x, and how a new row's error is distributed."""

import numpy as np
from scipy.special import stdtrit

from localmethods.arrays import FloatArray
from localmethods.decisions.calibration import Scores
from localmethods.sums.kernels import Kernel
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.rows import Sample

_WIDTHS = np.append(1e3, np.geomspace(0.5, 0.015, 10))
"""The bandwidths that are tried, as shares of the rows, widest first."""
_LEAST_ROWS = 5.0
_CATEGORY_RATIO = 0.2
_FLOOR = 1e-30


class Noise:
    """A kernel smooth of one target's squared errors, over the ranks of x.

    Parameters
    ----------
    points : ndarray of shape (n_errors, n_columns)
    errors : ndarray
        Residuals, scaled to have the noise's own variance.
    sample : Sample
        The rows that they belong to.
    shape : ndarray
        The bandwidth of each numeric column, relative to the least.
    largest : float
        The size beyond which an error counts no further toward the variance.
    """

    def __init__(
        self,
        points: FloatArray,
        errors: FloatArray,
        sample: Sample,
        shape: FloatArray,
        largest: float,
        threads: int,
    ) -> None:
        n_numbers, masses = (
            len(shape),
            sample.masses / np.average(sample.weights, weights=sample.masses),
        )
        self._ladders = [_ladder(column, masses) for column in points.T[:n_numbers]]
        squares = np.minimum(errors**2, largest**2)
        ranks, n_categories = self._ranks(points), points.shape[1] - n_numbers
        spread = Spread(Kernel(), np.ones(points.shape[1]))
        self._sums = KernelSums(
            ranks, masses, spread, threads, squares[:, None], None, n_categories
        )
        self._mean, self.size = float(np.average(squares, weights=masses)), float(masses.sum())
        best = np.inf
        for width in _WIDTHS:
            ratios = np.full(n_categories, 1.0 if width > 1 else _CATEGORY_RATIO)
            stretch = np.append(width * shape, ratios)
            variances, rows = self._finished(*self._sums.leave_one_out(1e-4, stretch), stretch)
            loss = masses @ (squares / variances + np.log(variances))
            if loss < best and (best == np.inf or np.median(rows) >= _LEAST_ROWS):
                # A constant variance is given up only for a clear gain.
                best, self._stretch, scores = (
                    loss - 2 * (width > 1),
                    stretch,
                    errors / np.sqrt(variances),
                )
        self._below, self._above = Scores(-scores, sample), Scores(scores, sample)

    def _ranks(self, points: FloatArray) -> FloatArray:
        ranks = points.copy()
        for column, ladder in enumerate(self._ladders):
            ranks[:, column] = np.interp(points[:, column], *ladder)
        return ranks

    def _finished(
        self, logs: FloatArray, means: FloatArray, stretch: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the local variances, and about how many rows each rests on."""
        widths = stretch[: len(self._ladders)]
        rows = np.exp(logs + np.log(widths * np.sqrt(2 * np.pi)).sum())
        # A little of the overall mean steadies places that have hardly any rows.
        variances = (rows * np.nan_to_num(means[:, 0]) + 0.02 * self._mean) / (rows + 0.02)
        return variances + _FLOOR, np.minimum(
            rows * 2 ** (np.count_nonzero(widths < 1) / 2), self.size
        )

    def at(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the variance at each point, and the degrees of freedom of that estimate."""
        variances, rows = self._finished(
            *self._sums.at(self._ranks(points), 1e-9, self._stretch), self._stretch
        )
        return variances, np.maximum(rows - 1, 2.0)

    def multiples(self, level: float) -> FloatArray:
        """Return the standard deviations below and above between which a new error lies."""
        tail = (1 + level) / 2
        bounds = np.array([self._below.bound(tail, 0.0), self._above.bound(tail, 0.0)])
        # Too few rows to vouch for so far a tail leave it to Student's t.
        student = max(
            stdtrit(max(self._above.size - 2, 1.0), tail),
            *(s.largest for s in (self._below, self._above)),
        )
        return np.asarray(np.where(bounds < np.inf, np.maximum(bounds, 0.0), student))


def _ladder(values: FloatArray, masses: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, places = np.unique(values, return_inverse=True)
    shares = np.bincount(places, masses) / masses.sum()
    return distinct, np.cumsum(shares) - shares / 2
