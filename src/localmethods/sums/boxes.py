"""Arranges the rows of a sum in a tree of boxes, and expands the boxes in series."""

from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from localmethods.arrays import FloatArray, IntArray, frozen, offsets, sorting
from localmethods.engine.building import Shape
from localmethods.engine.kernels import ORDER
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.metrics import Metric, Numbers, Squares
from localmethods.engine.series import (
    MOMENT_ROWS,
    MOST_COLUMNS,
    Boxes,
    Series,
    Sources,
    find_moments,
)
from localmethods.engine.threads import run_chunks
from localmethods.search.kd_tree import KDTree

_SERIES_NUMBERS = 2**21
"""The most that all expansions together hold, unless the rows hold more."""


def no_series(n_boxes: int) -> Series:
    """Return the lack of expansions for so many boxes."""
    return Series(np.full(n_boxes, -1), np.empty(0), np.empty((0, 0, 0, 0, 0)))


class OneBox:
    """All rows in one leaf, as they stand: the direct sum."""

    depth = 0

    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        n_rows, n_columns = sources.points.shape
        everywhere = np.full((1, n_columns), np.inf)
        self.boxes = Boxes(
            np.array([[0, n_rows]]),
            np.zeros((1, 2), np.int64),
            -everywhere,
            everywhere,
            sources.weights.sum(axis=0, keepdims=True) * (1 if sources.stride else n_rows),
            np.empty((0, 2)),
        )

    def arrange(self, queries: FloatArray, threads: int) -> tuple[IntArray, IntArray]:
        """Return an order for the queries, and the leaf near each."""
        return np.arange(len(queries)), np.zeros(len(queries), np.int32)

    def arrange_own(self) -> tuple[IntArray, IntArray]:
        """Return `arrange` for the rows themselves."""
        return self.arrange(self.sources.points, 1)

    def series(self, order: int, widest: FloatArray, threads: int) -> Series:
        """Return the expansions, of which there are none."""
        return no_series(1)


class BoxTree:
    """The rows, sorted into the boxes of a k-d tree.

    ``units`` is the bandwidth, roughly, in each column. The points are sorted in place if they are
    writable, and copied otherwise.
    """

    def __init__(self, sources: Sources, units: FloatArray, threads: int) -> None:
        points = sources.points
        self._metric = Metric(Numbers(1 / units), Squares())
        has_series = points.shape[1] <= MOST_COLUMNS
        shape = Shape(64 if has_series and len(points) < 2**21 else 128, 4)
        self._tree = KDTree(points, self._metric, threads, shape=shape, has_leaves=False)
        self.depth = self._tree.depth
        self._rows = rows = self._tree.tree.rows
        if points.flags.writeable:
            for column in points.T:
                column[:] = column[rows]
        else:
            points = _gathered(points, rows)
        weights = _gathered(sources.weights, rows) if sources.stride else sources.weights
        sharpness = sources.sharpness[rows] if len(sources.sharpness) else sources.sharpness
        self.sources = Sources(frozen(points), frozen(weights), sources.stride, frozen(sharpness))
        self.boxes = self._boxes()
        self._latest: tuple[Any, Series] = (None, no_series(0))

    def _boxes(self) -> Boxes:
        tree, sources = self._tree.tree, self.sources
        is_used = np.arange(WIDTH) < tree.sizes[:, None]
        spans = np.column_stack([tree.cuts[:, :-1][is_used], tree.cuts[:, 1:][is_used]])
        spans = np.vstack([[0, len(self._rows)], spans])
        nodes, firsts = np.append(0, tree.children[is_used]), 1 + offsets(tree.sizes)
        children = np.column_stack([firsts[:-1], firsts[1:]]).take(nodes, axis=0, mode="clip")
        children[nodes < 0] = 0
        lows, highs = (tree.boxes[:, :, end].transpose(0, 2, 1)[is_used] for end in (0, 1))
        lows = np.vstack([lows[: tree.sizes[0]].min(axis=0), lows])
        highs = np.vstack([highs[: tree.sizes[0]].max(axis=0), highs])
        leaves = np.flatnonzero(nodes < 0)
        self._leaves = leaves[np.argsort(spans[leaves, 0])].astype(np.int32)
        self._leaf_starts = spans[self._leaves, 0].astype(np.int32)
        if sources.stride:
            weights = self._by_box(np.add, sources.weights, spans)
        else:
            weights = np.diff(spans) * sources.weights
        sharpness = np.empty((0, 2))
        if len(sources.sharpness):
            ends = [self._by_box(way, sources.sharpness, spans) for way in (np.minimum, np.maximum)]
            sharpness = np.column_stack(ends)
        return Boxes(spans, children, lows, highs, weights, sharpness)

    def _by_box(self, combine: np.ufunc, values: FloatArray, spans: IntArray) -> FloatArray:
        by_leaf = combine.reduceat(values, self._leaf_starts)
        runs = np.searchsorted(self._leaf_starts, spans.ravel())
        return np.array(combine.reduceat(np.concatenate([by_leaf, by_leaf[:1]]), runs)[::2])

    def arrange(self, queries: FloatArray, threads: int) -> tuple[IntArray, IntArray]:
        """Return an order that keeps near queries together, and the leaf near each."""
        homes = np.empty(len(queries), np.int32)

        def locate(part: slice) -> None:
            homes[part] = self._tree.homes(self._metric, frozen(queries[part]), cell=0)

        run_chunks(locate, len(queries), threads, 2**13, 2**16)
        order = sorting(homes)
        return order, self._leaves[np.searchsorted(self._leaf_starts, homes[order])]

    def arrange_own(self) -> tuple[IntArray, IntArray]:
        """Return `arrange` for the rows themselves."""
        return self._rows, np.repeat(self._leaves, np.diff(self.boxes.spans[self._leaves])[:, 0])

    def series(self, order: int, widest: FloatArray, threads: int) -> Series:
        """Return expansions of the boxes that have many rows and no side over ``widest``."""
        key, series = self._latest
        if key != (order, widest.tolist()):
            series = self._expand(order, widest, threads)
            self._latest = (order, widest.tolist()), series
        return series

    def _expand(self, order: int, widest: FloatArray, threads: int) -> Series:
        boxes, sources = self.boxes, self.sources
        n_columns, n_sums = sources.points.shape[1], sources.weights.shape[1]
        if n_columns > MOST_COLUMNS or len(sources.sharpness) or order < 2:
            return no_series(len(boxes.spans))
        with np.errstate(over="ignore"):
            longest = ((boxes.highs - boxes.lows) / widest).max(axis=1)
        sizes = np.diff(boxes.spans)[:, 0]
        repaid = 2 * order * n_columns + order**n_columns // 16
        chosen = np.flatnonzero((longest <= 1) & (longest > 0) & (sizes > repaid))
        room = max(_SERIES_NUMBERS, sources.points.size // 4) // order**n_columns
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")[:room]]
        sides = (1,) * (MOST_COLUMNS - n_columns) + (order,) * n_columns
        weights = np.zeros((len(chosen), n_sums, *sides))
        nodes = chebpts1(order)
        to_nodes = chebvander(nodes, order - 1) * np.append(1, np.full(order - 1, 2)) / order

        def expand(part: slice) -> None:
            scratch = aligned(MOST_COLUMNS + 1, ORDER, MOMENT_ROWS)
            scratch.fill(1.0)
            find_moments(sources, boxes, chosen[part], to_nodes, weights[part], scratch)

        run_chunks(expand, len(chosen), threads if sizes[chosen].sum() > 2**16 else 1, 4)
        slots = np.full(len(sizes), -1)
        slots[chosen] = np.arange(len(chosen))
        return Series(slots, nodes, weights)


def _gathered(array: FloatArray, rows: IntArray) -> FloatArray:
    """Return ``array[rows]``, without NumPy's copy of all the row numbers in 64 bits."""
    result = np.empty(array.shape)
    for start in range(0, len(rows), 2**16):
        part = slice(start, start + 2**16)
        array.take(rows[part], axis=0, out=result[part], mode="clip")
    return result
