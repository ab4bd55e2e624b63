"""Bandwidths for one column that put an estimate of the density's curvature into the AMISE."""

import math
from collections.abc import Callable

from scipy.optimize import brentq

from localmethods.bandwidth.lines import Lags, Line, Pairs
from localmethods.tables.schema import warn

GAUSSIAN_ROUGHNESS = 0.5 / math.sqrt(math.pi)
OVERSMOOTHED = 1.144
"""No density with standard deviation 1 calls for a bandwidth above this times n^(−1/5)."""

_STRIDE = 1.3
_SMALLEST = 1e-9


def _best_for(curvature: float, size: float) -> float:
    return float((GAUSSIAN_ROUGHNESS / (size * curvature)) ** 0.2)


def _excess(width: float, proposal: Callable[[float], float]) -> float:
    # Not a closure: SciPy leaves its function in a cycle, which would hold on to all the rows.
    return proposal(width) - width


def _largest_root(
    proposal: Callable[[float], float], start: float, least: float, most: float
) -> float:
    """Return the fixed point first met on the way from ``start``, or the limit that is reached."""
    width = min(max(start, least), most)
    goes_up = (proposed := proposal(width)) > width
    while least < width or goes_up:
        # A proposal rises with the width, so no fixed point lies between the two.
        leap = min(max(proposed, width * _STRIDE), 4 * width) if goes_up else width / _STRIDE
        after = min(max(leap if goes_up else min(leap, max(proposed, width / 4)), least), most)
        if after == width:
            break
        if ((proposed := proposal(after)) > after) != goes_up:
            return float(brentq(_excess, width, after, (proposal,), xtol=1e-13 * after))
        width = after
    return width


class _Pilots:
    """Sheather and Jones's first stage, with R's constants, in units of the line's scale."""

    def __init__(self, line: Line) -> None:
        self.pairs, self.size = Pairs(line, line.scale()), line.size
        self.third = self.estimate(6, 1.23 * self.size ** (-1 / 9))

    def estimate(self, order: int, width: float) -> float:
        return self.pairs.roughness(order, width) * self.size / (self.size - 1)


def sheather_jones(line: Line, least: float = 0.0) -> float:
    """Return the bandwidth that solves Sheather and Jones's equation, or ``least`` if more."""
    pilots = _Pilots(line)
    size, unit = pilots.size, pilots.pairs.unit
    second = pilots.estimate(4, 1.24 * size ** (-1 / 7))
    factor = 1.357 * (second / pilots.third) ** (1 / 7)
    start = OVERSMOOTHED * size**-0.2
    most = max(100 * start if line.fold.is_open else 2 * start * line.sd / unit, least / unit)
    return unit * _largest_root(
        lambda width: _best_for(pilots.estimate(4, factor * width ** (5 / 7)), size),
        start,
        max(least / unit, _SMALLEST),
        most,
    )


def sheather_jones_direct(line: Line) -> float:
    """Return Sheather and Jones's two-stage bandwidth."""
    pilots = _Pilots(line)
    second = pilots.estimate(4, (2.394 / (pilots.size * pilots.third)) ** (1 / 7))
    return _limited(line, pilots.pairs.unit * _best_for(second, pilots.size))


def _limited(line: Line, width: float) -> float:
    """Bound the bandwidth of a folded column, which may show no curvature at all."""
    return width if line.fold.is_open else min(width, 2 * OVERSMOOTHED * line.sd * line.size**-0.2)


def two_stage_roughness(line: Line, order: int) -> float:
    """Return `Pairs.roughness` in units of the line's scale, by Wand and Jones's two stages."""
    pairs = Pairs(line, line.scale())
    roughness = Lags.at_zero(order + 4, math.sqrt(2))
    for stage in (order + 2, order):
        ratio = 2 * Lags.at_zero(stage, 1.0) / (roughness * line.size)
        roughness = pairs.roughness(stage, abs(ratio) ** (1 / (stage + 3)))
    return roughness


def wand_jones(line: Line) -> float:
    """Return the plug-in bandwidth that Duong and Hazelton's matrix reduces to in one column."""
    return _limited(line, line.scale() * _best_for(two_stage_roughness(line, 4), line.size))


def improved_sheather_jones(line: Line) -> float:
    """Return Botev, Grotowski and Kroese's fixed point, which assumes no normal pilot."""
    pairs, size = Pairs(line, line.scale()), line.size

    def norm(derivative: int, time: float) -> float:
        return pairs.roughness(2 * derivative, math.sqrt(2 * time))

    def proposal(width: float) -> float:
        above = norm(7, width * width)
        for derivative in range(6, 1, -1):
            constant = (
                2 * (1 + 0.5 ** (derivative + 0.5)) / 3 * abs(Lags.at_zero(2 * derivative, 1))
            )
            above = norm(derivative, (constant / (size * above)) ** (2 / (3 + 2 * derivative)))
        return _best_for(above, size)

    start = OVERSMOOTHED * size**-0.2
    width = _largest_root(proposal, start, _SMALLEST, 4 * start * line.sd / pairs.unit)
    if not _SMALLEST < width < 4 * start * line.sd / pairs.unit:
        warn("'isj' has no solution for these rows, which are few or tied. Using 'sj' instead.")
        return sheather_jones(line)
    return pairs.unit * width
