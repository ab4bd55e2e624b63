"""Exact search over points: one interface, whichever index does the work."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, frozen, is_finite, sorting
from localmethods.engine import rules
from localmethods.engine.metrics import Numbers
from localmethods.engine.offering import REORDERING
from localmethods.engine.threads import run_chunks, thread_limit
from localmethods.search.choice import can_filter, choose_method
from localmethods.search.cover_tree import CoverTree
from localmethods.search.distances import Distance
from localmethods.search.interface import Index
from localmethods.search.kd_tree import KDTree
from localmethods.search.repeats import distinct_rows, repeats_often
from localmethods.search.scan import Scan
from localmethods.search.supplied import Opaque
from localmethods.search.sweep import Sweep

BATCH_ENTRIES = 2**18
"""About the most neighbours, or cells of queries, that one thread holds at a time."""

LONG_LIST = 600
"""More neighbours than these are found by radius, and then sorted."""

_FEW_QUERIES = 32
_SAMPLED_LIST = 64
_UNSORTED_QUERIES = 256
_UNSORTED_CELLS = 2**14


class Matches(NamedTuple):
    """The rows near each of some queries, nearest first, with the lists end to end."""

    starts: IntArray
    rows: IntArray
    distances: FloatArray
    beyond: FloatArray
    """For each query, the distance to the first row left out; infinite if unknown or none."""


class Searcher:
    """An index over embedded points.

    `for_each_batch` spreads queries over threads. The other methods serve one batch.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
    distance : Distance
    method : {"auto", "kd_tree", "scan", "cover_tree", "sweep"}
    threads : int
    is_borrowed : bool
        Whether the points are the user's own array, which may change later.
    epsilon : float
        For the cover tree.
    """

    def __init__(
        self,
        points: FloatArray,
        distance: Distance,
        method: str,
        threads: int,
        is_borrowed: bool = False,
        epsilon: float = 0.0,
    ) -> None:
        _check_method(method, distance)
        if method == "auto":
            method = "scan" if isinstance(distance, Opaque) else choose_method(points, distance)
        is_filtered = method == "scan" and can_filter(points, distance)
        if is_borrowed and (is_filtered or method == "cover_tree"):
            points = points.copy()
        index: Index
        if method == "cover_tree":
            index = CoverTree(points, distance, epsilon)
        elif isinstance(distance, Opaque):
            index = distance.own_index(points, threads)
        elif method == "sweep":
            index = Sweep(points)
        elif is_filtered:
            assert distance.filter_factors is not None
            index = Scan(points, distance.filter_factors, threads)
        else:
            index = KDTree(points, distance.metric, threads, is_tiled=method == "scan")
        self._serve(points, distance, method, index)

    def _serve(self, points: FloatArray, distance: Distance, method: str, index: Index) -> None:
        self.distance, self.method, self._index = distance, method, index
        self.n_rows, self._n_columns = len(points), int(points.shape[1])
        if not isinstance(index, KDTree):
            self._points = points

    def points(self) -> FloatArray:
        """Return the points."""
        return self._index.points() if isinstance(self._index, KDTree) else self._points

    @property
    def plain_tree(self) -> KDTree | None:
        """The index, if it is a tree over numbers that have no gaps."""
        if isinstance(self._index, KDTree) and isinstance(self.distance.metric.columns, Numbers):
            return self._index
        return None

    def recall(self, k: int) -> float:
        """Return the share of the true k nearest that is found, or NaN if that is not known."""
        return 1.0 if self._index.is_exact else np.nan

    @cached_property
    def _unfiltered(self) -> KDTree:
        return KDTree(self._points, self.distance.metric, threads=1, is_tiled=True)

    def _lacking(self, queries: FloatArray) -> BoolArray | None:
        """Return which queries lack a value that the index needs, if any do."""
        if self._index.needed is None or is_finite(queries):
            return None
        lacking = np.isnan(queries) @ self._index.needed
        return lacking if lacking.any() else None

    def homes(self, queries: FloatArray) -> IntArray:
        """Return a number for each query, such that queries are best answered in its order."""
        homes = self._index.homes(self.distance.metric_for(queries), frozen(queries))
        if (lacking := self._lacking(queries)) is not None:
            homes[lacking] = self.n_rows
        return homes

    def _search(self, rule: object, queries: FloatArray, is_in_order: bool = True) -> None:
        index = self._index if self._lacking(queries) is None else self._unfiltered
        arguments = self.distance.metric_for(queries), rule, frozen(queries)
        if isinstance(index, Scan):
            index.search(*arguments, is_in_order)
        else:
            index.search(*arguments)

    def for_each_batch(
        self,
        queries: FloatArray,
        work: Callable[[IntArray, FloatArray], None],
        width: int,
        threads: int,
        label: str = "Searching",
    ) -> None:
        """Call ``work(positions, queries)`` on batches of queries that lie near one another.

        ``width`` is the number of values that the work holds for each query.
        """
        order = self._locality_order(queries, threads)

        def run(part: slice) -> None:
            work(order[part], queries.take(order[part], axis=0).astype(np.float64, copy=False))

        threads = 1 if self._index.is_serial else threads
        width = max(width, self._n_columns, self._index.held)
        # Very wide work still takes a few queries at a time, to repay its calls.
        largest = max(1, BATCH_ENTRIES // width, min(_FEW_QUERIES, 8 * BATCH_ENTRIES // width))
        share = -(-len(queries) // min(threads, thread_limit.get()))
        smallest = max(self._index.smallest_chunk, min(self._index.steady_chunk, share // 2))
        run_chunks(run, len(queries), threads, smallest, largest, label)

    def _locality_order(self, queries: FloatArray, threads: int) -> IntArray:
        if len(queries) <= _UNSORTED_QUERIES or self.n_rows * self._n_columns <= _UNSORTED_CELLS:
            return np.arange(len(queries), dtype=np.int32)
        homes = np.empty(len(queries), np.int32)

        def locate(part: slice) -> None:
            homes[part] = self.homes(queries[part].astype(np.float64, copy=False))

        block = max(1, BATCH_ENTRIES // 8 // self._n_columns)
        run_chunks(locate, len(queries), threads, block, block)
        return sorting(homes)

    def all_nearest(self, queries: FloatArray, k: int, threads: int) -> tuple[FloatArray, IntArray]:
        """Return `nearest` for any number of queries."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        has_repeats = repeats_often(queries)

        def answer(positions: IntArray, batch: FloatArray) -> None:
            if not has_repeats:
                distances[positions], rows[positions] = self.nearest(batch, k)
                return
            distinct, copies = distinct_rows(batch)
            gaps, sites = self.nearest(batch[distinct], k)
            distances[positions], rows[positions] = gaps[copies], sites[copies]

        self.for_each_batch(queries, answer, max(k, 128), threads)
        return distances, rows

    def nearest_within(
        self, queries: FloatArray, k: int, reach: FloatArray, is_in_order: bool, threads: int
    ) -> tuple[FloatArray, IntArray]:
        """Return `all_nearest`, in which an entry beyond its query's reach may mean nothing.

        Only with ``is_in_order`` do equal distances come out equal whatever the index.
        """
        if k > LONG_LIST or self.recall(k) != 1:
            return self.all_nearest(queries, k, threads)
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)

        def answer(positions: IntArray, batch: FloatArray) -> None:
            rule = rules.nearest(len(batch), k)
            rule.distances[:] = self.distance.surrogate(reach[positions, None]) * (1 + 1e-9)
            self._search(rule, batch, is_in_order)
            found = np.where(rule.rows < self.n_rows, self.distance.finish(rule.distances), np.inf)
            distances[positions], rows[positions] = found[:, :k], rule.rows[:, :k]

        self.for_each_batch(queries, answer, max(k, 128), threads)
        return distances, rows

    def nearest(
        self, queries: FloatArray, k: int, settles_ties: bool = True
    ) -> tuple[FloatArray, IntArray]:
        """Return the distances and numbers of the k nearest rows. Ties go to the lower number.

        A caller that deals with ties up to rounding itself can save some time.
        """
        # A sorted list costs about k² to keep, which at last is more than sorting afterwards.
        if k > LONG_LIST and self._index.is_exact:
            distances, rows = self._nearest_by_sorting(queries, k)
        else:
            rule = self._listed(queries, k, settles_ties and isinstance(self._index, Scan))
            distances, rows = self.distance.finish(rule.distances)[:, :k], rule.rows[:, :k]
        refuse_overflow(distances)
        return distances, rows

    def _listed(self, queries: FloatArray, k: int, checks_order: bool) -> rules.Nearest:
        """Search quickly, and again in the tree's order of summation where that could matter."""
        rule = rules.nearest(len(queries), min(k + checks_order, self.n_rows))
        self._search(rule, queries, is_in_order=False)
        if checks_order:
            close = close_calls(rule.distances[:, : rule.k])
            if len(close):
                again = rules.nearest(len(close), rule.k)
                self._search(again, queries[close])
                rule.distances[close], rule.rows[close] = again.distances, again.rows
        return rule

    def _nearest_by_sorting(self, queries: FloatArray, k: int) -> tuple[FloatArray, IntArray]:
        """List the rows within a radius that a sample suggests, and go further if too few are."""
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        pending, wanted = np.arange(len(queries)), 1.2 * k
        while len(pending):
            radii = np.full(len(pending), np.inf)
            if wanted < self.n_rows:
                sample = rules.nearest(len(pending), _SAMPLED_LIST)
                self._search(rules.Sampled(sample, _SAMPLED_LIST / wanted), queries[pending], False)
                radii = self.distance.finish(sample.distances[:, -1]) * (1 + REORDERING)
            is_short = np.zeros(len(pending), bool)
            for part, found in self.within(queries[pending], radii):
                is_short[part] = np.diff(found.starts) < k
                for query, start in zip(pending[part], found.starts, strict=False):
                    if start + k <= len(found.rows):
                        distances[query] = found.distances[start : start + k]
                        rows[query] = found.rows[start : start + k]
            if wanted >= self.n_rows:
                distances[pending[is_short]] = np.inf
                break
            pending, wanted = pending[is_short], 1.5 * wanted
        return distances, rows

    def everything(self, queries: FloatArray) -> FloatArray:
        """Return the distance from each query to every row."""
        rule = rules.Everything(np.empty((len(queries), self.n_rows)))
        self._search(rule, queries)
        return self.distance.finish(rule.distances)

    def within(
        self, queries: FloatArray, radii: FloatArray, look_beyond: bool = False
    ) -> Iterator[tuple[slice, Matches]]:
        """Yield the rows at up to each query's radius, for as many queries at a time as fit."""
        # The trip to the surrogate and back rounds, so look a little further and then trim.
        limits = self.distance.surrogate(radii) * (1 + 1e-13)
        start, step, room = 0, len(queries), min(BATCH_ENTRIES, len(queries) * self.n_rows)
        while start < len(queries):
            part = slice(start, min(start + step, len(queries)))
            beyond = np.full(part.stop - start, np.inf) if look_beyond else limits[part].copy()
            lists = np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room)
            rule = rules.Within(limits[part], beyond, np.zeros(1, np.int64), *lists)
            self._search(rule, queries[part])
            found = int(rule.found[0])
            if found > room:
                step = max(1, (part.stop - start) * room // (2 * found))
                room = max(room, found) if part.stop - start == 1 else room
                continue
            owners, rows = rule.queries[:found], rule.rows[:found]
            distances = self.distance.finish(rule.distances[:found])
            beyond = self.distance.finish(beyond) if look_beyond else np.full(len(beyond), np.inf)
            if not (is_inside := distances <= radii[part].take(owners)).all():
                np.minimum.at(beyond, owners[~is_inside], distances[~is_inside])
                owners, rows, distances = owners[is_inside], rows[is_inside], distances[is_inside]
            yield part, sorted_matches(owners, rows, distances, beyond)
            start = part.stop


def close_calls(distances: FloatArray) -> IntArray:
    """Return the sorted lists in which the order of summation could change the order of rows."""
    nearer, further = distances[:, :-1], distances[:, 1:]
    return np.flatnonzero(((nearer > 0) & (further <= nearer * (1 + REORDERING))).any(axis=1))


def refuse_overflow(distances: FloatArray) -> None:
    """Raise unless every sorted list is finite."""
    if not distances[:, -1].max(initial=0.0) < np.inf:
        raise ValueError(
            "A distance is too large for a float. Rescale the data, or drop the outlier."
        )


def _check_method(method: str, distance: Distance) -> None:
    if isinstance(distance, Opaque):
        if method == "kd_tree" or (method == "cover_tree" and not distance.is_metric):
            others = "'cover_tree' or 'auto'" if distance.is_metric else "'auto'"
            raise ValueError(
                f"The method {method!r} cannot serve {distance.subject}. Use {others}."
            )
    elif method == "cover_tree" and not distance.is_metric:
        raise ValueError(
            "A cover tree needs the triangle inequality, which fails for Minkowski's p below 1 and "
            "for a training table with gaps. Use the method 'auto'."
        )


def sorted_matches(
    owners: IntArray, rows: IntArray, distances: FloatArray, beyond: FloatArray
) -> Matches:
    """Sort by query and coarse distance with NumPy's vector sort, then finish the job."""
    steps = 2**31 // len(beyond)
    furthest = min(float(distances.max(initial=0.0)), 1e300) or 1.0
    keys = (np.minimum(distances / furthest, 1.0) * (steps - 1)).astype(np.int64)
    keys += owners * np.int64(steps)
    order = sorting(keys)
    keys, rows, distances = keys.take(order), rows.take(order), distances.take(order)
    rules.sort_equals(keys, distances, rows)
    return Matches(
        np.searchsorted(keys, np.arange(len(beyond) + 1) * steps), rows, distances, beyond
    )
