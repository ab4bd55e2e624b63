"""A kernel density on a regular grid: where the grid goes, and its values."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.density.mixture import Mixture
from localmethods.density.settings import by_column, is_pair, read_ends
from localmethods.density.support import Axis, Support
from localmethods.sums.folds import Images
from localmethods.sums.grids import DEPTH, TOLERANCE, GridRows, sum_on_grid
from localmethods.tables.columns import Time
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
    if isinstance(size, np.ndarray) and size.dtype.kind == "f":
        raise ValueError("grid takes a number of points. For points of your own, call pdf.")
    sizes = by_column(size, schema, "size")
    for each in sizes:
        if each is not None and (not isinstance(each, Integral) or int(each) < 2):
            raise ValueError(f"A grid needs a whole number of points, 2 or more; got {each!r}.")
    usual, most = _USUAL_SIZES.get(n_columns, (max(8, int(2 ** (18 / n_columns))),) * 2)
    _refuse_large([each or usual for each in sizes])
    given = [
        read_ends(*each, "limits")
        for each in zip(by_column(limits, schema, "limits", is_pair), schema.columns, strict=True)
    ]
    spans = [_span(mixture, *each) for each in enumerate(zip(support.axes, given, strict=True))]
    for name, (low, high) in zip(schema.names, spans, strict=True):
        if not 0 < high - low < math.inf:
            raise ValueError(f"The limits leave no room for column {name!r}; give both.")
    narrow = 1.0 if mixture.scales is None else np.quantile(mixture.scales, 0.1)
    needed = np.ceil(np.diff(spans)[:, 0] / (narrow * mixture.spread.slice_widths)) + 1
    sizes = [int(each or np.clip(n, usual, most)) for each, n in zip(sizes, needed, strict=True)]
    _refuse_large(sizes)
    steps = (needed - 1) / (np.array(sizes) - 1)
    if steps[worst := int(steps.argmax())] > _WIDEST_STEP:
        warn(
            f"The grid is too coarse to show the density: along column {schema.names[worst]!r} its "
            f"points are {steps[worst]:.3g} bandwidths apart. Its values are right, but peaks may "
            f"fall between them. Narrow the limits, or ask for {needed[worst]:,.0f} points."
        )
    axes = []
    for axis, column, span, size, ends in zip(
        support.axes, schema.columns, spans, sizes, given, strict=True
    ):
        cells = axis.backward(np.linspace(span[0], span[1], size))
        cells[[0, -1]] = np.where(np.isfinite(ends), ends, cells[[0, -1]])
        # Beside a huge whole number, only some points can be told to the user.
        axes.append(cells if isinstance(column, Time) else column.between(cells) + column.zero)
    return axes


def _refuse_large(sizes: list[Any]) -> None:
    if math.prod(map(int, sizes)) > MOST_POINTS:
        raise ValueError(
            f"A grid of {' × '.join(f'{each:,}' for each in sizes[:8])}{' …' * (len(sizes) > 8)} "
            f"points is too large for memory; the limit is {MOST_POINTS:,}. Ask for fewer, or take "
            "a marginal first."
        )


def _span(mixture: Mixture, column: int, setting: tuple[Axis, tuple[float, float]]) -> FloatArray:
    """Return a column's stretch on its working scale: the limits, or where the density is seen."""
    axis, limits = setting
    given = np.where(np.isfinite(limits), axis.forward(np.array(limits)), np.inf)
    return (
        given
        if np.isfinite(given).all()
        else np.where(np.isfinite(given), given, _visible(mixture, column))
    )


def _visible(mixture: Mixture, column: int) -> tuple[float, float]:
    fold, pad = mixture.folds[column], mixture.reach(_VISIBLE_DEPTH)[column]
    low, high = (ends[column] for ends in mixture.ends)
    values = np.array([low, high])
    if mixture.scales is not None or fold.is_periodic or not fold.holds(values).all():
        values = fold.apply(mixture.points[:, column])
    pads = pad if mixture.scales is None else pad * mixture.scales / mixture.scales.max()
    if fold.is_periodic:
        # Rows on a short arc get that arc, even where it runs past the end of the turn.
        behind = (values - values[0] + fold.width / 2) % fold.width - fold.width / 2
        start, length = values[behind.argmin()] - pad, np.ptp(behind) + 2 * pad
        return (start, start + length) if length < fold.width / 4 else (fold.low, fold.high)
    low, high = max((values - pads).min(), fold.low), min((values + pads).max(), fold.high)
    # A bound that is about as near as the rows is part of the picture.
    room = high - low
    return (
        fold.low if low - fold.low < room else low,
        fold.high if fold.high - high < room else high,
    )


def log_density(mixture: Mixture, support: Support, cells: FloatArray, floor: float) -> FloatArray:
    """Return `Mixture.logpdf` in the columns' own units."""
    if not (mixture.is_folded or support.is_transformed):
        return mixture.logpdf(cells, floor)
    logs, is_inside = np.full(len(cells), -np.inf), support.holds(cells)
    if len(inside := cells[is_inside]):
        logs[is_inside] = mixture.logpdf(support.points(inside), floor) + support.log_jacobian(
            inside
        )
    return logs


def on_grid(mixture: Mixture, support: Support, axes: list[FloatArray]) -> FloatArray:
    """Return the density at every point."""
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
        values.flat[places] = np.exp(log_density(mixture, support, cells_at(axes, places), floor))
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
    for axis, width in zip(axes, mixture.spread.slice_widths, strict=True):
        if np.ptp(np.diff(axis)) > 1e-4 * width:  # Floats this large cannot be evenly spaced.
            return None
    firsts, lasts = (np.array([axis[end] for axis in axes]) for end in (0, -1))
    widths, margins = np.array([fold.width for fold in mixture.folds]), mixture.reach(DEPTH)
    if (lasts - firsts + 2 * margins > 6 * widths).any():
        return None
    images = Images(mixture.folds, firsts - margins, lasts + margins)
    return GridRows(mixture.points, mixture.masses, *mixture.ends, images)
