"""Unbiased and biased cross-validation for one column, as R defines them."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from localmethods.bandwidth.lines import Lags, Line, Pairs
from localmethods.bandwidth.plug_in import GAUSSIAN_ROUGHNESS, OVERSMOOTHED
from localmethods.tables.observations import total_of
from localmethods.tables.schema import warn

Criterion = Callable[[Lags, float, float], float]

_STRIDE = 1.05
_ROOT_TWO = math.sqrt(2)


def _unbiased(lags: Lags, width: float, size: float) -> float:
    others = lags.functional(0, width) - Lags.at_zero(0, width) / size
    return lags.functional(0, _ROOT_TWO * width) - 2 * others


def _biased(lags: Lags, width: float, size: float) -> float:
    curvature = lags.functional(4, _ROOT_TWO * width) - Lags.at_zero(4, _ROOT_TWO * width) / size
    return GAUSSIAN_ROUGHNESS / (size * width) + width**4 * curvature / 4


def unbiased(line: Line) -> float:
    """Return the largest local minimiser of the estimated integrated squared error."""
    return _largest_minimizer(line, _unbiased, "ucv")


def biased(line: Line) -> float:
    """Return the largest local minimiser of the estimated AMISE."""
    return _largest_minimizer(line, _biased, "bcv")


def _largest_minimizer(line: Line, criterion: Criterion, name: str) -> float:
    """Search down from the oversmoothed bandwidth, to a tenth of it, or further if that is safe."""
    # An outlier makes the standard deviation, and so that range, far too great.
    unit, size = min(line.sd, 2 * line.scale()), line.size
    pairs = Pairs(line, unit, 32 if len(line.values) < 10_000 else 12, _ROOT_TWO * _STRIDE**2)
    most = OVERSMOOTHED * size**-0.2
    # With this many tied pairs, the unbiased criterion falls for ever as the bandwidth shrinks.
    has_ties = total_of(line.masses, line.masses) * size > 1.5
    least = most * (0.1 if has_ties else 1e-5)
    widths = np.geomspace(most, least, math.ceil(math.log(most / least, _STRIDE))).tolist()
    for at, width in enumerate(widths):
        lower, upper = widths[min(at + 1, len(widths) - 1)], widths[max(at - 1, 0)]
        lags = pairs.near(lower)
        if criterion(lags, lower, size) >= criterion(lags, width, size):
            break
    best = minimize_scalar(
        lambda h: criterion(lags, h, size),
        bounds=(lower, upper),
        method="bounded",
        options={"xatol": 1e-7 * width},
    ).x
    for end, which in (most, "upper"), (least, "lower"):
        if abs(best / end - 1) < 1e-5:
            cause = ", because of tied values" if has_ties and which == "lower" else ""
            warn(f"{name!r} is least at the {which} end of its range{cause}. 'auto' is steadier.")
            best = end
    return unit * float(best)
