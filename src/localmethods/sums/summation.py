"""`KernelSums`: weighted sums of a kernel over many rows, by the quickest way within ``rtol``."""

import math
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, frozen, is_finite, strided, thinned
from localmethods.engine.jobs import Job, Queries, empty_scratch
from localmethods.engine.kernels import ORDER, Compact, Gaussian
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.monomials import Nothing
from localmethods.engine.series import MOST_COLUMNS, Series, Sources
from localmethods.engine.summing import sum_kernels
from localmethods.engine.threads import run_chunks
from localmethods.sums.boxes import BoxTree, OneBox
from localmethods.sums.kernels import Compiled, compiled_form, reach_of
from localmethods.sums.plain import sum_plainly
from localmethods.sums.powers import Powers
from localmethods.sums.spread import Spread

_DIRECT_ROWS = 1024
ROUNDING = 2.0**-56
_LONGEST_PRODUCT = 100
"""Past this many columns, a product of a bounded kernel's heights could underflow."""


class Sums(NamedTuple):
    """For each query, the log of Σ wK, and Σ wKy / Σ wK for each column of values."""

    logs: FloatArray
    means: FloatArray


class _Request(NamedTuple):
    points: FloatArray
    stretch: FloatArray
    floors: FloatArray
    rtol: float
    is_integral: bool = False
    leaves_out: bool = False
    own_rows: IntArray | None = None
    powers: Powers | None = None


def check_rtol(rtol: Any) -> float:
    """Return a checked relative tolerance."""
    if isinstance(rtol, bool) or not isinstance(rtol, Real) or not 0 <= float(rtol) < 1:
        raise ValueError(f"rtol must be at least 0 and below 1; got {rtol!r}.")
    return float(rtol)


class KernelSums:
    """Rows with weights and values, ready to be summed under a kernel.

    Each Σ wK is within ``rtol`` of the direct sum, however small, and each mean is within ``rtol``
    times the largest size of its values. Nothing is built until a call needs it.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
        Finite, contiguous and not changed afterwards.
    weights : ndarray of shape (n_rows,)
        Positive. A broadcast number takes no memory.
    spread : Spread
    threads : int
    values : ndarray of shape (n_rows, n_values), optional
    scales : ndarray of shape (n_rows,), optional
        Multiplies each row's bandwidth. It does not divide the row's height.
    n_categories : int
        How many of the last columns hold categories. Their bandwidth is 1, and their stretch is the
        weight, from 0 to 1, of a row in another category than the query's.
    form : Compiled, optional
        A kernel for the engine to use in place of the spread's own.
    """

    def __init__(
        self,
        points: FloatArray,
        weights: FloatArray,
        spread: Spread,
        threads: int,
        values: FloatArray | None = None,
        scales: FloatArray | None = None,
        n_categories: int = 0,
        form: Compiled | None = None,
    ) -> None:
        self.n_numbers, self._form = points.shape[1] - n_categories, form
        self.points, self.spread, self.threads = frozen(points), spread, threads
        columns = weights[:, None]
        if values is not None:
            columns = np.column_stack([columns, columns * values])
        sharpness = np.empty(0) if scales is None else 1 / scales
        # Rotating points that are far from 0 would round their differences away.
        self._center = 0.0 if spread.root is None else np.median(thinned(points, 101), axis=0)
        whitening = spread.whitening(self._center)
        self._sources = Sources(
            self.points, *strided(columns), frozen(sharpness), np.empty(0, np.int32), whitening
        )

    def at(
        self, queries: FloatArray, rtol: float, stretch: Any = 1.0, floors: Any = -np.inf
    ) -> Sums:
        """Return the sums at some queries. Without a matrix, a column of NaN is left out.

        ``stretch`` multiplies the bandwidth, and broadcasts to the queries' shape. A sum whose log
        is below its floor may err as much as one at the floor.
        """
        return self._sum(self._request(queries, rtol, stretch, floors))

    def moments(
        self, queries: FloatArray, rtol: float, powers: Powers | None, stretch: Any = 1.0
    ) -> Sums:
        """Return the sums, with the means of any powers of the rows' offsets after the values'."""
        return self._sum(self._request(queries, rtol, stretch)._replace(powers=powers))

    def without(self, queries: FloatArray, own_rows: IntArray, stretch: Any = 1.0) -> Sums:
        """Return the direct sums, in which each query leaves out one row, or none for −1."""
        return self._sum(self._request(queries, 0.0, stretch)._replace(own_rows=own_rows))

    def up_to(self, queries: FloatArray, rtol: float) -> FloatArray:
        """Return the weight of the kernels at or below each query in every column.

        The kernel must be a product over the columns.
        """
        request = self._request(queries, rtol)._replace(is_integral=True)
        return np.exp(self._sum(request).logs)

    def leave_one_out(self, rtol: float, stretch: Any = 1.0) -> Sums:
        """Return the sums at each row over all the others. Merge any copies first, for speed."""
        return self._sum(self._request(self.points, rtol, stretch)._replace(leaves_out=True))

    def _request(
        self, queries: FloatArray, rtol: float, stretch: Any = 1.0, floors: Any = -np.inf
    ) -> _Request:
        points = self._embed(np.ascontiguousarray(queries, np.float64))
        stretch, floors = np.array(stretch, np.float64, ndmin=2), np.array(floors, ndmin=1)
        return _Request(points, stretch, floors, rtol)

    def _embed(self, points: FloatArray) -> FloatArray:
        return self.spread.whiten(points, self._center)

    @cached_property
    def _one_box(self) -> OneBox:
        return OneBox(self._sources._replace(points=frozen(self._embed(self.points))))

    @cached_property
    def _tree(self) -> BoxTree:
        return BoxTree(self._sources, self.spread, self._center, self.threads, keeps_order=False)

    @cached_property
    def _own_tree(self) -> BoxTree:
        return BoxTree(self._sources, self.spread, self._center, self.threads, keeps_order=True)

    def _sum(self, request: _Request) -> Sums:
        kernel, (n_rows, n_columns) = self.spread.kernel, self.points.shape
        form = self._form or compiled_form(kernel, request.is_integral)
        if form is None or (n_columns > _LONGEST_PRODUCT and isinstance(form.steps, Compact)):
            return self._sum_plainly(request)
        # Building the tree costs about as much as this many queries.
        repaid = 128 if n_columns <= MOST_COLUMNS else 512
        if n_rows <= _DIRECT_ROWS or len(request.points) < repaid or request.own_rows is not None:
            return self._sum_in_groups(form, self._one_box, request)
        tree = self._own_tree if request.leaves_out else self._tree
        return self._sum_in_groups(form, tree, request)

    def _widths(self, request: _Request, some: Any) -> tuple[FloatArray, FloatArray]:
        """Return some queries and their bandwidths, which are infinite in a column of NaN."""
        points = request.points.take(some, axis=0)
        widths = self.spread.units * request.stretch.take(some, axis=0, mode="clip")
        if is_finite(points):
            return points, widths
        is_missing, is_number = np.isnan(points), np.arange(points.shape[1]) < self.n_numbers
        ignored = np.where(is_number, np.inf, 1.0)
        return np.where(is_missing, 0.0, points), np.where(is_missing, ignored, widths)

    def _log_factors(self, widths: FloatArray, log_height: float) -> FloatArray:
        """Return the log of a kernel's height over the volume of each bandwidth."""
        logs = log_height - np.log(widths[:, : self.n_numbers])
        logs[logs == -np.inf] = 0.0
        tilt = 0.0 if self.spread.root is None else self.spread.log_volume
        return np.asarray(np.einsum("ij->i", logs) - tilt)

    def _series(self, form: Compiled, index: OneBox | BoxTree, request: _Request) -> Series:
        is_gaussian, n_columns = self.spread.kernel.is_gaussian, self.points.shape[1]
        widest = form.widest * self.spread.units * request.stretch.max(axis=0, initial=0.0)
        if is_gaussian:
            # A series' error goes as its width to the 16th power, and more columns allow less.
            widest *= (request.rtol / 1e-6) ** (1 / ORDER) * 0.82 ** (n_columns - 1)
        order = min(form.order + (request.powers.highest if request.powers else 0), ORDER)
        is_useful = request.rtol > 1e-12 and self.n_numbers == n_columns and form.widest > 0
        is_useful &= isinstance(form.steps, Gaussian) or not len(self._sources.sharpness)
        return index.series(order * is_useful, widest, is_gaussian, self.threads)

    def _sum_in_groups(self, form: Compiled, index: OneBox | BoxTree, request: _Request) -> Sums:
        points, powers, threads = request.points, request.powers, self.threads
        n_queries, n_columns = points.shape
        n_sums = index.sources.weights.shape[1] + (powers.n_sums if powers else 0)
        order, homes = index.arrange_own() if request.leaves_out else index.arrange(points, threads)
        tolerance, series = max(request.rtol / 4, ROUNDING), self._series(form, index, request)
        job = Job(index.sources, index.boxes, series, tolerance, self.n_numbers, Nothing())
        log_total = math.log(index.boxes.weights[0, 0])
        result = Sums(np.empty(n_queries), np.empty((n_queries, n_sums - 1)))

        def work(groups: slice) -> None:
            places = np.arange(groups.start * WIDTH, groups.stop * WIDTH)
            places = np.minimum(places, n_queries - 1, out=places)
            some = order[places]
            at, widths = self._widths(request, some)
            log_factors: FloatArray = np.zeros(len(some))
            if not request.is_integral:
                log_factors = self._log_factors(widths, form.log_height)
            floors = request.floors.take(some, mode="clip") - log_factors - log_total
            own_rows = places if request.leaves_out else np.full(len(some), -1)
            if request.own_rows is not None:
                own_rows = request.own_rows[some].astype(np.int64)
            queries = Queries(
                _in_lanes(at),
                _in_lanes(self._factors(form, widths)),
                homes[places].astype(np.int64).reshape(-1, WIDTH),
                own_rows.reshape(-1, WIDTH),
                np.zeros((len(some) // WIDTH, n_sums, WIDTH)),
                np.clip(floors / -math.log(2), 0.0, 1e300).reshape(-1, WIDTH),
            )
            own_job = job._replace(extras=powers.compiled(form.gap)) if powers else job
            sum_kernels(form.steps, own_job, queries, empty_scratch(index.depth, n_columns))
            sums = queries.sums.transpose(0, 2, 1).reshape(len(some), n_sums)
            logs = log_factors - queries.shifts.ravel() * math.log(2)
            result.logs[some], result.means[some] = _finished(sums, logs)

        cost = min(len(self.points) * (n_columns + n_sums // 2), 2**12 if index.depth else 2**62)
        most = max(1, 2**13 // (n_columns + n_sums))
        run_chunks(work, -(-n_queries // WIDTH), threads, 2**18 // cost, most, "Summing")
        return result

    def _factors(self, form: Compiled, widths: FloatArray) -> FloatArray:
        numbers, ratios = widths[:, : self.n_numbers], widths[:, self.n_numbers :]
        if not ratios.size:
            return form.gap / numbers
        with np.errstate(divide="ignore"):
            costs = -np.log2(ratios) if self.spread.kernel.is_gaussian else ratios
        return np.hstack([form.gap / numbers, costs])

    def log_terms(
        self, points: FloatArray, widths: FloatArray, rows: Any, is_integral: bool = False
    ) -> FloatArray:
        """Return the log of the standard kernel between whitened queries and some rows."""
        sources, kernel = self._one_box.sources, self.spread.kernel
        others = sources.points[rows]
        sharpness = sources.sharpness[rows] if len(sources.sharpness) else 1.0
        logs = np.zeros((len(points), len(others)))
        with np.errstate(divide="ignore"):
            for column, width in enumerate(widths.T[:, :, None]):
                gaps = points[:, column, None] - others[:, column]
                if column >= self.n_numbers:
                    logs += np.where(abs(gaps) > 0.5, np.log(width), 0.0)
                    continue
                gaps *= sharpness / width
                heights = np.log(kernel.cdf(gaps)) if is_integral else kernel.logpdf(gaps)
                logs += (
                    heights if np.isfinite(width).all() else np.where(width < np.inf, heights, 0.0)
                )
        return logs

    def _sum_plainly(self, request: _Request) -> Sums:
        sources, powers = self._one_box.sources, request.powers
        queries, widths = self._widths(request, np.arange(len(request.points)))
        widths = np.broadcast_to(widths, queries.shape)
        own_rows = np.arange(len(queries)) if request.leaves_out else request.own_rows
        weights = np.broadcast_to(sources.weights, (len(self.points), sources.weights.shape[1]))

        def log_terms(some: IntArray, rows: IntArray) -> FloatArray:
            logs = self.log_terms(queries[some], widths[some], rows, request.is_integral)
            return (
                logs if own_rows is None else np.where(own_rows[some, None] == rows, -np.inf, logs)
            )

        def add_up(terms: FloatArray, some: IntArray, rows: IntArray) -> FloatArray:
            sums: list[FloatArray] = [terms @ weights[rows]]
            if powers:
                offsets = (sources.points[rows] - queries[some, None]) / widths[some, None].clip(
                    1e-300
                )
                sums += powers.plainly(terms, offsets, weights[rows])
            return np.hstack(sums)

        reach = (
            1.001
            * reach_of(self.spread.kernel, math.inf)
            * widths[:, 0]
            / sources.sharpness.min(initial=1.0)
        )
        reach = reach if self.n_numbers else np.inf
        starts = queries[:, 0] - (np.inf if request.is_integral else reach)
        windows = np.column_stack([starts, queries[:, 0] + reach])
        n_sums = weights.shape[1] + (powers.n_sums if powers else 0)
        sums, logs = sum_plainly(log_terms, add_up, n_sums, sources.points[:, 0], windows)
        if not request.is_integral:
            logs += self._log_factors(widths, 0.0)
        return _finished(sums, logs)


def _in_lanes(rows: AnyArray) -> FloatArray:
    """Return shape (groups, columns, ``WIDTH``) from shape (queries, columns)."""
    lanes = aligned(len(rows) // WIDTH, rows.shape[1], WIDTH)
    lanes[:] = rows.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1)
    return lanes


def _finished(sums: FloatArray, log_factors: FloatArray) -> Sums:
    with np.errstate(divide="ignore", invalid="ignore"):
        return Sums(np.log(np.maximum(sums[:, 0], 0.0)) + log_factors, sums[:, 1:] / sums[:, :1])
