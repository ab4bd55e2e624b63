"""A local polynomial under tricube weights that reach the k-th nearest row."""

import math
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.spatial.distance import cdist

from localmethods.arrays import FloatArray, frozen, in_order, ordering, thinned
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.pieces import Lines, interpolate, lines_through
from localmethods.engine.sliding import Sliding, Windows, slide
from localmethods.engine.threads import run_chunks
from localmethods.smoothing.local import LocalCurve, sharpness_of
from localmethods.smoothing.sites import Sites
from localmethods.sums.kernels import LOESS, Kernel
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.observations import total_of

_TRICUBE_SD = math.sqrt(35 / 243)
_SLIDING_ERROR = 1e-11
_SLIDING_PARTS = 2
_ANCHORS_TO_A_RADIUS = 80
_MANY_QUERIES = 2**13
_MIDPOINT_ERROR = 4e-5
"""Of the line between two anchors at the one between them: four times that of the table."""


def _ascending(places: FloatArray) -> FloatArray:
    return np.asarray(places[np.append(True, places[1:] > places[:-1])])


class Reach:
    """The radius of the window at any point.

    ``counts`` is the number of rows at each site, and ``scales`` what each column is divided by.
    """

    def __init__(
        self, points: FloatArray, counts: FloatArray, scales: FloatArray, span: float, threads: int
    ) -> None:
        self.points, self.counts, self.scales, self.threads = points, counts, scales, threads
        self.span, self._total = span, total_of(counts)
        self.k = min(math.floor(self._total * span + 1e-5), self._total)

    def at(self, queries: FloatArray) -> FloatArray:
        """Return the radii, in the scaled columns."""
        if queries.base is vars(self).get("anchors", self) and len(queries) == len(self.anchors):
            radii = self._anchor_radii
        elif len(self.scales) == 1:
            radii = in_order(self._along_line, queries[:, 0])
        elif queries.shape == self.points.shape and np.shares_memory(queries[:1], self.points[:1]):
            radii = self._own_radii
        else:
            radii = self._in_space(queries)
        # k rows at the query itself share the window among them.
        return np.asarray(np.maximum(radii * math.sqrt(max(self.span, 1.0)), 1e-100))

    @cached_property
    def _anchor_radii(self) -> FloatArray:
        return self._along_line(self.anchors)

    @cached_property
    def _own_radii(self) -> FloatArray:
        return self._in_space(self.points)

    @cached_property
    def anchors(self) -> FloatArray:
        """Places along one column that are a small part of the radius apart, if they are few."""
        places = self.points[:, 0]
        marks = np.append(places[: -1 : max(int(len(places) * self.span) // 32, 1)], places[-1])
        radii = self.at(marks[:, None]) * self.scales[0]
        steps = np.diff(marks) / np.minimum(radii[1:], radii[:-1]) * _ANCHORS_TO_A_RADIUS
        ends = np.append(0.0, np.cumsum(np.minimum(steps, 20 * _ANCHORS_TO_A_RADIUS)))
        if not 16 < ends[-1] < self._total / 4:
            return np.empty(0)
        return _ascending(np.interp(np.linspace(0, ends[-1], int(ends[-1])), ends, marks))

    @cached_property
    def _runs(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The first place, the last and their sum for each run of k rows that begins a site."""
        places = self.points[:, 0]
        if self._total == len(places):
            lasts = places[int(self.k) - 1 :]
        else:
            ends = np.cumsum(self.counts)
            needed = ends - self.counts + self.k
            lasts = places[np.searchsorted(ends, needed[needed <= ends[-1] + 1e-6] - 1e-6)]
        firsts = places[: len(lasts)]
        return firsts, lasts, firsts + lasts

    def _along_line(self, queries: FloatArray) -> FloatArray:
        firsts, lasts, sums = self._runs
        after = np.searchsorted(sums, 2 * queries)
        left, right = (
            np.maximum(
                queries - firsts.take(run, mode="clip"), lasts.take(run, mode="clip") - queries
            )
            for run in (after - 1, after)
        )
        return np.asarray(np.minimum(left, right) / self.scales[0])

    def distances(self, queries: FloatArray) -> FloatArray:
        """Return the scaled distance from each query to each site."""
        center = self.points[len(self.points) // 2]
        return np.asarray(
            cdist((queries - center) / self.scales, (self.points - center) / self.scales)
        )

    def _in_space(self, queries: FloatArray) -> FloatArray:
        radii, total = np.empty(len(queries)), self._total

        def work(some: slice) -> None:
            distances = self.distances(queries[some])
            if total <= 8 * len(self.points):
                if total > len(self.points):
                    distances = np.repeat(distances, self.counts.astype(np.intp), axis=1)
                distances.partition(int(self.k) - 1)
                radii[some] = distances[:, int(self.k) - 1]
                return
            order = np.argsort(distances)
            kth = (np.cumsum(self.counts[order], axis=1) >= self.k).argmax(axis=1)[:, None]
            radii[some] = np.take_along_axis(distances, np.take_along_axis(order, kth, 1), 1)[:, 0]

        at_once = max(8, 2**18 // len(self.points))
        run_chunks(work, len(queries), self.threads, at_once, at_once, "Measuring windows")
        return radii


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
        if points.shape[1] > 1 or len(points) < _MANY_QUERIES or not len(self.reach.anchors):
            return self.at(points).values
        values = np.empty((len(points), self.sites.means.shape[1]))
        interpolate(self._table, frozen(points[:, 0]), values)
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
        self, points: FloatArray, is_exact: bool
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        radii = self.reach.at(points)
        if self.sites.n_numbers == 1 and not is_exact:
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
