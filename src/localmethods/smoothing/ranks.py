"""Local means over the ranks of x, which hold about as many rows wherever they are taken."""

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.sums.kernels import Kernel
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.rows import Sample

_WEIGHT_WIDTH = 0.05


class Ranks:
    """Some rows at their ranks. ``shape`` is each numeric column's bandwidth over the least.

    Attributes
    ----------
    masses : ndarray
        The rows' weights, each relative to those nearby. A stretch of light rows then says as much
        about itself as any other.
    """

    def __init__(self, points: FloatArray, sample: Sample, shape: FloatArray, threads: int) -> None:
        self.sample, self._shape, self._threads = sample, shape, threads
        self.n_categories = points.shape[1] - len(shape)
        self._ladders = [_ladder(column, sample.counts) for column in points.T[: len(shape)]]
        self._own, self.masses = self.of(points), sample.counts
        if np.ptp(sample.weights) > 1e-9 * sample.weights.max():
            stretch = self.stretch(_WEIGHT_WIDTH ** (1 / max(len(shape), 1)), 1e-3)
            local = self.sums(sample.weights[:, None]).at(self._own, 1e-9, stretch)[1]
            self.masses = sample.masses / local[:, 0]

    def of(self, points: FloatArray) -> FloatArray:
        """Return points with each number as its rank, from 0 to 1."""
        ranks = points.copy()
        for column, ladder in enumerate(self._ladders):
            ranks[:, column] = np.interp(points[:, column], *ladder)
        return ranks

    def stretch(self, width: float, ratio: float) -> FloatArray:
        """Return the bandwidths for a share of the rows, and a weight for other categories."""
        return np.append(width * self._shape, np.full(self.n_categories, ratio))

    def sums(self, values: FloatArray) -> KernelSums:
        """Return what gives the local means of these columns, one line to a row."""
        spread = Spread(Kernel(), np.ones(self._own.shape[1]))
        return KernelSums(
            self._own, self.masses, spread, self._threads, values, None, self.n_categories
        )


def _ladder(values: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, places = np.unique(values, return_inverse=True)
    shares = np.bincount(places, counts) / counts.sum()
    return distinct, np.cumsum(shares) - shares / 2
