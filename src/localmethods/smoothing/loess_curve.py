"""A local polynomial under tricube weights that reach the k-th nearest row."""

import math
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d

from localmethods.arrays import FloatArray, frozen, ordering, thinned
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.pieces import Lines, interpolate, lines_through
from localmethods.engine.sliding import Sliding, Windows, slide
from localmethods.engine.threads import run_chunks
from localmethods.smoothing import patches
from localmethods.smoothing.local import LocalCurve, sharpness_of
from localmethods.smoothing.reach import Reach
from localmethods.smoothing.sites import Sites
from localmethods.sums.kernels import LOESS, Kernel
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums

_TRICUBE_SD = math.sqrt(35 / 243)
_SLIDING_ERROR = 1e-11
_SLIDING_PARTS = 2
_MANY_QUERIES = 2**13
_PATCHED_ROWS = 1000
_PATCH_ERROR = 2.5e-5
_MIDPOINT_ERROR = 4e-5
"""Of the line between two anchors at the one between them: four times that of the table."""


class LoessCurve(LocalCurve):
    """A site may have no weight, and still counts toward the reach."""

    tolerance = 1e-6
    slack = 1.0
    """Multiplies the error that interpolation may have."""

    def __init__(self, sites: Sites, reach: Reach, degree: int, threads: int) -> None:
        super().__init__(sites, degree, threads)
        self.reach = reach

    @property
    def sharpness(self) -> float:
        heights = (1 - abs(np.linspace(-1, 1, 201)) ** 3) ** 3
        return float(sharpness_of(heights, self.degree) ** self.sites.n_numbers)

    @cached_property
    def _table(self) -> Lines:
        """The fits at the anchors, and NaN near any that a line between its neighbours misses."""
        anchors = self.reach.anchors
        fits, gaps = self.at(anchors[:, None]).values, np.diff(anchors)[:, None]
        between = (fits[:-2] * gaps[1:] + fits[2:] * gaps[:-1]) / (gaps[1:] + gaps[:-1])
        misses = np.pad(np.nan_to_num(abs(between - fits[1:-1]), nan=1.0), [(1, 1), (0, 0)], "edge")
        # The radius changes in small jumps, so one close call proves little.
        is_smooth = maximum_filter1d(misses.max(axis=1), 9) < _MIDPOINT_ERROR * self.slack
        return lines_through(anchors, np.where(is_smooth[:, None], fits, np.nan))

    def values(self, points: FloatArray) -> FloatArray:
        if len(points) < _MANY_QUERIES:
            return self.at(points).values
        values, n_columns = np.empty((len(points), self.sites.means.shape[1])), points.shape[1]
        if n_columns == 1 and len(self.reach.anchors):
            interpolate(self._table, frozen(points[:, 0]), values)
        elif n_columns == 2 and self.reach.k >= _PATCHED_ROWS:
            values.fill(np.nan)
            patches.interpolate(
                (points - points[0]) / self.reach.scales,
                self.reach.at(points),
                lambda some: self.at(points[some]).values,
                values,
                _PATCH_ERROR * self.slack,
            )
        else:
            return self.at(points).values
        if len(rough := np.flatnonzero(np.isnan(values[:, 0]))):
            values[rough] = self.at(points[rough]).values
        return values

    @cached_property
    def _sums(self) -> KernelSums:
        usual = np.median(self.reach.at(thinned(self.sites.points, 33)))
        spread = Spread(Kernel("tricube"), self.reach.scales * usual)
        return KernelSums(
            self.sites.points,
            self.sites.masses,
            spread,
            self.threads,
            self.sites.summed_values,
            form=LOESS,
        )

    def _moments(
        self, points: FloatArray, strictness: float
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        radii = self.reach.at(points)
        if self.sites.n_numbers == 1 and strictness < np.inf:
            return self._slid(points[:, 0], radii * self.reach.scales[0])
        peaks, means = self._summed(points, radii)
        if len(empty := np.flatnonzero(peaks == np.inf)):
            # Every row that has weight lies on the window's edge or beyond. The nearest come in.
            peaks[empty], means[empty] = self._summed(
                points[empty], self._widened(points[empty], radii[empty])
            )
        return peaks, means, np.zeros(len(points))

    def _widened(self, points: FloatArray, radii: FloatArray) -> FloatArray:
        has_weight = self.sites.masses > 0
        nearest = [self.reach.distances(point[None])[0, has_weight].min() for point in points]
        return np.asarray(
            np.where(nearest < radii * (1 - 1e-12), radii, np.multiply(nearest, 1.001))
        )

    def _summed(self, points: FloatArray, radii: FloatArray) -> tuple[FloatArray, FloatArray]:
        widths = radii[:, None] * self.reach.scales
        stretch = widths / self._sums.spread.units
        logs, means = self._sums.moments(points, 0.0, self.powers, stretch)
        return np.exp(-logs - np.log(widths).sum(axis=1)), means

    @cached_property
    def _weights(self) -> FloatArray:
        values = self.sites.summed_values.T
        weights = np.empty((1 + len(values), len(self.sites)))
        weights[0] = self.sites.masses
        np.multiply(weights[0], values, out=weights[1:])
        return weights

    def _slid(
        self, queries: FloatArray, radii: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        order = slice(None) if (queries[1:] >= queries[:-1]).all() else ordering(queries)[0]
        weights, n_targets = self._weights, self.sites.means.shape[1]
        counts = [len(weights), *[1 + n_targets] * self.degree, *[1] * self.degree]
        places = frozen(self.sites.points[:, 0])
        windows = Windows(np.array(queries[order]), radii[order], places, weights, np.array(counts))
        sums, passed = np.empty((len(queries), sum(counts))), np.empty(len(queries))
        means = np.empty((len(queries), sum(counts) - 1))

        # Fixed parts, so that threads cannot change where a centre is renewed.
        n_parts = _SLIDING_PARTS * (1 + len(queries) // 2**18) if len(places) > 2**14 else 1
        ends = np.linspace(0, len(queries), n_parts + 1).astype(int)

        def work(parts: slice) -> None:
            bits = (np.arange(WIDTH) >> np.arange(4)[:, None] & 1).astype(np.float64)
            space = Sliding(bits, aligned(2, len(weights), WIDTH), aligned(WIDTH, WIDTH))
            for some in map(slice, ends[parts], ends[1:][parts]):
                part = windows._replace(queries=windows.queries[some], radii=windows.radii[some])
                slide(part, space, sums[some], passed[some])
                with np.errstate(divide="ignore", invalid="ignore"):
                    np.divide(sums[some, 1:], sums[some, :1], out=means[some])

        run_chunks(work, n_parts, self.threads, largest=1)
        peaks = 1 / np.maximum(sums[:, 0], 1e-200)
        errors = (_SLIDING_ERROR * passed + 1e-200) * peaks
        if not isinstance(order, slice):
            back = np.empty(len(order), np.intp)
            back[order] = np.arange(len(order))
            return peaks[back], means.take(back, axis=0), errors[back]
        return peaks, means, errors

    def _bandwidths(self, points: FloatArray) -> FloatArray:
        return self.reach.at(points)[:, None] * self.reach.scales

    def nearness(self, points: FloatArray) -> FloatArray:
        radii = self._widened(points, self.reach.at(points))
        return np.asarray(
            (1 - np.minimum(self.reach.distances(points) / radii[:, None], 1) ** 3) ** 3
        )

    def lengths(self) -> FloatArray:
        usual = np.median(self.reach.at(thinned(self.sites.points, 33)))
        return np.asarray(
            np.maximum(self.reach.scales * usual * _TRICUBE_SD, self.sites.spans / len(self.sites))
        )
