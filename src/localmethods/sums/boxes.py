"""Arranges the rows of a sum in a tree of boxes, and expands the boxes in series."""

from collections.abc import Callable
from functools import cache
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
    expand_boxes,
)
from localmethods.engine.threads import run_chunks
from localmethods.search.kd_tree import KDTree
from localmethods.sums.spread import Spread

_COPIED_NUMBERS = 2**21
_FAR_ROWS = 4096
_MOST_SHARPER = 1.8
_ROWS_AT_ONCE = 2**14
_SERIES_NUMBERS = 2**21
"""The most that all expansions together hold, unless that is little beside the rows."""


def no_series(n_boxes: int) -> Series:
    """Return the lack of expansions for so many boxes."""
    return Series(np.full(n_boxes, -1), np.empty(0), np.empty((0, 0, 0, 0, 0)))


@cache
def _chebyshev(order: int) -> tuple[FloatArray, FloatArray]:
    """Return Chebyshev's points, and what turns his polynomials' moments into weights there."""
    nodes, to_nodes = chebpts1(order), np.zeros((order, WIDTH))
    to_nodes[:, :order] = chebvander(nodes, order - 1).T * (2 / order)
    to_nodes[0] /= 2
    return nodes, to_nodes


def _write_rows(out: FloatArray, rows_at: Callable[[slice], FloatArray]) -> None:
    with np.errstate(over="ignore"):
        for start in range(0, len(out), _ROWS_AT_ONCE):
            out[start : start + _ROWS_AT_ONCE] = rows_at(slice(start, start + _ROWS_AT_ONCE))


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

    def series(self, order: int, widest: FloatArray, is_endless: bool, threads: int) -> Series:
        """Return the expansions, of which there are none."""
        return no_series(1)


class BoxTree:
    """The rows, sorted into the boxes of a k-d tree.

    Their points are whitened about ``center``. `arrange_own` needs ``keeps_order``.
    """

    def __init__(
        self, sources: Sources, spread: Spread, center: Any, threads: int, keeps_order: bool
    ) -> None:
        points, n_columns = sources.points, sources.points.shape[1]
        is_large = points.size > _COPIED_NUMBERS
        # In one or two columns series do the work, so rows are seldom read and not worth a copy.
        is_copied = not is_large or n_columns > 2
        is_rounded = is_large and spread.root is not None
        keys = points
        if spread.root is not None:
            keys = np.empty(points.shape, np.float32 if is_rounded else np.float64)
            _write_rows(keys, lambda part: spread.whiten(points[part], center))
        leaf_size = 256 if n_columns <= MOST_COLUMNS and spread.kernel.is_gaussian else 96
        shape = Shape(leaf_size * (2 if len(points) > _COPIED_NUMBERS else 1), 4)
        self._metric = Metric(Numbers(1 / spread.units), Squares())
        self._tree = KDTree(keys, self._metric, threads, shape=shape, has_leaves=False)
        self.depth, rows = self._tree.depth, self._tree.tree.rows
        self._tree.tree = self._tree.tree._replace(rows=sources.order)
        self._rows = rows if keeps_order else None
        if is_copied:
            del keys
            keys = np.empty(points.shape)
            _write_rows(keys, lambda part: spread.whiten(points.take(rows[part], axis=0), center))
        self.sources = sources._replace(
            points=frozen(keys) if is_copied else points,
            order=sources.order if is_copied else rows,
            weights=frozen(sources.weights.take(rows if sources.stride else [0], axis=0)),
            sharpness=frozen(sources.sharpness[rows[: len(sources.sharpness)]]),
        )
        self.boxes = self._boxes()
        if is_rounded:
            for ends, outward in (self.boxes.lows, -np.inf), (self.boxes.highs, np.inf):
                ends[:] = np.nextafter(ends.astype(np.float32), np.float32(outward))
        self._latest: tuple[Any, Series] = (None, no_series(0))

    def _boxes(self) -> Boxes:
        tree, sources = self._tree.tree, self.sources
        is_used = np.arange(WIDTH) < tree.sizes[:, None]
        spans = np.column_stack([tree.cuts[:, :-1][is_used], tree.cuts[:, 1:][is_used]])
        spans = np.vstack([[0, len(sources.points)], spans])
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
        assert self._rows is not None
        return self._rows, np.repeat(self._leaves, np.diff(self.boxes.spans[self._leaves])[:, 0])

    def series(self, order: int, widest: FloatArray, is_endless: bool, threads: int) -> Series:
        """Return expansions of the boxes that have many rows and no side over ``widest``.

        A kernel that is not endless needs small boxes too, to come close to where it ends.
        """
        key, series = self._latest
        if key != (order, widest.tolist()):
            series = self._expand(order, widest, is_endless, threads)
            self._latest = (order, widest.tolist()), series
        return series

    def _expand(self, order: int, widest: FloatArray, is_endless: bool, threads: int) -> Series:
        boxes, sources = self.boxes, self.sources
        n_columns, n_sums = sources.points.shape[1], sources.weights.shape[1]
        n_planes = order if len(sources.sharpness) else 1
        if n_columns + (n_planes > 1) > MOST_COLUMNS or order < 2:
            return no_series(len(boxes.spans))
        with np.errstate(over="ignore"):
            longest = ((boxes.highs - boxes.lows) / widest).max(axis=1)
        sizes = np.diff(boxes.spans)[:, 0]
        repaid = order * n_columns * max(n_planes, 4) + n_planes * order**n_columns // 8
        if n_planes > 1:
            blunt, sharp = boxes.sharpness.T
            longest = np.where(sharp < _MOST_SHARPER * blunt, longest * sharp, np.inf)
        is_useful = (longest <= 1) & (longest > 0) & (sizes > repaid)
        if is_endless:
            # Only far queries open a box that is already short, and they can afford some rows.
            parents = np.flatnonzero(np.diff(boxes.children))
            parents = parents[np.argsort(boxes.children[parents, 0])]
            is_opened = np.repeat(longest[parents] > 0.25, np.diff(boxes.children[parents])[:, 0])
            is_useful[1:] &= is_opened | (sizes[1:] > _FAR_ROWS)
        chosen = np.flatnonzero(is_useful)
        room = max(_SERIES_NUMBERS, sources.points.size // 8) // (n_planes * order**n_columns)
        chosen = chosen[np.argsort(-sizes[chosen], kind="stable")[:room]]
        sides = [1] * (MOST_COLUMNS - n_columns) + [order] * n_columns
        sides[0] *= n_planes
        weights = np.zeros((len(chosen), n_sums, *sides))
        nodes, to_nodes = _chebyshev(order)

        def expand(part: slice) -> None:
            scratch = aligned(MOST_COLUMNS + 1, ORDER, MOMENT_ROWS)
            scratch.fill(1.0)
            spare = np.empty((MOMENT_ROWS, n_columns))
            expand_boxes(sources, boxes, chosen[part], to_nodes, weights[part], scratch, spare)

        run_chunks(expand, len(chosen), threads if sizes[chosen].sum() > 2**16 else 1, 4)
        slots = np.full(len(sizes), -1)
        slots[chosen] = np.arange(len(chosen))
        return Series(slots, nodes, weights)
