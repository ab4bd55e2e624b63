"""A local polynomial under a product kernel."""

import copy
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.smoothing.local import LocalCurve, sharpness_of
from localmethods.smoothing.sites import Fit, Sites
from localmethods.sums.kernels import Kernel, reach_of
from localmethods.sums.spread import Spread

WIDEST = 1e6
"""In ranges of its column. A wider kernel is no flatter."""

_WIDE_GAP = 7.0
"""In bandwidths."""
_MARGIN = 1e-2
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
        units = np.where(np.arange(len(widths)) < sites.n_numbers, self.widths, 1.0)
        self._sums = sites.summed(Spread(kernel, units), threads)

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
        self, points: FloatArray, strictness: float
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        rtol = self.tolerance * (_MARGIN if self.degree else 0.1) / strictness
        stretch, numbers = (
            self.widths / self._sums.spread.units,
            self.widths[: self.sites.n_numbers],
        )
        logs, means = self._sums.moments(
            points, rtol, self.powers if self.degree else None, stretch
        )
        peak = len(numbers) * self.kernel.logpdf(0.0) - np.log(numbers).sum()
        with np.errstate(over="ignore", invalid="ignore"):
            return (
                np.exp(peak - logs),
                means,
                np.where(logs > -np.inf, rtol * bool(self.degree), 0.0),
            )

    def _bandwidths(self, points: FloatArray) -> FloatArray:
        return self.widths[None, : self.sites.n_numbers]

    def _bridges(self, points: FloatArray) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
        """Return the points in wide gaps along one column, which a straight bridge is to span.

        With them come the gap's ends, each end's share at the point, and the bridge's part in the
        fit. A polynomial from one side alone would run off, and step to the other's midway.
        """
        places, width = self.sites.points[:1, 0], self.widths[0]
        is_bridged = self.degree and len(self.widths) == 1 and self.kernel.is_gaussian
        some = np.empty(0, np.intp)
        after = np.zeros(len(points), np.intp)
        if (
            is_bridged
            and self._widest_gap > _WIDE_GAP * width
            and (self.degree == 1 or self._misfits.max() > 1e-4)
        ):
            places = self.sites.places
            after = np.searchsorted(places, points[:, 0]).clip(1, len(places) - 1)
            before, next_ = points[:, 0] - places[after - 1], places[after] - points[:, 0]
            some = np.flatnonzero(
                (np.minimum(before, next_) > 0.5 * width) & (before + next_ > _WIDE_GAP * width)
            )
        ends = places[np.array([after[some] - 1, after[some]])]
        sides = np.abs(ends - points[some, 0]) / width
        parts = np.minimum(sides.min(axis=0) - 0.5, 1.0) * np.minimum(
            sides.sum(axis=0) - _WIDE_GAP, 1.0
        )
        return (
            some,
            ends[:, :, None],
            sides[::-1, :, None] / sides.sum(axis=0)[:, None],
            parts[:, None],
        )

    @cached_property
    def _widest_gap(self) -> float:
        return float(np.diff(self.sites.places).max(initial=0.0))

    def _bridged(
        self, read: Callable[[FloatArray], FloatArray], points: FloatArray, result: FloatArray
    ) -> FloatArray:
        some, ends, shares, parts = self._bridges(points)
        if len(some):
            bridge = shares[0] * read(ends[0]) + shares[1] * read(ends[1])
            result[some] += parts * (bridge - result[some])
        return result

    def at(self, points: FloatArray) -> Fit:
        fit = super().at(points)
        if points is not self.sites.points:
            self._bridged(self.values, points, fit.values)
        return fit

    def shares(self, points: FloatArray) -> FloatArray:
        return self._bridged(self.shares, points, super().shares(points))

    def derivative(self, points: FloatArray, order: int) -> FloatArray:
        if not self.degree and order == 1 and self.kernel.is_gaussian and self.sites.n_numbers:
            return self._gaussian_slope(points)
        result = super().derivative(points, order)
        some, ends, _, parts = self._bridges(points)
        if len(some):
            chords = (self.values(ends[1]) - self.values(ends[0])) / (ends[1] - ends[0])
            result[some, 0] += parts * (chords * (order == 1) - result[some, 0])
        return result

    def _gaussian_slope(self, points: FloatArray) -> FloatArray:
        """Return a local constant's slope: the local covariance of x and y over the bandwidth²."""
        line = KernelCurve(self.sites, self.kernel, self.widths, 1, self.tolerance, self.threads)
        powers, parts = line.powers, []
        for batch in line._batches(points):
            means = np.insert(line._moments(batch, 10.0)[1], 0, 1.0, axis=1)
            products = means[:, powers.products]
            parts.append(products[:, 1:] - means[:, powers.gram[0, 1:], None] * products[:, :1])
        return np.asarray(
            np.concatenate(parts) / (self._bandwidths(points) * powers.boosts)[..., None]
        )

    def nearness(self, points: FloatArray) -> FloatArray:
        logs = self._sums.log_terms(points, self.widths[None], slice(None))
        return np.asarray(np.exp(logs - np.maximum(logs.max(axis=1, keepdims=True), -1e300)))

    def lengths(self) -> FloatArray:
        return self.widths


@cache
def _sharpness(kernel: Kernel, degree: int) -> float:
    return sharpness_of(kernel.pdf(np.linspace(-1, 1, 201) * reach_of(kernel, 18.0)), degree)
