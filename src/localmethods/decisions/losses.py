"""Losses for a numeric target, and the value that minimises each in a neighbourhood."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, sorting, sum_by
from localmethods.engine.votes import write_quantiles

_GRID = np.linspace(0, 1, 17)
_GOLDEN = (5**0.5 - 1) / 2
_NARROWINGS = 48
_MOST_DOUBLINGS = 60


class Distributions(NamedTuple):
    """Weighted values, one list for each neighbourhood, end to end. A list may be empty."""

    starts: IntArray
    values: FloatArray
    weights: FloatArray

    def owners(self) -> IntArray:
        """Return the list that each value is in."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def quantiles(self, levels: FloatArray) -> FloatArray:
        """Return shape (n_lists, n_levels). Where a range of values fits, it gives the middle."""
        order = np.argsort(self.values)
        order = order[sorting(self.owners()[order])]
        values = self.values[order]
        result = np.full((len(self.starts) - 1, len(levels)), np.nan)
        write_quantiles(self.starts, values, self.weights[order], np.array(levels), result)
        return result


class Pinball(NamedTuple):
    """The loss whose minimum is a quantile. Absolute loss is twice that for the median."""

    level: float
    factor: float = 1.0

    def __call__(self, truth: FloatArray, guess: FloatArray) -> FloatArray:
        errors = truth - guess
        return self.factor * np.maximum(self.level * errors, (self.level - 1) * errors)

    def minimize(self, lists: Distributions) -> FloatArray:
        return lists.quantiles(np.array([self.level]))[:, 0]


class UserLoss(NamedTuple):
    """The user's own function of two arrays, minimised numerically."""

    function: Callable[[FloatArray, FloatArray], FloatArray]

    def __call__(self, truth: FloatArray, guess: FloatArray) -> FloatArray:
        losses = np.asarray(self.function(truth, guess), np.float64)
        if losses.shape != truth.shape:
            raise ValueError("loss(y, z) must work on arrays, and return one loss for each pair.")
        return losses

    def minimize(self, lists: Distributions) -> FloatArray:
        """Try a grid, so that a loss need not be convex, then narrow in by golden section."""
        owners, n_lists = lists.owners(), len(lists.starts) - 1

        def risk(guesses: FloatArray) -> FloatArray:
            # The search may stray outside the function's domain, as below 0 for a logarithm.
            with np.errstate(all="ignore"):
                losses = lists.weights * self(lists.values, guesses[owners])
            return sum_by(owners, np.where(np.isnan(losses), np.inf, losses), n_lists)

        grid = lists.quantiles(_GRID).T
        span = grid[-1] - grid[0]
        grid = np.concatenate([grid, grid[0] + span * _GRID[:, None]])
        risks = np.array([risk(guesses) for guesses in grid])
        best, least = grid[risks.argmin(axis=0), np.arange(n_lists)], risks.min(axis=0)
        step = np.where(span > 0, span, np.abs(best) + (best == 0)) / (len(_GRID) - 1)
        low, high = (_uphill(risk, best, least, side * step) for side in (-1, 1))
        refined = _golden_section(risk, low, high)
        return np.where(risk(refined) < least, refined, best)


Risk = Callable[[FloatArray], FloatArray]


def _uphill(risk: Risk, start: FloatArray, least: FloatArray, step: FloatArray) -> FloatArray:
    """Return a point in the direction of ``step`` where the risk is no lower than at the start."""
    for _ in range(_MOST_DOUBLINGS):
        is_falling = risk(start + step) < least
        if not is_falling.any():
            return start + step
        step = np.where(is_falling, 2 * step, step)
    raise ValueError("The loss keeps falling as the prediction moves away, so it has no minimum.")


def _golden_section(risk: Risk, low: FloatArray, high: FloatArray) -> FloatArray:
    best = low + _GOLDEN * (high - low)
    least = risk(best)
    for _ in range(_NARROWINGS):
        # ``best`` stays nearer to ``high``; the two ends swap when the other side wins.
        trial = low + _GOLDEN * (best - low)
        tried = risk(trial)
        wins = tried < least
        low, high = np.where(wins, low, high), np.where(wins, best, trial)
        best, least = np.where(wins, trial, best), np.minimum(tried, least)
    return best


Loss = Pinball | UserLoss


def read_loss(loss: Any, quantile: Any) -> Loss | None:
    """Return the loss that these parameters name, or None for squared loss."""
    if callable(loss):
        return UserLoss(loss)
    if not isinstance(loss, str) or loss not in ("squared", "absolute", "pinball"):
        raise ValueError(
            f"loss must be 'squared', 'absolute', 'pinball' or a function; got {loss!r}."
        )
    if not isinstance(quantile, Real) or not 0 < float(quantile) < 1:
        raise ValueError(f"quantile must be between 0 and 1; got {quantile!r}.")
    if loss != "pinball" and quantile != 0.5:
        raise ValueError(f"quantile={quantile} needs loss='pinball'.")
    return {"absolute": Pinball(0.5, 2.0), "pinball": Pinball(float(quantile))}.get(loss)
