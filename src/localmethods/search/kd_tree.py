"""The k-d tree as an index: building it on threads, and driving its traversal."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, is_finite, offsets, ranges
from localmethods.engine.building import (
    BRANCH,
    Nodes,
    Shape,
    Splitting,
    empty_nodes,
    fill_nodes,
    search_shape,
    split_nodes,
)
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.metrics import Numbers
from localmethods.engine.threads import run_chunks
from localmethods.engine.tree import Tiles, Tree, empty_path, locate, search
from localmethods.search.interface import Index

_SUBTREE_ROWS = 32_000
_CELL_ROWS = 400
_TILE_BYTES = 2**19
_ROOT = np.zeros(1, np.int64)


class KDTree(Index):
    """A copy of the points, sorted into nested boxes.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
    metric : record from `localmethods.engine.metrics`
        Decides which columns are worth splitting. Searches are exact for any metric that counts
        no column which this one ignores.
    threads : int
    is_tiled : bool
        Whether to scan: take many queries through each cache-sized part together. That is
        quicker when the boxes rule out few rows.
    shape : Shape, optional
        For a tree that serves something other than a search for neighbours.
    has_leaves : bool
        Whether to copy the points. Without them the tree can only order rows and queries.
    """

    def __init__(
        self,
        points: FloatArray,
        metric: Any,
        threads: int,
        is_tiled: bool = False,
        shape: Shape | None = None,
        has_leaves: bool = True,
    ) -> None:
        n_rows, n_columns = points.shape
        points = frozen(points)
        is_plain = isinstance(metric.columns, Numbers)
        coordinates = np.empty(points.size + WIDTH)
        coordinates[points.size :] = 0.0
        job = Splitting(
            points,
            metric.columns.factors,
            np.full(n_columns, np.inf) if is_plain else metric.columns.caps,
            not (is_plain or is_finite(points)),
            shape or search_shape(n_rows, n_columns),
            np.arange(n_rows, dtype=np.int32),
            coordinates.view(np.int32)[:n_rows],  # Not needed for the points until afterwards.
        )
        parts = _split(job, threads)
        self.tree = _assemble(job, coordinates if has_leaves else np.empty(0), parts, threads)
        self.smallest_chunk = 32 if is_tiled else max(16, 2**20 // points.size)
        self.depth = _depth(self.tree.children)
        self._tiles = Tiles(_ROOT, n_rows)
        if is_tiled:
            size = _TILE_BYTES // (8 * n_columns)
            below = self.tree.children[self.tree.cuts.max(axis=1) - self.tree.cuts[:, 0] > size]
            self._tiles = Tiles(np.append(_ROOT, below[below >= 0]), size)

    def points(self) -> FloatArray:
        """Return the points that the leaves hold, in their first order."""
        tree, n_columns = self.tree, self.tree.boxes.shape[1]
        is_leaf = (tree.children < 0) & (np.arange(WIDTH) < tree.sizes[:, None])
        cuts = np.append(np.sort(tree.cuts[:, :-1][is_leaf]), len(tree.rows)).astype(np.int64)
        sizes = np.diff(cuts)
        lanes = ranges(0 * sizes, sizes) % WIDTH
        blocks = np.arange(len(lanes)) - lanes
        widths = np.minimum(np.repeat(cuts[1:], sizes) - blocks, WIDTH)
        points = np.empty((len(lanes), n_columns))
        for column in range(n_columns):
            points[tree.rows, column] = tree.coordinates[
                blocks * n_columns + column * widths + lanes
            ]
        return points

    def homes(self, metric: Any, queries: FloatArray, cell: int = _CELL_ROWS) -> IntArray:
        """Return a position in the tree's order that is within about ``cell`` of each query's."""
        homes = np.empty(len(queries), np.int32)
        locate(self.tree, metric, queries, cell, homes)
        return homes

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        """Apply the rule to the rows near each query, and return how many were measured."""
        tiles = self._tiles
        if len(tiles.roots) > 1:
            home = self.homes(metric, queries[len(queries) // 2, None])
            nearest_first = np.argsort(abs(self.tree.cuts[tiles.roots, 1] - home))
            tiles = tiles._replace(roots=tiles.roots[nearest_first])
        return search(self.tree, metric, rule, queries, tiles, empty_path(self.depth))


def _split(job: Splitting, threads: int) -> list[Nodes]:
    """Split large spans of rows one node at a time, and small ones whole, while they are cached."""
    parts: list[Any] = []
    spans = [(0, len(job.rows))]

    def split(some: slice) -> None:
        for at in range(done + some.start, done + some.stop):
            start, stop = spans[at]
            goes_deep = stop - start <= _SUBTREE_ROWS
            nodes = empty_nodes(start, stop, goes_deep)
            count = split_nodes(job, nodes, goes_deep, np.empty(len(job.factors)))
            parts[at] = Nodes._make(each[:count].copy() for each in nodes)

    while (done := len(parts)) < len(spans):
        parts += [None] * (len(spans) - done)
        run_chunks(split, len(spans) - done, threads, largest=1)
        for _, cuts, children in parts[done:]:
            lanes = np.flatnonzero(children[0] == BRANCH).tolist()
            spans += [(int(cuts[0, lane]), int(cuts[0, lane + 1])) for lane in lanes]
    return parts


def _join(parts: list[Nodes], firsts: IntArray) -> Nodes:
    """Number the nodes through. Each ``BRANCH`` stands for the next part that has no parent yet."""
    sizes, cuts, children = map(np.concatenate, zip(*parts, strict=True))
    children += (children > BRANCH) * np.repeat(firsts[:-1], np.diff(firsts))[:, None]
    children[children == BRANCH] = firsts[1:-1]
    return Nodes(sizes, cuts, children)


def _assemble(job: Splitting, coordinates: FloatArray, parts: list[Nodes], threads: int) -> Tree:
    firsts = offsets(np.array([len(part.sizes) for part in parts]))
    nodes = parts[0] if len(parts) == 1 else _join(parts, firsts)
    points = job.points
    tree = Tree(job.rows, coordinates, *nodes, aligned(len(nodes.sizes), points.shape[1], 2, WIDTH))
    is_whole = [BRANCH not in part.children[0] for part in parts]
    wholes = np.flatnonzero(is_whole)

    def fill(some: slice) -> None:
        for at in wholes[some]:
            fill_nodes(tree, points, firsts[at], firsts[at + 1])

    run_chunks(fill, len(wholes), threads, largest=1)
    for at in reversed(range(len(parts))):
        if not is_whole[at]:
            fill_nodes(tree, points, firsts[at], firsts[at + 1])
    return tree


def _depth(children: IntArray) -> int:
    depth = 0
    level: IntArray = _ROOT
    while len(level):
        below = children[level]
        depth, level = depth + 1, below[below >= 0]
    return depth
