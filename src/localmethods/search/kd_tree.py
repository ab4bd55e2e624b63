"""The k-d tree as an index: building it on threads, and driving its traversal."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, is_finite
from localmethods.engine.building import BRANCH, Splitting, fill_nodes, split_nodes
from localmethods.engine.lanes import WIDTH
from localmethods.engine.metrics import Numbers
from localmethods.engine.threads import run_chunks
from localmethods.engine.tree import LEAF, Tiles, Tree, empty_path, locate, search

_ROWS_PER_TASK = 8192
_TILE_BYTES = 2**19
_ROOT = np.zeros(1, np.int32)


class KDTree:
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
    """

    def __init__(
        self, points: FloatArray, metric: Any, threads: int, is_tiled: bool = False
    ) -> None:
        n_rows, n_columns = points.shape
        points = frozen(points)
        is_plain = isinstance(metric.columns, Numbers)
        job = Splitting(
            points,
            metric.columns.factors,
            np.full(n_columns, np.inf) if is_plain else metric.columns.caps,
            not (is_plain or is_finite(points)),
            np.arange(n_rows, dtype=np.int32),
            np.empty(n_rows, np.int32),
        )
        levels = []
        firsts = [0]
        spans = np.array([[0, n_rows]], np.int32)
        while len(spans):
            sizes, cuts, children = _split_level(job, spans, threads)
            levels.append((sizes, cuts, children))
            firsts.append(firsts[-1] + len(spans))
            nodes, lanes = np.nonzero(children == BRANCH)
            children[nodes, lanes] = np.arange(firsts[-1], firsts[-1] + len(nodes))
            spans = cuts[nodes[:, None], lanes[:, None] + [0, 1]]
        coordinates = np.empty(points.size + WIDTH)
        coordinates[points.size :] = 0.0
        boxes = np.zeros((firsts[-1], n_columns, 2, WIDTH))
        sizes, cuts, children = map(np.concatenate, zip(*levels, strict=True))
        self.tree = Tree(job.rows, coordinates, sizes, cuts, children, boxes)
        self.depth = len(levels)
        for level in reversed(range(self.depth)):
            self._fill_level(points, firsts[level], firsts[level + 1], threads)
        self.smallest_chunk = 32 if is_tiled else max(4, 2**20 // points.size)
        self._tiles = Tiles(_ROOT, n_rows)
        if is_tiled:
            size = _TILE_BYTES // (8 * n_columns)
            below = children[cuts.max(axis=1) - cuts[:, 0] > size]
            self._tiles = Tiles(np.append(_ROOT, below[below >= 0]), size)

    def _fill_level(self, points: FloatArray, first: int, stop: int, threads: int) -> None:
        def fill(part: slice) -> None:
            fill_nodes(self.tree, points, first + part.start, first + part.stop)

        run_chunks(fill, stop - first, threads, smallest=32)

    def homes(self, metric: Any, queries: FloatArray, to_leaf: bool = False) -> IntArray:
        """Return a position in the tree's order that is near each query."""
        homes = np.empty(len(queries), np.int32)
        locate(self.tree, metric, queries, self.depth if to_leaf else max(1, self.depth - 1), homes)
        return homes

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        """Apply the rule to the rows near each query, and return how many were measured."""
        tiles = self._tiles
        if len(tiles.roots) > 1:
            home = self.homes(metric, queries[len(queries) // 2, None])
            nearest_first = np.argsort(abs(self.tree.cuts[tiles.roots, 1] - home))
            tiles = tiles._replace(roots=tiles.roots[nearest_first])
        return search(self.tree, metric, rule, queries, tiles, empty_path(self.depth))


def _split_level(
    job: Splitting, spans: IntArray, threads: int
) -> tuple[IntArray, IntArray, IntArray]:
    sizes = np.empty(len(spans), np.int32)
    cuts = np.zeros((len(spans), WIDTH + 1), np.int32)
    children = np.full((len(spans), WIDTH), LEAF, np.int32)

    def split(part: slice) -> None:
        spreads = np.empty(len(job.factors))
        split_nodes(job, spans[part], sizes[part], cuts[part], children[part], spreads)

    run_chunks(split, len(spans), threads, smallest=_ROWS_PER_TASK * len(spans) // len(job.rows))
    return sizes, cuts, children
