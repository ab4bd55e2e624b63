"""`KernelSums`: weighted sums of a kernel over many rows, by the quickest way within ``rtol``."""

import math
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, frozen, thinned
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.series import MOST_COLUMNS, Sources
from localmethods.engine.summing import Job, Queries, empty_scratch, sum_kernels
from localmethods.engine.threads import run_chunks
from localmethods.sums.boxes import BoxTree, OneBox
from localmethods.sums.kernels import Compiled, compiled_form, reach_of
from localmethods.sums.plain import sum_plainly
from localmethods.sums.spread import Spread
from localmethods.sums.tallies import strided

_DIRECT_ROWS = 1024
_ROUNDING = 2.0**-56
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
    is_integral: bool
    leaves_out: bool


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
    """

    def __init__(
        self,
        points: FloatArray,
        weights: FloatArray,
        spread: Spread,
        threads: int,
        values: FloatArray | None = None,
        scales: FloatArray | None = None,
    ) -> None:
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
        """Return the sums at finite queries.

        ``stretch`` multiplies the bandwidth, and broadcasts to the queries' shape. A sum whose log
        is below its floor may err as much as one at the floor.
        """
        return self._sum(self._request(queries, rtol, stretch, floors))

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
        return _Request(points, stretch, floors, rtol, False, False)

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
        form = compiled_form(kernel, request.is_integral)
        if form is None or (n_columns > _LONGEST_PRODUCT and not kernel.is_gaussian):
            return self._sum_plainly(request)
        # Building the tree costs about as much as this many queries.
        repaid = 128 if n_columns <= MOST_COLUMNS else 512
        if n_rows <= _DIRECT_ROWS or len(request.points) < repaid:
            return self._sum_in_groups(form, self._one_box, request)
        tree = self._own_tree if request.leaves_out else self._tree
        return self._sum_in_groups(form, tree, request)

    def _log_factors(self, stretch: FloatArray) -> FloatArray:
        """Return the log of one over the volume of a bandwidth."""
        repeats = self.points.shape[1] // stretch.shape[1]
        return np.asarray(-self.spread.log_volume - repeats * np.log(stretch).sum(axis=1))

    def _sum_in_groups(self, form: Compiled, index: OneBox | BoxTree, request: _Request) -> Sums:
        points, threads = request.points, self.threads
        (n_queries, n_columns), n_sums = points.shape, index.sources.weights.shape[1]
        order, homes = index.arrange_own() if request.leaves_out else index.arrange(points, threads)
        widest = form.widest * self.spread.units * request.stretch.max(axis=0, initial=0.0)
        if self.spread.kernel.is_gaussian:
            # A series' error goes as its width to the 16th power, and more columns allow less.
            widest *= (request.rtol / 1e-6) ** (1 / form.order) * 0.82 ** (n_columns - 1)
        n_nodes = form.order if request.rtol > 1e-12 else 0
        series = index.series(n_nodes, widest, self.spread.kernel.is_gaussian, threads)
        job = Job(index.sources, index.boxes, series, max(request.rtol / 4, _ROUNDING))
        log_total = math.log(index.boxes.weights[0, 0])
        result = Sums(np.empty(n_queries), np.empty((n_queries, n_sums - 1)))

        def work(groups: slice) -> None:
            places = np.arange(groups.start * WIDTH, groups.stop * WIDTH)
            places = np.minimum(places, n_queries - 1, out=places)
            some = order[places]
            stretch = request.stretch.take(some, axis=0, mode="clip")
            log_factors = np.zeros(len(some))
            if not request.is_integral:
                log_factors = self._log_factors(stretch) + n_columns * form.log_height
            floors = request.floors.take(some, mode="clip") - log_factors - log_total
            queries = Queries(
                _in_lanes(points.take(some, axis=0)),
                _in_lanes(form.gap / (self.spread.units * stretch)),
                homes[places].astype(np.int64).reshape(-1, WIDTH),
                (places if request.leaves_out else np.full(len(some), -1)).reshape(-1, WIDTH),
                np.zeros((len(some) // WIDTH, n_sums, WIDTH)),
                np.clip(floors / -math.log(2), 0.0, 1e300).reshape(-1, WIDTH),
            )
            sum_kernels(form.steps, job, queries, empty_scratch(index.depth, n_columns))
            sums = queries.sums.transpose(0, 2, 1).reshape(len(some), n_sums)
            logs = log_factors - queries.shifts.ravel() * math.log(2)
            result.logs[some], result.means[some] = _finished(sums, logs)

        cost = min(index.sources.points.size, 2**12 if index.depth else 2**62)
        most = max(1, 2**13 // (n_columns + n_sums))
        run_chunks(work, -(-n_queries // WIDTH), threads, 2**17 // cost, most, "Summing")
        return result

    def _sum_plainly(self, request: _Request) -> Sums:
        sources, kernel, queries = self._one_box.sources, self.spread.kernel, request.points
        widths = np.broadcast_to(self.spread.units * request.stretch, queries.shape)
        sharpness = sources.sharpness if len(sources.sharpness) else np.ones(len(sources.points))

        def log_terms(some: IntArray, rows: IntArray) -> FloatArray:
            logs = np.zeros((len(some), len(rows)))
            for column in range(queries.shape[1]):
                gaps = queries[some, column, None] - sources.points[rows, column]
                gaps *= sharpness[rows] / widths[some, column, None]
                with np.errstate(divide="ignore"):
                    logs += np.log(kernel.cdf(gaps) if request.is_integral else kernel.pdf(gaps))
            return np.where(some[:, None] == rows, -np.inf, logs) if request.leaves_out else logs

        reach = 1.001 * reach_of(kernel, math.inf) * widths[:, 0] / sharpness.min()
        starts = queries[:, 0] - (np.inf if request.is_integral else reach)
        weights = np.broadcast_to(sources.weights, (len(sharpness), sources.weights.shape[1]))
        windows = np.column_stack([starts, queries[:, 0] + reach])
        sums, logs = sum_plainly(log_terms, weights, sources.points[:, 0], windows)
        if not request.is_integral:
            logs += self._log_factors(request.stretch)
        return _finished(sums, logs)


def _in_lanes(rows: AnyArray) -> FloatArray:
    """Return shape (groups, columns, ``WIDTH``) from shape (queries, columns)."""
    lanes = aligned(len(rows) // WIDTH, rows.shape[1], WIDTH)
    lanes[:] = rows.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1)
    return lanes


def _finished(sums: FloatArray, log_factors: FloatArray) -> Sums:
    with np.errstate(divide="ignore", invalid="ignore"):
        return Sums(np.log(np.maximum(sums[:, 0], 0.0)) + log_factors, sums[:, 1:] / sums[:, :1])
