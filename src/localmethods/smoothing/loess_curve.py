"""A local polynomial under tricube weights that reach the k-th nearest row."""

import math
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from localmethods.arrays import FloatArray, frozen, thinned
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.sliding import Sliding, Windows, slide
from localmethods.engine.threads import run_chunks
from localmethods.smoothing.local import LocalCurve, sharpness_of
from localmethods.smoothing.sites import Sites
from localmethods.sums.kernels import LOESS, Kernel
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums

_TRICUBE_SD = math.sqrt(35 / 243)
_SLIDING_ERROR = 1e-12
_SLIDING_PARTS = 4


class Reach:
    """The radius of the window at any point.

    ``counts`` is the number of rows at each site, and ``scales`` what each column is divided by.
    """

    def __init__(
        self, points: FloatArray, counts: FloatArray, scales: FloatArray, span: float, threads: int
    ) -> None:
        self.points, self.counts, self.scales, self.threads = points, counts, scales, threads
        self.span, total = span, float(counts.sum())
        self.k = min(math.floor(total * span + 1e-5), total)
        self._own: FloatArray | None = None

    def at(self, queries: FloatArray) -> FloatArray:
        """Return the radii, in the scaled columns."""
        is_own = queries.shape == self.points.shape and np.shares_memory(
            queries[:1], self.points[:1]
        )
        if is_own and self._own is not None:
            return self._own
        radii = (
            self._along_line(queries[:, 0]) if len(self.scales) == 1 else self._in_space(queries)
        )
        # k rows at the query itself share the window among them.
        radii = np.maximum(radii * math.sqrt(max(self.span, 1.0)), 1e-100)
        self._own = radii if is_own else self._own
        return radii

    @cached_property
    def _runs(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The first place, the last and the middle of each run of k rows that begins a site."""
        places = self.points[:, 0]
        if self.counts.sum() == len(places):
            lasts = places[int(self.k) - 1 :]
        else:
            ends = np.cumsum(self.counts)
            needed = ends - self.counts + self.k
            lasts = places[np.searchsorted(ends, needed[needed <= ends[-1] + 1e-6] - 1e-6)]
        firsts = places[: len(lasts)]
        return firsts, lasts, firsts / 2 + lasts / 2

    def _along_line(self, queries: FloatArray) -> FloatArray:
        firsts, lasts, middles = self._runs
        after = np.searchsorted(middles, queries)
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
        radii, total = np.empty(len(queries)), self.counts.sum()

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

    tolerance = 1e-7

    def __init__(self, sites: Sites, reach: Reach, degree: int, threads: int) -> None:
        super().__init__(sites, degree, threads)
        self.reach = reach

    @property
    def sharpness(self) -> float:
        heights = (1 - abs(np.linspace(-1, 1, 201)) ** 3) ** 3
        return float(sharpness_of(heights, self.degree) ** self.sites.n_numbers)

    @cached_property
    def _sums(self) -> KernelSums:
        usual = np.median(self.reach.at(thinned(self.sites.points, 33)))
        spread = Spread(Kernel("tricube"), self.reach.scales * usual)
        return KernelSums(
            self.sites.points,
            self.sites.masses,
            spread,
            self.threads,
            self.summed_values,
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
            # Every row that has weight lies on the window's edge or beyond. It takes in the nearest.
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
        masses = self.sites.masses[:, None]
        return np.hstack([masses, masses * self.summed_values])

    def _slid(
        self, queries: FloatArray, radii: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        order = slice(None) if (queries[1:] >= queries[:-1]).all() else np.argsort(queries)
        weights, n_targets = self._weights, self.sites.means.shape[1]
        counts = [weights.shape[1], *[1 + n_targets] * self.degree, *[1] * self.degree]
        places = frozen(self.sites.points[:, 0])
        windows = Windows(np.array(queries[order]), radii[order], places, weights, np.array(counts))
        sums, passed = np.empty((len(queries), sum(counts))), np.empty(len(queries))
        means = np.empty((len(queries), sum(counts) - 1))

        def work(some: slice) -> None:
            bits = (np.arange(WIDTH) >> np.arange(4)[:, None] & 1).astype(np.float64)
            space = Sliding(bits, aligned(2, weights.shape[1], WIDTH), aligned(WIDTH, WIDTH))
            part = windows._replace(queries=windows.queries[some], radii=windows.radii[some])
            slide(part, space, sums[some], passed[some])
            with np.errstate(divide="ignore", invalid="ignore"):
                np.divide(sums[some, 1:], sums[some, :1], out=means[some])

        size = max(2**13, -(-len(queries) // _SLIDING_PARTS))
        run_chunks(
            lambda parts: [
                work(slice(at * size, (at + 1) * size)) for at in range(parts.start, parts.stop)
            ],
            -(-len(queries) // size),
            self.threads,
            largest=1,
        )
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
