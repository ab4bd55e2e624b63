"""A local polynomial under a product kernel."""

import copy
from functools import cache

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.smoothing.local import LocalCurve, sharpness_of
from localmethods.smoothing.sites import Sites
from localmethods.sums.kernels import Kernel, reach_of
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums

WIDEST = 1e6
"""In ranges of its column. A wider kernel is no flatter."""

_MARGIN = 1e-3
"""Moments are summed to this share of the fit's tolerance, since solving magnifies their error."""


class KernelCurve(LocalCurve):
    """``widths`` has each numeric column's bandwidth, then each category's weight for another."""

    def __init__(
        self,
        sites: Sites,
        kernel: Kernel,
        widths: FloatArray,
        degree: int,
        rtol: float,
        threads: int,
    ) -> None:
        super().__init__(sites, degree, threads)
        self.kernel, self.tolerance = kernel, rtol
        self._set_widths(widths)
        self._units = np.where(np.arange(len(widths)) < sites.n_numbers, self.widths, 1.0)
        n_categories = len(widths) - sites.n_numbers
        spread = Spread(kernel, self._units)
        self._sums = KernelSums(
            sites.points, sites.masses, spread, threads, self.summed_values, None, n_categories
        )

    def _set_widths(self, widths: FloatArray) -> None:
        numbers, spans = slice(0, self.sites.n_numbers), self.sites.spans
        self.widths = widths.copy()
        self.widths[numbers] = np.where(
            spans > 0,
            np.minimum(widths[numbers], WIDEST * spans),
            np.minimum(widths[numbers], 1e150),
        )
        self.powers = copy.copy(self.powers)
        self.powers.boosts = np.maximum(
            self.widths[numbers] / np.where(spans > 0, spans, np.inf), 1.0
        )

    def with_widths(self, widths: FloatArray) -> "KernelCurve":
        """Return the curve at other bandwidths, which shares this one's tree."""
        other = copy.copy(self)
        other._set_widths(widths)
        return other

    @property
    def sharpness(self) -> float:
        is_local = self.widths[: self.sites.n_numbers] < self.sites.spans / 2
        return float(_sharpness(self.kernel, self.degree) ** np.count_nonzero(is_local))

    def _moments(
        self, points: FloatArray, is_exact: bool
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        rtol = 0.0 if is_exact else self.tolerance * (_MARGIN if self.degree else 0.1)
        stretch, numbers = self.widths / self._units, self.widths[: self.sites.n_numbers]
        if self.degree:
            logs, means = self._sums.moments(points, rtol, self.powers, stretch)
        else:
            logs, means = self._sums.at(points, rtol, stretch)
        peak = len(numbers) * self.kernel.logpdf(0.0) - np.log(numbers).sum()
        with np.errstate(over="ignore", invalid="ignore"):
            return (
                np.exp(peak - logs),
                means,
                np.where(logs > -np.inf, rtol * bool(self.degree), 0.0),
            )

    def _bandwidths(self, points: FloatArray) -> FloatArray:
        return self.widths[None, : self.sites.n_numbers]

    def nearness(self, points: FloatArray) -> FloatArray:
        logs = self._sums.log_terms(points, self.widths[None], slice(None))
        return np.asarray(np.exp(logs - np.maximum(logs.max(axis=1, keepdims=True), -1e300)))

    def lengths(self) -> FloatArray:
        return self.widths


@cache
def _sharpness(kernel: Kernel, degree: int) -> float:
    return sharpness_of(kernel.pdf(np.linspace(-1, 1, 201) * reach_of(kernel, 18.0)), degree)
