"""Finds the settings at which a cross-validated risk is least, without its gradient."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from localmethods.arrays import FloatArray
from localmethods.engine.threads import report

_EQUAL = 1e-9
_CLEAR = 2.5
"""In standard errors."""
_HALVINGS = 0.5 ** np.arange(1, 10)
_STEPS = (1.5, 0.75, 0.35, 0.15, 0.06, 0.02)


def least_along(
    risk: Callable[[float], float], low: float, high: float, stride: float, precision: float
) -> float:
    """Try even steps between two ends, then narrow in. Of equal risks, take the highest place."""
    places = np.linspace(high, low, max(math.ceil((high - low) / stride), 1) + 1).tolist()
    risks: list[float] = []
    for place in places:
        report("Tuning", len(risks), len(places))
        risks.append(risk(place))
    report("Tuning", len(places), len(places))
    least = np.nanmin(risks)
    best = int(np.argmax(np.array(risks) <= least + _EQUAL * abs(least) + 1e-20))
    if not precision or best == 0:
        return float(places[best])
    bounds = places[min(best + 1, len(places) - 1)], places[best - 1]
    found = minimize_scalar(
        lambda place: min(risk(place), 2 * abs(least) + 1),
        bounds=bounds,
        method="bounded",
        options={"xatol": precision},
    )
    return float(found.x if found.fun < risks[best] else places[best])


def clearly_best_factor(
    losses: Callable[[float], FloatArray], weights: FloatArray, least: float = 0.0
) -> float:
    """Halve a factor from 1 until some rows clearly lose, and return where they last gained."""
    best, lowest, shares = 1.0, losses(1.0), weights / weights.sum()
    for factor in _HALVINGS[least <= _HALVINGS].tolist():
        gains = lowest - losses(factor)
        gain = shares @ gains
        chance = _CLEAR * np.linalg.norm(shares * (gains - gain)) + _EQUAL * abs(shares @ lowest)
        if gain > chance:
            best, lowest = factor, lowest - gains
        elif not gain >= -chance:
            break
    return best


def least_by_coordinates(
    risk: Callable[[FloatArray], float],
    start: FloatArray,
    lows: FloatArray,
    highs: FloatArray,
    most_tries: int,
) -> FloatArray:
    """Move one coordinate at a time while that helps, by ever shorter steps."""
    best, least, tries = start.copy(), risk(start), 0
    directions = np.ones(len(start))
    for step in _STEPS:
        has_moved = True
        for _ in range(2):
            if not has_moved or tries >= most_tries:
                break
            has_moved = False
            for at in np.flatnonzero(lows < highs):
                report("Tuning", min(tries, most_tries), most_tries)
                length, failures = step, 0
                while failures < 2:
                    trial = best.copy()
                    trial[at] = np.clip(best[at] + directions[at] * length, lows[at], highs[at])
                    tries += trial[at] != best[at]
                    value = risk(trial) if trial[at] != best[at] else least
                    if value < least - 1e-6 * abs(least):
                        best, least, has_moved = trial, value, True
                        length, failures = 1.5 * length, 1
                    else:
                        directions[at], failures = -directions[at], failures + 1
    report("Tuning", most_tries, most_tries)
    return best
