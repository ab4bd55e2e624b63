"""The cover tree as an index, for a metric of the engine or the user's own."""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, thinned
from localmethods.engine import rules
from localmethods.engine.covering import FAN, Cover, Pending, Workshop, grow, search_cover
from localmethods.engine.lanes import WIDTH
from localmethods.engine.metrics import Row
from localmethods.engine.offering import Meeting
from localmethods.engine.threads import report
from localmethods.search.distances import Distance
from localmethods.search.interface import Index
from localmethods.search.supplied import Function

_LEAF_SIZE = 24
_LEAF_SIZE_FOR_FUNCTION = 4
_BUDGET_CELLS = 2**21
_CHECKED_ROWS = 16


class _Calling(NamedTuple):
    """The user's function, in the place of a metric of the engine."""

    function: Function

    def measure(self, source: Row, query: Any) -> float:
        return self.function.between(query, source.values)


class CoverTree(Index):
    """Search that needs only the triangle inequality.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
        Kept, not copied.
    distance : Distance
    epsilon : float
        Each of a query's k distances may be this share more than the true one.
    """

    def __init__(self, points: FloatArray, distance: Distance, epsilon: float) -> None:
        self._distance, self._stretch = distance, distance.stretch(1 + epsilon)
        self.is_exact, self.is_serial = not epsilon, isinstance(distance, Function)
        if isinstance(distance, Function):
            _check_triangles(distance, thinned(points, _CHECKED_ROWS))
        else:
            self.smallest_chunk, self.needed = 16, np.ones(points.shape[1], bool)
        self._points = self._arguments(points)
        self._cover = self._grown(len(points), _BUDGET_CELLS // points.shape[1] + 1)

    def _arguments(self, points: FloatArray) -> Any:
        distance = self._distance
        return distance.arguments(points) if isinstance(distance, Function) else frozen(points)

    def _run(self, loop: Any, cover: Cover, *arguments: Any) -> int:
        distance, metric = self._distance, self._distance.metric
        if isinstance(distance, Function):
            loop, metric = getattr(loop, "py_func", loop), _Calling(distance)
        return int(loop(cover, metric, *arguments))

    def _grown(self, n_rows: int, budget: int) -> Cover:
        starts, stops, firsts = np.zeros((3, 2 * n_rows + 1), np.int64)
        stops[0], firsts[0] = n_rows, 1
        radii, lifts = np.zeros((2, 2 * n_rows))
        rows, power = np.arange(n_rows), self._distance.power
        cover = Cover(rows, np.zeros(n_rows), starts, stops, firsts, radii, lifts, power)
        owners, spare_rows = np.empty((2, n_rows), np.int64)
        centers, places = np.empty((2, FAN), np.int64)
        shop = Workshop(owners, np.empty(n_rows), spare_rows, centers, places, np.empty(FAN))
        node, leaf_size = 0, _LEAF_SIZE_FOR_FUNCTION if self.is_serial else _LEAF_SIZE
        while node < firsts[node]:
            node = self._run(grow, cover, self._points, node, leaf_size, budget, shop)
            report("Indexing", node, int(firsts[node]))
        by_node = (each[: node + 1].copy() for each in (starts, stops, firsts, radii, lifts))
        return Cover._make([cover.rows, cover.gaps, *by_node, power])

    def search(self, metric: Any, rule: Any, queries: FloatArray) -> int:
        size = len(self._cover.starts)
        nodes: IntArray = np.empty(size, np.int64)
        meeting = Meeting(
            self._points, self._arguments(queries), not self.is_serial, np.empty(WIDTH)
        )
        stretch = self._stretch if isinstance(rule, rules.Nearest) else 1.0
        pending = Pending(nodes, np.empty(size), np.empty(size))
        return self._run(search_cover, self._cover, rule, meeting, stretch, pending)


def _check_triangles(function: Function, points: FloatArray) -> None:
    """Raise if a few rows show that the function is no metric, which would lose neighbours."""
    table = function.table(points, points)
    detours = (table[:, :, None] + table).min(axis=1)
    if (np.maximum(table, table.T) > detours + 1e-6 * table.max()).any():
        raise ValueError(
            "A cover tree needs a true metric, but this function is not symmetric, or breaks the "
            "triangle inequality, as a squared distance does. Use the method 'scan'."
        )
