"""Turns leave-one-out scores into statements about new rows, as conformal prediction does."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.tables.rows import Sample, effective_size
from localmethods.tables.schema import warn


def check_level(level: Any) -> float:
    """Return a coverage level, or raise if it is not one."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9; got {level!r}.")
    return float(level)


def check_quantiles(q: Any) -> FloatArray:
    """Return one level of a quantile or a list of them, or raise."""
    levels = np.asarray(q)
    if (
        levels.dtype.kind not in "iuf"
        or levels.ndim > 1
        or not ((levels >= 0) & (levels <= 1)).all()
    ):
        raise ValueError(f"q must be a number from 0 to 1, or a list of them; got {q!r}.")
    return levels.astype(np.float64)


class Scores:
    """The weighted distribution of one score over a sample of training rows.

    ``distinct_share`` is the part of the sample that is not copies of the rest.
    """

    def __init__(self, scores: FloatArray, sample: Sample, distinct_share: float = 1.0) -> None:
        order = np.argsort(scores, kind="stable")[: np.count_nonzero(scores == scores)]
        self._sorted = scores[order]
        self._below = np.append(0.0, np.cumsum(sample.masses[order]))
        self._below /= self._below[-1] or 1.0
        self.size = effective_size(sample.counts[order], sample.weights[order]) * distinct_share

    @property
    def largest(self) -> float:
        """The greatest score."""
        return float(self._sorted[-1])

    def share_at_least(self, scores: FloatArray) -> FloatArray:
        """Return the share of training rows whose score is at least each of these."""
        return 1 - self._below[np.searchsorted(self._sorted, scores)]  # type: ignore[no-any-return]

    def bound(self, level: float, optimism: float = 1.0) -> float:
        """Return a score that a new row stays within with this probability, or infinity.

        ``optimism`` moves it out by so many rows: tuning flatters the scores by about one.
        """
        rank = level * (self.size + 1)
        if rank > self.size + 1e-9:
            return np.inf
        share = min((rank + optimism) / self.size, 1.0)
        return float(self._sorted[max(int(np.searchsorted(self._below, share - 1e-12)) - 1, 0)])


def compare(
    losses: FloatArray, weights: FloatArray, finish: Callable[[Any], Any] = np.positive
) -> dict[str, float]:
    """Return the weighted means of two rows of losses: the model's, and a baseline's."""
    model, baseline = finish(np.average(losses, axis=1, weights=weights)).tolist()
    return {"model": model, "baseline": baseline}


def warn_too_few(size: float, level: float, outcome: str) -> None:
    """Say that the table is too small to vouch for this level."""
    warn(
        f"The training rows, worth {size:.0f} of equal weight, are too few to calibrate "
        f"level={level}, so {outcome}."
    )


def error_scores(errors: FloatArray, weights: FloatArray) -> list[dict[str, Any]]:
    """Return each target's scores, given the model's and the baseline's errors along axis 0."""
    return [
        {"rmse": compare(each**2, weights, np.sqrt), "mae": compare(abs(each), weights)}
        for each in np.moveaxis(errors, 2, 0)
    ]
