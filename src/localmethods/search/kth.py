"""The distance to the k-th nearest row, where k is too large for a list to be cheap."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, frozen, sorting
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.selecting import Counts, Shell, select_kth
from localmethods.engine.threads import run_chunks
from localmethods.search.kd_tree import KDTree


class KthDistance:
    """``counts`` are the rows at each of the tree's points, which have no gaps or categories."""

    def __init__(self, tree: KDTree, metric: Any, counts: FloatArray, threads: int) -> None:
        self._tree, self._metric, self._threads = tree, metric, threads
        each = np.append(counts[tree.tree.rows], np.zeros(WIDTH))
        self._counts = Counts(each, np.append(0.0, np.cumsum(each[:-WIDTH])))

    def surrogates(self, queries: FloatArray, k: float) -> FloatArray:
        """Return the metric's surrogate for it at each query."""
        tree, metric, counts = self._tree, self._metric, self._counts
        queries = frozen(np.ascontiguousarray(queries, np.float64))
        order, result = sorting(tree.homes(metric, queries, cell=0)), np.empty(len(queries))
        k = min(float(k), float(counts.before[-1]))

        def work(some: slice) -> None:
            stack = np.empty((tree.depth + 1) * WIDTH, np.int64)
            distances, listed = np.empty((2, len(counts.before)))
            shell = Shell(distances, listed, aligned(WIDTH), stack)
            batch, found = frozen(queries.take(order[some], axis=0)), np.empty(len(order[some]))
            select_kth(tree.tree, metric, counts, batch, k, shell, found)
            result[order[some]] = found

        run_chunks(work, len(queries), self._threads, 64, label="Measuring windows")
        return result
