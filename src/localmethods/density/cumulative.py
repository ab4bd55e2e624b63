"""The distribution function of a kernel density, and its inverse."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.polynomial.legendre import leggauss

from localmethods.arrays import FloatArray
from localmethods.density.mixture import FULL_DEPTH, Mixture
from localmethods.engine.threads import run_chunks
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums

_TOLERANCE = 1e-11
_UNDERFLOW = 750.0
_MOST_CORNERS = 300
_COUNTED_DRAWS = 20
_TABLE_POINTS = 257


def cdf(mixture: Mixture, queries: FloatArray) -> FloatArray:
    """Return the mass at or below each query in every column. A query may be infinite."""
    return mixture.total(_cdf, queries)


def _cdf(mixture: Mixture, queries: FloatArray) -> FloatArray:
    margins, spread = mixture.reach(FULL_DEPTH), mixture.spread
    lows, highs = mixture.ends[0] - margins, mixture.ends[1] + margins
    maps = [fold.maps(*ends) for fold, *ends in zip(mixture.folds, lows, highs, strict=True)]
    has_formula = spread.root is None or (spread.kernel.is_gaussian and len(maps) == 2)
    n_corners = math.prod(2 * len(signs) - 1 for signs, _ in maps)
    if not has_formula or (len(maps) > 1 and n_corners > _MOST_CORNERS):
        return _counted(mixture, queries)
    sides = [_corners(mixture, at, queries[:, at], each) for at, each in enumerate(maps)]
    result, far = np.zeros(len(queries)), 2 * mixture.reach(_UNDERFLOW)
    corners = [tuple(zip(*corner, strict=True)) for corner in itertools.product(*sides)]
    for open_part in _open_parts(mixture):
        for signs, places in corners:
            points = np.column_stack(np.broadcast_arrays(*places))
            result += math.prod(signs) * open_part(
                points.clip(mixture.ends[0] - far, mixture.ends[1] + far)
            )
    is_below = (queries <= [fold.low for fold in mixture.folds]).any(axis=1)
    return np.where(is_below, 0.0, result.clip(0.0, 1.0))


def _corners(
    mixture: Mixture, column: int, values: FloatArray, maps: tuple[FloatArray, FloatArray]
) -> list[tuple[float, FloatArray]]:
    """Return the ends, with their signs, of the stretches that fold onto those up to each value."""
    fold = mixture.folds[column]
    if fold.is_open:
        return [(1.0, values)]
    signs = maps[0].tolist()
    stops = fold.images(values.clip(fold.low, fold.high), maps)
    starts = fold.images(np.array([fold.low]), maps)
    return [*zip(signs, stops, strict=True), *zip([-sign for sign in signs], starts, strict=True)]


def _open_parts(mixture: Mixture) -> Iterator[Callable[[FloatArray], FloatArray]]:
    """Yield functions that add up to the distribution function without its folds."""
    spread, rtol = mixture.spread, min(mixture.rtol, _TOLERANCE)
    if spread.root is None:
        yield partial(mixture.mass_sums.up_to, rtol=rtol)
        return

    def sums(correlation: float) -> KernelSums:
        matrix = np.outer(spread.widths, spread.widths) * [[1, correlation], [correlation, 1]]
        tilted = Spread(spread.kernel, matrix)
        return KernelSums(
            mixture.points, mixture.masses, tilted, mixture.threads, None, mixture.scales
        )

    def slope(tilted: KernelSums, factor: float, points: FloatArray) -> FloatArray:
        floor = -math.log(spread.widths.prod())
        return np.asarray(factor * np.exp(tilted.at(points, rtol, floors=floor).logs - floor))

    # In its correlation, the normal distribution function has the density as its slope (Plackett).
    yield partial(sums(0.0).up_to, rtol=rtol)
    end = math.atanh(spread.matrix[0, 1] / spread.widths[0] / spread.widths[1])
    for node, weight in zip(*leggauss(6 + math.ceil(8 * abs(end))), strict=True):
        angle = end * (node + 1) / 2
        yield partial(slope, sums(math.tanh(angle)), weight * end / 2 / math.cosh(angle) ** 2)


def _counted(mixture: Mixture, queries: FloatArray) -> FloatArray:
    """Return the share of evenly spread draws at or below each query."""
    draws = mixture.even_draws(_COUNTED_DRAWS - (len(mixture.folds) // 16).bit_length())
    columns = draws[np.argsort(draws[:, 0])].T.copy()
    stops, result = np.searchsorted(columns[0], queries[:, 0], side="right"), np.empty(len(queries))

    def work(some: slice) -> None:
        for at in range(some.start, some.stop):
            is_below = (columns[1:, : stops[at]] <= queries[at, 1:, None]).all(axis=0)
            result[at] = np.count_nonzero(is_below) / len(draws)

    run_chunks(work, len(queries), mixture.threads, label="Counting")
    return result


def support_ends(mixture: Mixture) -> tuple[float, float]:
    """Return the least and the greatest value that a density of one column can give."""
    fold = mixture.folds[0]
    reach = mixture.spread.kernel.half_width * mixture.spread.widths[0]
    reaches = reach if mixture.scales is None else reach * mixture.scales
    low, high = (mixture.points[:, 0] - reaches).min(), (mixture.points[:, 0] + reaches).max()
    if fold.is_periodic and (low < fold.low or high > fold.high):
        return fold.low, fold.high
    return max(low, fold.low), min(high, fold.high)


def ppf(mixture: Mixture, levels: FloatArray) -> FloatArray:
    """Return the least values of one column up to which the mass is at these levels."""
    first, last = support_ends(mixture)
    result = np.where(levels < 0.5, first, last)
    inner = np.flatnonzero((levels > 0) & (levels < 1))
    if len(inner):
        far = mixture.reach(_UNDERFLOW)[0]
        ends = max(first, mixture.ends[0][0] - far), min(last, mixture.ends[1][0] + far)
        ends = (first, last) if mixture.folds[0].is_periodic else ends
        knots = np.quantile(
            mixture.points[:: len(mixture.points) // 10_000 + 1, 0],
            np.linspace(0, 1, _TABLE_POINTS),
        )
        result[inner] = _solve(mixture, levels[inner], np.unique([*ends, *knots.clip(*ends)]))
    return result


def _solve(mixture: Mixture, levels: FloatArray, knots: FloatArray) -> FloatArray:
    """Take Newton's steps within a bracket, and halve the bracket where they are slow."""
    table = np.maximum.accumulate(cdf(mixture, knots[:, None]))
    above = np.searchsorted(table, levels).clip(1, len(knots) - 1)
    lows, highs, places = knots[above - 1], knots[above], np.interp(levels, table, knots)
    result, steps, active = places.clip(lows, highs), highs - lows, np.arange(len(levels))
    while len(active):
        places = result[active]
        excess = cdf(mixture, places[:, None]) - levels[active]
        lows, highs = np.where(excess < 0, places, lows), np.where(excess < 0, highs, places)
        with np.errstate(all="ignore"):
            moves = -excess / np.exp(mixture.logpdf(places[:, None]))
        is_quick = (places + moves >= lows) & (places + moves <= highs) & (abs(moves) <= steps / 2)
        result[active] = np.where(is_quick, places + moves, lows / 2 + highs / 2)
        steps = abs(result[active] - places)
        enough = np.where(is_quick, 1e-7, 1e-11) * mixture.spread.widths[0]
        goes_on = steps > np.maximum(enough, 2 * np.spacing(abs(places)))
        active, lows, highs, steps = (each[goes_on] for each in (active, lows, highs, steps))
    return result
