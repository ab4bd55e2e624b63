"""How the noise around a curve varies with x, and how a new row's error is distributed."""

import itertools

import numpy as np
from scipy.special import stdtrit

from localmethods.arrays import FloatArray, IntArray
from localmethods.decisions.calibration import Scores
from localmethods.smoothing.ranks import Ranks
from localmethods.tables.rows import Sample

_WIDTHS = np.append(1e3, np.geomspace(0.5, 0.015, 10))
"""The bandwidths that are tried, as shares of the rows, widest first."""
_CATEGORY_RATIOS = (1.0, 0.1, 0.002)
_LEAST_ROWS = 5.0
_FLOOR = 1e-30
_STRATUM_ROWS = 150
_STRATUM_RATIO = 3.0


class Noise:
    """A kernel smooth of one target's squared errors, over the ranks of x.

    Parameters
    ----------
    ranks : Ranks
        Of the rows that the errors belong to.
    errors : ndarray
        Residuals, scaled to have the noise's own variance.
    largest : float
        The size beyond which an error counts no further toward the variance.
    """

    def __init__(self, ranks: Ranks, errors: FloatArray, largest: float) -> None:
        squares, masses = np.minimum(errors**2, largest**2), ranks.masses
        self._ranks, self._sums = ranks, ranks.sums(squares[:, None])
        self._mean, self.size = float(np.average(squares, weights=masses)), float(masses.sum())
        best, ratios = np.inf, _CATEGORY_RATIOS[: None if ranks.n_categories else 1]
        for ratio, width in itertools.product(ratios, _WIDTHS):
            stretch = ranks.stretch(width, ratio)
            variances, rows = self._finished(*self._sums.leave_one_out(1e-4, stretch), stretch)
            # A constant variance is given up only for a clear gain.
            loss = (
                masses @ (squares / variances + np.log(variances))
                + 2 * (width < 1)
                + 2 * (ratio < 1)
            )
            if loss < best and (best == np.inf or np.median(rows) >= _LEAST_ROWS):
                best, self._stretch, own = loss, stretch, variances
        # Where the noise is far greater its shape may differ too, as that of rainfall does.
        self._strata = []
        for some in _strata(own):
            scores = errors[some] / np.sqrt(own[some])
            part = Sample._make(each[some] for each in ranks.sample)
            self._strata.append(
                (np.log(own[some]).mean(), Scores(-scores, part), Scores(scores, part))
            )

    def _finished(
        self, logs: FloatArray, means: FloatArray, stretch: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the local variances, and about how many rows each rests on."""
        widths = stretch[: len(stretch) - self._ranks.n_categories]
        rows = np.exp(logs + np.log(widths * np.sqrt(2 * np.pi)).sum())
        # A little of the overall mean steadies places that have hardly any rows.
        variances = (rows * np.nan_to_num(means[:, 0]) + 0.02 * self._mean) / (rows + 0.02)
        return variances + _FLOOR, np.minimum(
            rows * 2 ** (np.count_nonzero(widths < 1) / 2), self.size
        )

    def at(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the variance at each point, and the degrees of freedom of that estimate."""
        variances, rows = self._finished(
            *self._sums.at(self._ranks.of(points), 1e-9, self._stretch), self._stretch
        )
        return variances, np.maximum(rows - 1, 2.0)

    def multiples(self, variances: FloatArray, level: float) -> FloatArray:
        """Return the standard deviations below and above between which a new error lies."""
        logs, below, above = zip(*self._strata, strict=True)
        sides = np.transpose(
            [_bounds(*pair, (1 + level) / 2) for pair in zip(below, above, strict=True)]
        )
        return np.column_stack([np.interp(np.log(variances), logs, side) for side in sides])


def _bounds(below: Scores, above: Scores, tail: float) -> FloatArray:
    bounds = np.array([below.bound(tail, 0.0), above.bound(tail, 0.0)])
    # Too few rows to vouch for so far a tail leave it to Student's t.
    student = max(stdtrit(max(above.size - 2, 1.0), tail), below.largest, above.largest)
    return np.asarray(np.where(bounds < np.inf, np.maximum(bounds, 0.0), student))


def _strata(variances: FloatArray) -> list[IntArray]:
    """Return groups of rows by ascending variance, each large enough to calibrate."""
    order = np.argsort(variances, kind="stable")
    ascending, cuts = variances[order], [len(order)]
    while cuts[-1] >= 2 * _STRATUM_ROWS:
        least = ascending[cuts[-1] - _STRATUM_ROWS] / _STRATUM_RATIO
        cuts.append(int(np.searchsorted(ascending, least)))
    return np.split(order, [cut for cut in reversed(cuts[1:]) if cut >= _STRATUM_ROWS])
