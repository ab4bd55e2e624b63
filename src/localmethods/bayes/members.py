"""One class's rows as a kernel density, from which any of them can be left out."""

import math
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.observations import total_of

RTOL = 1e-7


class ClassDensity:
    """``rows`` are the ascending numbers by which the points are known to a caller."""

    def __init__(
        self,
        points: FloatArray,
        masses: FloatArray,
        rows: IntArray,
        spread: Spread,
        threads: int,
        n_categories: int = 0,
    ) -> None:
        self._rows, self._masses, self._total = rows, masses, total_of(masses)
        points = np.ascontiguousarray(points, np.float64)
        self.sums = KernelSums(points, masses, spread, threads, n_categories=n_categories)

    def logpdf(self, queries: FloatArray, stretch: Any = 1.0) -> FloatArray:
        """Return the log density, up to a factor for any categories."""
        return self.sums.at(queries, RTOL, stretch).logs - math.log(self._total)

    def without(self, queries: FloatArray, rows: IntArray, stretch: Any = 1.0) -> FloatArray:
        """Return `logpdf`, with each query's own row left out if it is here and is not alone."""
        places = np.searchsorted(self._rows, rows).clip(max=len(self._rows) - 1)
        is_own = (self._rows[places] == rows) & (len(self._rows) > 1)
        logs = self.sums.without(queries, np.where(is_own, places, -1), stretch).logs
        rest = np.maximum(self._total - self._masses[places] * is_own, 1e-12 * self._total)
        return np.asarray(logs - np.log(rest))


def leaving_out(logs: FloatArray, log_peaks: FloatArray, shares: FloatArray) -> FloatArray:
    """Take from log densities the kernel of a row at the query, given its share of the weight."""
    shares = np.minimum(shares, 1 - 1e-9)
    with np.errstate(divide="ignore", invalid="ignore"):
        rest = np.where(shares > 0, 1 - shares * np.exp(np.minimum(log_peaks - logs, 700)), 1.0)
        return np.asarray(logs + np.log(np.maximum(rest, 1e-9) / (1 - shares)))
