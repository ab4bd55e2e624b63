"""Prediction intervals from leave-one-out errors, scaled to the errors near each query."""

from collections.abc import Callable

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.decisions.calibration import Scores, check_level, warn_too_few
from localmethods.decisions.numbers import NumberTarget
from localmethods.neighbors.finding import Finder, Window
from localmethods.search.plans import Plan
from localmethods.tables.rows import Sample

_OVERALL_PART = 0.05
"""How much of the overall error is added to the local one, so that no scale is 0."""


def wide_k(level: float) -> int:
    """Return enough neighbours to show the central range of their targets at this level."""
    return round(10 / (1 - check_level(level)))


class ErrorModel:
    """A nearest-neighbour regression of the size of the errors, and the scores that it leaves.

    Parameters
    ----------
    finder : Finder
        The predictor's own.
    sample : Sample
    errors : ndarray of shape (n_sampled, n_targets)
        The sample's leave-one-out errors, with NaN for an empty neighbourhood.
    widths : ndarray of shape (n_sampled,)
        The widths of the neighbourhoods that made them.
    distribution : callable
        Gives the `Scores` of the sample's values.
    has_copies : bool
    threads : int
    """

    def __init__(
        self,
        finder: Finder,
        sample: Sample,
        errors: FloatArray,
        widths: FloatArray,
        distribution: Callable[[FloatArray], Scores],
        has_copies: bool,
        threads: int,
    ) -> None:
        rows, sites = finder.rows.subset(sample)
        self._finder = Finder(rows, finder.distance.restricted(sites), Plan(), threads)
        places = rows.total / rows.n_sites if has_copies else 1.0
        k = min(round(places * max((rows.total / places) ** 0.5, 40)), rows.total)
        self._window = Window(np.array([k], float), weights="triangular", drops_copies=has_copies)
        self._sizes = NumberTarget(rows, np.column_stack([np.abs(np.nan_to_num(errors)), widths]))
        own_rows, self._step = np.arange(len(rows)), 0.0
        if not widths.all() and finder.rows.n_sites > 1:
            # Among tied rows widths are 0, yet a query between two values is not far off.
            points = finder.distance.embed(rows.table.cells)
            self._step = float(np.median(finder.searcher.all_nearest(points, 2, threads)[0][:, 1]))
        scales = self._scales(rows.cells_of(own_rows), widths, threads, own_rows)
        self._scores = [
            [distribution(side * each) for side in (-1, 1)] for each in (errors / scales).T
        ]

    def _scales(
        self, cells: FloatArray, widths: FloatArray, threads: int, own_rows: IntArray | None = None
    ) -> FloatArray:
        """Return the usual error near each query, raised where its neighbours are far off."""
        (means,) = self._finder.collect(
            cells, self._window, lambda hoods: (self._sizes.means(hoods),), threads, own_rows
        )
        local = means[:, 0] + _OVERALL_PART * self._sizes.mean
        local[:, self._sizes.mean == 0] = 1.0
        usual = np.maximum(local[:, -1] * (self._sizes.mean[-1] > 0), self._step)
        remoteness = np.divide(widths, usual, out=np.zeros(len(widths)), where=usual > 0)
        return local[:, :-1] * np.sqrt(1 + remoteness)[:, None]  # type: ignore[no-any-return]

    def bounds(
        self, cells: FloatArray, widths: FloatArray, level: float, threads: int
    ) -> FloatArray:
        """Return the lowest and highest error to expect, shape (n_queries, n_targets, 2)."""
        tail = (1 + level) / 2
        factors = np.array(
            [[side.bound(tail, optimism=0.5) for side in pair] for pair in self._scores]
        ) * [-1, 1]
        if np.isinf(factors).any():
            warn_too_few(self._scores[0][0].size, level, "the intervals are infinite")
            return np.broadcast_to(factors, (len(cells), *factors.shape))
        return self._scales(cells, widths, threads)[..., None] * factors  # type: ignore[no-any-return]
