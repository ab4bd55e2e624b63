"""A kernel density on a regular grid: where the grid goes, and its values."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, thinned
from localmethods.density.mixture import Mixture
from localmethods.density.settings import by_column, is_pair, read_ends
from localmethods.density.support import Axis, Support
from localmethods.sums.folds import Images
from localmethods.sums.grids import DEPTH, TOLERANCE, GridRows, sum_on_grid
from localmethods.tables.schema import Schema, warn

MOST_POINTS = 2**26

_USUAL_SIZES = {1: (1024, 2**20), 2: (256, 2048), 3: (64, 128)}
"""By the number of columns: the points along each axis, and the most that are added unasked."""
_POINTS_AT_ONCE = 2**18
_VISIBLE_DEPTH = 8.0
_WIDEST_STEP = 2.0


def lay_out(
    mixture: Mixture, support: Support, schema: Schema, size: Any, limits: Any
) -> list[FloatArray]:
    """Return the cells along each axis, and warn if they are too far apart to show the density."""
    n_columns = len(schema.columns)
    sizes = by_column(size, schema, "size")
    for each in sizes:
        if each is not None and (not isinstance(each, Integral) or int(each) < 2):
            raise ValueError(f"A grid needs a whole number of points, 2 or more; got {each!r}.")
    usual, most = _USUAL_SIZES.get(n_columns, (max(8, int(2 ** (18 / n_columns))),) * 2)
    _refuse_large([each or usual for each in sizes])
    spans = []
    for at, pair in enumerate(by_column(limits, schema, "limits", is_pair)):
        low, high = read_ends(pair, schema.columns[at], "limits")
        if math.isinf(low) or math.isinf(high):
            first, last = _span(mixture, support.axes[at], at)
            low, high = first if math.isinf(low) else low, last if math.isinf(high) else high
        if not 0 < high - low < math.inf:
            raise ValueError(
                f"The limits leave no room for column {schema.names[at]!r}; give both."
            )
        spans.append((low, high))
    needed = np.ceil(np.diff(spans)[:, 0] / _finest_widths(mixture, support, spans)) + 1
    sizes = [int(each or np.clip(n, usual, most)) for each, n in zip(sizes, needed, strict=True)]
    _refuse_large(sizes)
    steps = (needed - 1) / (np.array(sizes) - 1)
    if steps[worst := int(steps.argmax())] > _WIDEST_STEP:
        warn(
            f"The grid is too coarse to show the density: along column {schema.names[worst]!r} its "
            f"points are {steps[worst]:.3g} bandwidths apart. Its values are right, but peaks may "
            f"fall between them. Narrow the limits, or ask for {needed[worst]:,.0f} points."
        )
    return [np.linspace(*span, each) for span, each in zip(spans, sizes, strict=True)]


def _refuse_large(sizes: list[Any]) -> None:
    if math.prod(map(int, sizes)) > MOST_POINTS:
        raise ValueError(
            f"A grid of {' × '.join(f'{each:,}' for each in sizes[:8])}{' …' * (len(sizes) > 8)} "
            f"points is too large for memory; the limit is {MOST_POINTS:,}. Ask for fewer, or take "
            "a marginal first."
        )


def _span(mixture: Mixture, axis: Axis, column: int) -> tuple[float, float]:
    """Return the stretch of a column on which the density can be seen."""
    fold, pad = axis.fold, mixture.reach(_VISIBLE_DEPTH)[column]
    low, high = mixture.ends[0][column] - pad, mixture.ends[1][column] + pad
    if mixture.scales is not None:
        pads, values = pad * mixture.scales / mixture.scales.max(), mixture.points[:, column]
        low, high = (values - pads).min(), (values + pads).max()
    if not fold.is_periodic:
        low, high = axis.backward(np.array([low, high]).clip(fold.low, fold.high)).tolist()
        # A bound that is about as near as the rows is part of the picture.
        room = high - low
        return (
            axis.low if low - axis.low < room else low,
            axis.high if axis.high - high < room else high,
        )
    # Rows on a short arc get that arc, even where it runs past the end of the turn.
    values = fold.apply(mixture.points[:, column])
    behind = (values - values[0] + fold.width / 2) % fold.width - fold.width / 2
    start, length = values[behind.argmin()] - pad, np.ptp(behind) + 2 * pad
    return (start, start + length) if length < fold.width / 4 else (fold.low, fold.high)


def _finest_widths(mixture: Mixture, support: Support, spans: list[Any]) -> FloatArray:
    """Return the width, in each column's own units, of the narrower kernels."""
    widths = mixture.spread.slice_widths
    if mixture.scales is None and not support.is_transformed:
        return widths
    draws = support.backward(mixture.even_draws(10))
    draws = draws[support.holds(draws)].clip(*np.transpose(spans))
    slopes = [axis.log_slope(cells) for axis, cells in zip(support.axes, draws.T, strict=True)]
    narrow = (
        1.0 if mixture.scales is None else np.quantile(thinned(np.sort(mixture.scales), 99), 0.1)
    )
    return np.asarray(widths * narrow * np.exp([-np.quantile(each, 0.9) for each in slopes]))


def on_grid(
    mixture: Mixture,
    support: Support,
    axes: list[FloatArray],
    log_density: Callable[[FloatArray, float], FloatArray],
) -> FloatArray:
    """Return the density at every point. ``log_density`` takes cells and a floor."""
    shape = tuple(map(len, axes))
    rows = _grid_rows(mixture, support, axes)
    found = rows and sum_on_grid(rows, mixture.spread, axes, mixture.threads)
    floor, unsure = -math.inf, None
    if found is None:
        values: FloatArray = np.empty(shape)
    else:
        values, unsure = found.values, np.flatnonzero(found.is_unsure)
        for at, (axis, cells) in enumerate(zip(support.axes, axes, strict=True)):
            np.moveaxis(values, at, 0)[~axis.holds(cells)] = 0.0
        if (peak := values.max(where=~found.is_unsure, initial=0.0)) > 0:
            floor = math.log(peak * TOLERANCE)
    n_wanted = values.size if unsure is None else len(unsure)
    for start in range(0, n_wanted, _POINTS_AT_ONCE):
        places: IntArray = np.arange(start, min(start + _POINTS_AT_ONCE, n_wanted))
        places = places if unsure is None else unsure[places]
        values.flat[places] = np.exp(log_density(cells_at(axes, places), floor))
    return values


def cells_at(axes: list[FloatArray], places: AnyArray) -> FloatArray:
    """Return the points of a grid that have these flat positions."""
    indices = np.unravel_index(places, tuple(map(len, axes)))
    return np.column_stack([axis[index] for axis, index in zip(axes, indices, strict=True)])


def _grid_rows(mixture: Mixture, support: Support, axes: list[FloatArray]) -> GridRows | None:
    """Return the rows, if the density is one kernel moved to each of them and their images."""
    is_uniform = mixture.scales is None and mixture.balloon is None and not support.is_transformed
    if not (is_uniform and mixture.rtol) or (mixture.is_folded and mixture.spread.root is not None):
        return None
    firsts, lasts = (np.array([axis[end] for axis in axes]) for end in (0, -1))
    widths, margins = np.array([fold.width for fold in mixture.folds]), mixture.reach(DEPTH)
    if (lasts - firsts + 2 * margins > 6 * widths).any():
        return None
    images = Images(mixture.folds, firsts - margins, lasts + margins)
    return GridRows(mixture.points, mixture.masses, *mixture.ends, images)
