"""A kernel density on its working scale: a kernel on each row, folded at any edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp

from localmethods.arrays import FloatArray, IntArray, in_order
from localmethods.engine.threads import run_chunks, serial_blas
from localmethods.sums.folds import Fold, Images, folded
from localmethods.sums.kernels import reach_of
from localmethods.sums.plain import sum_plainly
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.observations import column_ranges, part_of
from localmethods.tables.sites import sort_rows

FULL_DEPTH = 45.0
"""What a kernel adds where it has fallen by e to this power is lost in rounding."""

_IMAGES_AT_ONCE = 2**19
_DRAWS_AT_ONCE = 2**14
_MOST_IMAGES = 1000
_MOST_TURNS = 16


@dataclass
class Mixture:
    """Kernels with their centres and weights."""

    points: FloatArray
    masses: FloatArray
    """They sum to 1."""
    spread: Spread
    folds: list[Fold]
    rtol: float
    threads: int
    scales: FloatArray | None = None
    """Multiplies each row's bandwidth."""
    balloon: Callable[[FloatArray], FloatArray] | None = None
    """Gives what multiplies each query's bandwidth."""

    @cached_property
    def ends(self) -> tuple[FloatArray, FloatArray]:
        """The least and the greatest centre in each column."""
        return column_ranges(self.points, self.threads)

    @property
    def is_folded(self) -> bool:
        return not all(fold.is_open for fold in self.folds)

    def reach(self, depth: float) -> FloatArray:
        """Return how far the widest kernel goes in each column before it has fallen so far."""
        widest = 1.0 if self.scales is None else float(self.scales.max())
        return reach_of(self.spread.kernel, depth) * widest * self.spread.extents

    @cached_property
    def _heights(self) -> tuple[FloatArray, float]:
        """Each row's weight over its kernel's volume, and the log of their common factor."""
        if self.scales is None:
            return self.masses, 0.0
        logs = np.log(self.masses) - self.points.shape[1] * np.log(self.scales)
        return np.exp(logs - logs.max()), float(logs.max())

    @cached_property
    def _sums(self) -> KernelSums:
        return KernelSums(
            self.points, self._heights[0], self.spread, self.threads, None, self.scales
        )

    @cached_property
    def mass_sums(self) -> KernelSums:
        """The sums whose integral is the open distribution function."""
        if self.scales is None:
            return self._sums
        return KernelSums(self.points, self.masses, self.spread, self.threads, None, self.scales)

    def total(self, function: Callable[..., FloatArray], *arguments: Any) -> FloatArray:
        """Return a function of the density that is linear in it, and so can be taken in parts."""
        return function(self, *arguments)

    def stored(self) -> tuple[Any, Any]:
        """Return the points and masses for a model file, with None for equal masses."""
        return self.points, self.masses if self.masses.strides[0] else None

    def logpdf(self, queries: FloatArray, floor: float = -math.inf) -> FloatArray:
        """Return the log density within the folds. Below ``floor`` it may err as much as there."""
        stretch = np.ones((1, 1)) if self.balloon is None else self.balloon(queries)[:, None]
        offset = self._heights[1]
        logs = self._sums.at(queries, self.rtol, stretch, floor - offset).logs
        if self.is_folded:
            logs = self._with_images(queries, stretch, logs, floor - offset)
        logs += offset
        return logs

    def _with_images(
        self, queries: FloatArray, stretch: FloatArray, logs: FloatArray, floor: float
    ) -> FloatArray:
        images = self._images(stretch, max(logs.min(), floor))
        is_product = self.spread.root is None
        if (
            images.most > _MOST_IMAGES
            and is_product
            and images.counts(queries).mean() > _MOST_IMAGES
        ):
            return self._fold_by_column(queries, stretch, images)
        if images.most > 2**10 * _MOST_IMAGES and not is_product:
            raise ValueError(
                "A bandwidth matrix this wide folds too many times at the bounds or periods of so "
                "many columns. Give one bandwidth for each column."
            )
        at_once = max(1, _IMAGES_AT_ONCE // images.most)
        for start in range(0, len(queries), at_once):
            sources, points = images.of(queries[start : start + at_once])
            sources += start
            # All images together may err as much as the query itself.
            floors = np.maximum(logs[sources], floor) - math.log(2 * images.most)
            stretches = stretch.take(sources, axis=0, mode="clip") if len(stretch) > 1 else stretch
            if len(sources):
                np.logaddexp.at(
                    logs, sources, self._sums.at(points, self.rtol, stretches, floors).logs
                )
        return logs

    def _images(self, stretch: FloatArray, least: float) -> Images:
        """Return the images that can matter to a log density as low as this."""
        n_columns, widest = self.points.shape[1], float(stretch.max())
        peak = math.log(self._heights[0].sum()) + self.spread.logpdf(np.zeros((1, n_columns)))[0]
        peak -= n_columns * math.log(stretch.min())
        depth = max(peak - least, 0.0) + min(FULL_DEPTH, 8 - math.log(self.rtol or 1e-300))
        # Row by row, an image that is further than the nearest one by this much adds nothing.
        turns = np.array([fold.width for fold in self.folds])
        turns *= 1 if self.spread.root is None else _MOST_TURNS
        margins = np.minimum(self.reach(depth) * widest, turns + self.reach(FULL_DEPTH) * widest)
        return Images(self.folds, self.ends[0] - margins, self.ends[1] + margins)

    def _fold_by_column(
        self, queries: FloatArray, stretch: FloatArray, images: Images
    ) -> FloatArray:
        """Fold each column's kernel on its own: images multiply with the columns, and these add."""
        scales = np.ones(len(self.points)) if self.scales is None else self.scales

        def log_terms(some: IntArray, rows: IntArray) -> FloatArray:
            stretches = stretch.take(some, axis=0, mode="clip")
            logs = -self.spread.log_volume - len(self.folds) * np.log(stretches)
            for column, fold in enumerate(self.folds):
                places = fold.images(queries[some, column], images.maps[column])[:, :, None]
                widths = self.spread.widths[column] * stretches * scales[rows]
                logs = logs + self._log_total((places - self.points[rows, column]) / widths)
            return np.asarray(logs)

        everywhere = np.tile([-np.inf, np.inf], (len(queries), 1))
        sums, logs = sum_plainly(
            log_terms,
            lambda terms, _, rows: terms @ self._heights[0][rows, None],
            1,
            self.points[:, 0],
            everywhere,
        )
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(sums[:, 0]) + logs)

    def _log_total(self, gaps: FloatArray) -> FloatArray:
        """Return the log of the kernel's sum along the first axis."""
        with np.errstate(divide="ignore"):
            return np.asarray(logsumexp(self.spread.kernel.logpdf(gaps), axis=0))

    @cached_property
    def _ladder(self) -> tuple[IntArray, FloatArray]:
        """The rows in an order that does not depend on the user's, and their running weight."""
        order = sort_rows(self.points).order
        return order, np.cumsum(part_of(self.masses, order))

    def draw(self, uniforms: FloatArray) -> FloatArray:
        """Return a point for each row of uniform numbers, whose first picks the kernel."""
        (order, ladder), points = self._ladder, np.empty((len(uniforms), len(self.folds)))

        def work(some: slice) -> None:
            places = uniforms[some, 0] * ladder[-1]
            if self.masses.strides[0]:
                rows = order[in_order(ladder.searchsorted, places)]
            else:
                rows = order.take((places / self.masses[0]).astype(np.intp), mode="clip")
            offsets = self.spread.color(self.spread.kernel.ppf(uniforms[some, 1:]))
            if self.scales is not None:
                offsets *= self.scales[rows, None]
            points[some] = folded(self.points.take(rows, axis=0) + offsets, self.folds)

        with serial_blas():
            run_chunks(work, len(uniforms), self.threads, _DRAWS_AT_ONCE, _DRAWS_AT_ONCE)
        return points

    def even_draws(self, power: int) -> FloatArray:
        """Return 2 to this power draws that follow the density more closely than random ones."""
        from scipy.stats.qmc import Sobol  # Slow to import, and seldom needed.

        uniforms = Sobol(1 + len(self.folds), scramble=False).random_base2(power)
        return self.draw(uniforms + 2.0 ** -(power + 1))

    def marginal(self, columns: list[int]) -> "Mixture":
        """Return the density of some columns."""
        spread = self.spread
        if spread.root is None:
            return self._keeping(columns, self.points[:, columns], spread.widths[columns])
        return self._keeping(
            columns, self.points[:, columns], self._matrix[np.ix_(columns, columns)]
        )

    def conditional(self, given: list[int], point: FloatArray) -> "Mixture | None":
        """Return the density of the other columns at a point of these, if there is any there."""
        others = [at for at in range(len(self.folds)) if at not in given]
        part = self.marginal(given)
        places = point[None]
        if part.is_folded:
            places = np.vstack([places, part._images(np.ones((1, 1)), -math.inf).of(places)[1]])
        scales = np.ones(len(self.points)) if self.scales is None else self.scales
        own_logs = np.log(self.masses) - len(given) * np.log(scales)
        gaps = [place - part.points for place in places]
        logs = np.array([part.spread.logpdf(each / scales[:, None]) + own_logs for each in gaps])
        if logs.max() == -math.inf:
            return None
        masses, centers = np.exp(logs - logs.max()), self.points[:, others]
        if self.spread.root is None:
            masses, bandwidth = masses.sum(axis=0), self.spread.widths[others]
        else:
            # Each kernel's centre follows its own regression line, and its covariance shrinks.
            units = self.spread.widths
            matrix = self._matrix / units / units[:, None]
            slopes = np.linalg.solve(matrix[np.ix_(given, given)], matrix[np.ix_(given, others)])
            bandwidth = matrix[np.ix_(others, others)] - matrix[np.ix_(others, given)] @ slopes
            bandwidth *= np.outer(units[others], units[others])
            slopes *= units[others] / units[given, None]
            centers = np.concatenate([centers + each @ slopes for each in gaps])
            masses, scales = masses.ravel(), np.tile(scales, len(gaps))
            if np.count_nonzero(bandwidth) == len(others):
                centers = folded(centers, [self.folds[at] for at in others])
        kept = np.flatnonzero(masses > 1e-280)
        return self._keeping(
            others,
            centers[kept],
            bandwidth,
            masses=masses[kept] / masses.sum(),
            scales=None if self.scales is None else scales[kept],
        )

    @property
    def _matrix(self) -> FloatArray:
        if not self.spread.kernel.is_gaussian:
            raise ValueError(
                "With a bandwidth matrix, only the Gaussian kernel keeps its shape in a marginal "
                "or a conditional. Use it, or give one bandwidth for each column."
            )
        return self.spread.matrix

    def _keeping(
        self, columns: list[int], points: FloatArray, bandwidth: FloatArray, **changes: Any
    ) -> "Mixture":
        return replace(
            self,
            points=np.ascontiguousarray(points),
            spread=Spread(self.spread.kernel, bandwidth),
            folds=[self.folds[at] for at in columns],
            **changes,
        )
