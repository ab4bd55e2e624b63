"""How far a query is from the rows, in the lengths over which a curve is smoothed."""

import math

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.decisions.calibration import Scores
from localmethods.density.balls import Balls
from localmethods.engine.metrics import Squares
from localmethods.engine.votes import tie_slack
from localmethods.search.distances import ColumnDistance
from localmethods.search.sharded import ShardedSearcher
from localmethods.smoothing.sites import Curve
from localmethods.tables.observations import Distinct
from localmethods.tables.rows import Rows

_SAMPLE_ROWS = 4000
_MOST_NEIGHBORS = 20
_NEARBY_GAPS = 9
_TRUSTED = 2.5
"""In bandwidths: about how far past its rows a curve says anything."""


class Remoteness:
    """``columns`` gives the table's column for each of the curve's."""

    def __init__(self, rows: Rows, columns: IntArray, curve: Curve, threads: int) -> None:
        sites, lengths = curve.sites, curve.lengths()
        numbers, spans = lengths[: sites.n_numbers], np.where(sites.spans > 0, sites.spans, np.inf)
        # Even along a straight line, trust ends some way past the rows.
        numbers = (
            np.minimum(numbers, spans / 4) if sites.n_numbers == 1 else np.minimum(numbers, spans)
        )
        ratios = np.sqrt(-2 * np.log(lengths[sites.n_numbers :].clip(1e-3, 1.0)))
        self._back, self._cells = np.argsort(columns), rows.table.cells
        self._threads = threads
        self.distance = ColumnDistance(
            rows.table, np.append(1 / numbers, ratios)[self._back], Squares()
        )
        self._extent = max(float(np.max(sites.spans / numbers, initial=0.0)), 1.0)
        is_line = sites.n_numbers == 1 == len(lengths) and len(sites) > 1
        self._line = (sites.places, float(numbers[0])) if is_line else None
        ones = np.broadcast_to(1.0, rows.n_sites)
        self._balls = Balls(
            Distinct(rows.table.cells, rows.table.counts, ones, ones),
            rows.table.cells,
            self.distance,
            threads,
        )
        sample = rows.sample(_SAMPLE_ROWS)
        own = rows.cells_of(sample.rows).astype(np.float64)
        self._k = int(max(min(math.sqrt(rows.total), _MOST_NEIGHBORS, rows.total - 1), 1))
        nearest, widths = (
            self._balls.around(own, int(min(k, rows.total)), False).radii for k in (2, self._k + 1)
        )
        self._widths, self._usual = Scores(widths, sample), Scores(nearest, sample).bound(0.75, 0.0)
        self._usual = self._usual if self._usual < np.inf else 0.0

    def cells(self, points: FloatArray) -> FloatArray:
        """Return points with their columns in the table's order."""
        return points[:, self._back]

    def beside(self, sites: IntArray) -> IntArray:
        """Return the nearest other site to each."""
        found = self._balls.searcher.nearest(self._cells[sites].astype(np.float64), 2)[1]
        return np.where(found[:, 0] == sites, found[:, 1], found[:, 0])

    def typicality(self, points: FloatArray) -> FloatArray:
        """Return the share of rows whose k-th neighbour is at least as far as each point's."""
        widths = self._balls.around(self.cells(points), self._k, False).radii
        return self._widths.share_at_least(widths - tie_slack(widths, 1e-9))

    def doubt(self, shards: ShardedSearcher | None, points: FloatArray) -> FloatArray:
        """Return how far off a curve may be for want of rows, in deviations of the target.

        If these rows are only a sample, ``shards`` searches all.
        """
        searcher = shards or self._balls.searcher
        nearest = searcher.all_nearest(np.ascontiguousarray(self.cells(points)), 1, self._threads)[
            0
        ]
        beyond = np.maximum(nearest[:, 0] - self._usual, 0.0)
        trusted: FloatArray | float = _TRUSTED
        if self._line is not None:
            trusted = _TRUSTED * np.clip(
                self._spacing(points[:, 0]), 1.0, max(self._extent / 4, 1.0)
            )
        return np.asarray(-np.expm1(-((beyond / trusted) ** 2)) * (1 + 2 * beyond / self._extent))

    def _spacing(self, values: FloatArray) -> FloatArray:
        """Return twice the usual gap between the sites around each value, which is no true gap."""
        assert self._line is not None
        places, length = self._line
        centers, back = np.unique(np.searchsorted(places, values), return_inverse=True)
        count = min(_NEARBY_GAPS, len(places) - 1)
        firsts = (centers - count // 2 - 1).clip(0, len(places) - 1 - count)
        gaps = np.diff(places[firsts[:, None] + np.arange(count + 1)])
        return np.asarray(2 * np.median(gaps, axis=1)[back] / length)
