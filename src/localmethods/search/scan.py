"""The filtered scan as an index: sketching rows and queries, and the order in which they meet."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen, sorting, thinned
from localmethods.engine.filtering import GROUP, PANEL, TILE, Probes, Sketches, scan, write_sketches
from localmethods.engine.lanes import WIDTH
from localmethods.engine.metrics import Metric, Numbers, Squares
from localmethods.engine.offering import Meeting
from localmethods.engine.threads import run_chunks, serial_blas, thread_limit
from localmethods.search.interface import Index
from localmethods.search.kd_tree import KDTree
from localmethods.search.projection import LEADING, Projection

_STAGES = (LEADING, 48, 96)
_BLOCK_CELLS = 2**17
_WORKER_CELLS = 6000
"""A Dask worker hands back all but 128 KiB of freed memory, and fetches it again by the page."""
_GUIDE_ROWS = 2**15, 2**17
"""A quarter of the rows up to the first, then a sixteenth up to the second."""


class Scan(Index):
    """Euclidean search that measures only the rows which a lower bound cannot rule out.

    Parameters
    ----------
    points : ndarray of shape (n_rows, n_columns)
        Kept, not copied.
    factors : ndarray of shape (n_columns,)
        The metric's factors for columns of numbers with none missing, and 0 for the others, which
        can only add to a distance.
    threads : int
    """

    smallest_chunk = 32 * GROUP

    def __init__(self, points: FloatArray, factors: FloatArray, threads: int) -> None:
        with serial_blas():
            self.projection = projection = Projection(points, factors)
            stages = [
                end for end in _STAGES if projection.is_rotated and end < 0.8 * projection.length
            ]
            self._stage_ends = np.array([*stages, projection.length]) + np.arange(
                1, len(stages) + 2
            )
            cells = _BLOCK_CELLS if thread_limit.get() > 1 else _WORKER_CELLS
            block = max(1, cells // points.shape[1] // PANEL)
            rows = self._arrange(points, block * PANEL, threads)
            shape = (-(-len(rows) // PANEL), self._stage_ends[-1] + 1, PANEL)
            panels = np.empty(shape, np.float32)
            panels[-1] = np.nan

            def sketch(part: slice) -> None:
                members = points.take(rows[part.start * PANEL : part.stop * PANEL], axis=0)
                write_sketches(*projection.project(members), self._stage_ends, panels[part])

            run_chunks(sketch, len(panels), threads, block, block)
        self._sketches = Sketches(panels, self._stage_ends, rows, projection.unit)
        # Each call reads all the sketches from memory, and should still end within a moment.
        self.steady_chunk = min(2**33 // panels.size, 128 * GROUP) * (panels.nbytes > 2**24)
        self._points, self.needed = frozen(points), factors != 0

    def _arrange(self, points: FloatArray, block: int, threads: int) -> IntArray:
        """Sort the rows by a small tree on their leading coordinates, the *guide*.

        Whole panels then pass or fail together, and a query can meet its nearest rows first.
        """
        size = min(len(points) // 4 + 1, int(np.clip(len(points) // 16, *_GUIDE_ROWS)))
        sample = self.projection.leading(thinned(points, size))
        self._guide_metric = Metric(Numbers(np.ones(sample.shape[1])), Squares())
        self._guide = KDTree(sample, self._guide_metric, threads)
        homes: IntArray = np.empty(len(points), np.int32)

        def place(part: slice) -> None:
            homes[part] = self._guide.homes(
                self._guide_metric, self.projection.leading(points[part]), cell=1
            )

        run_chunks(place, len(points), threads, block, block)
        rows = sorting(homes)
        self._tile_homes = homes[rows[:: TILE * PANEL]]
        return rows

    def homes(self, metric: Any, queries: FloatArray) -> IntArray:
        """Return a position in the order of the rows that is near each query."""
        with serial_blas():
            leading = self.projection.leading(queries)
        return self._guide.homes(self._guide_metric, leading, cell=1)

    def search(self, metric: Any, rule: Any, queries: FloatArray, is_in_order: bool = True) -> int:
        """Apply the rule to the rows near each query, and return how many were measured."""
        with serial_blas():
            probes = self._probes(queries, *self.projection.project(queries), is_in_order)
        homes = self.homes(metric, queries[::GROUP])
        own = np.maximum(np.searchsorted(self._tile_homes, homes, side="right") - 1, 0)
        tiles = np.argsort(abs(np.arange(len(self._tile_homes)) - own[len(own) // 2]))
        return scan(self._sketches, metric, rule, probes, own, tiles)

    def _probes(
        self,
        queries: FloatArray,
        coordinates: FloatArray,
        squares: FloatArray,
        is_in_order: bool = False,
    ) -> Probes:
        groups = np.zeros((-(-len(queries) // GROUP), self._stage_ends[-1] + 1, GROUP), np.float32)
        write_sketches(coordinates, squares, self._stage_ends, groups)
        members, hits = np.empty((2, GROUP), np.int64)
        meeting = Meeting(self._points, queries, is_in_order, np.empty(WIDTH))
        return Probes(groups, meeting, members, np.empty(GROUP, np.float32), hits)
