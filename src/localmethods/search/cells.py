"""The filtered scan, cut short: rows are sorted into cells, and a query scans only the nearest."""

import math
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, offsets, sorting, thinned
from localmethods.engine.filtering import GROUP, PANEL, TILE, Visits, scan_cells
from localmethods.engine.threads import run_chunks, serial_blas
from localmethods.search.scan import Scan

_ROWS_PER_CENTER = 32
_ROUNDS = 4
_BLOCK_SCORES = 2**18


class Cells(Scan):
    """A `Scan` whose rows stand in the order of their k-means cells, about √n in number.

    ``unseen`` rows have no part in placing the cells, so that they can stand for new queries.
    """

    def __init__(
        self, points: FloatArray, factors: FloatArray, threads: int, unseen: IntArray
    ) -> None:
        self._unseen = unseen
        super().__init__(points, factors, threads)
        self.held = len(self._centers) // 4

    @property
    def most_effort(self) -> int:
        """The number of cells past which scanning all is about as quick."""
        return len(self._centers) // 2

    def _arrange(self, points: FloatArray, block: int, threads: int) -> IntArray:
        count = math.isqrt(len(points))
        seen = thinned(np.delete(np.arange(len(points)), self._unseen), _ROWS_PER_CENTER * count)
        sample = self.projection.rough(points.take(seen, axis=0))
        self._centers = thinned(sample, count)
        for _ in range(_ROUNDS):
            self._centers = _means(sample, self._nearest_cells(sample, threads, is_rough=True))
        cells = self._nearest_cells(points, threads)
        self._starts = offsets(np.bincount(cells, minlength=len(self._centers)))
        rows = sorting(cells)
        self._tile_homes = cells[rows[:: TILE * PANEL]]
        return rows

    def _closeness(self, rough: FloatArray) -> FloatArray:
        scores: FloatArray = rough @ self._centers.T
        scores -= np.vecdot(self._centers, self._centers) / 2
        return scores

    def _nearest_cells(self, points: FloatArray, threads: int, is_rough: bool = False) -> IntArray:
        cells = np.empty(len(points), np.int32)
        block = max(1, _BLOCK_SCORES // max(len(self._centers), points.shape[1]))

        # The blocks are fixed, so that the number of threads cannot change how products round.
        def place(blocks: slice) -> None:
            for start in range(blocks.start * block, blocks.stop * block, block):
                some = points[start : start + block]
                rough = some if is_rough else self.projection.rough(some)
                cells[start : start + block] = self._closeness(rough).argmax(axis=1)

        run_chunks(place, -(-len(points) // block), threads)
        return cells

    def homes(self, metric: Any, queries: FloatArray) -> IntArray:
        with serial_blas():
            return self._nearest_cells(queries, 1)

    def probe(self, metric: Any, rule: Any, queries: FloatArray, effort: int) -> None:
        """Apply the rule to the rows in each query's ``effort`` nearest cells."""
        with serial_blas():
            coordinates, squares = self.projection.project(queries)
            closeness = self._closeness(self.projection.roughened(coordinates))
        cells = np.argpartition(closeness, -effort)[:, -effort:]
        # Every query meets its own cell first, which brings its reach in.
        is_later = cells != closeness.argmax(axis=1)[:, None]
        order = sorting((cells + is_later * len(self._centers)).ravel())
        visits = Visits(
            self._starts,
            cells.ravel()[order],
            order // effort,
            np.zeros((self._stage_ends[-1] + 1, GROUP), np.float32),
        )
        scan_cells(
            self._sketches, metric, rule, self._probes(queries, coordinates, squares), visits
        )


def _means(points: FloatArray, cells: IntArray) -> FloatArray:
    """Return the mean of each cell that is not empty."""
    order = sorting(cells)
    starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    sizes = np.diff(starts, append=len(cells)).astype(np.float32)
    return np.asarray(np.add.reduceat(points[order], starts) / sizes[:, None])
