"""Densities of one column."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from localmethods.arrays import FloatArray, thinned
from localmethods.density.histogram import Histogram
from localmethods.density.kernel import KernelDensity
from localmethods.plot import style
from localmethods.plot.lines import Line, fitted, hidden_remark, masses_of
from localmethods.tables.schema import Encoded

_CURVE_POINTS = 1500
_MOST_TICKS = 1000
_MOST_BUMPS = 60


def density(
    data: Any,
    by: Any = None,
    *,
    rug: bool = True,
    histogram: bool = False,
    bumps: bool = False,
    limits: Any = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Draw the density of one column.

    Parameters
    ----------
    data : values, a fitted density, or a dict of fitted densities by label
        Values get a `KernelDensity` with the ``settings``. One with ``transform="log"`` is drawn
        on that scale.
    by : array-like, optional
        Each value's group. Every group's curve has area 1.
    rug, histogram, bumps : bool
        Whether to mark the rows, to put their histogram behind, and to draw each row's own kernel,
        of which the curve is the sum. Over 60 distinct rows, the bumps are a sample.
    limits : pair, optional
    """
    models = fitted(data, by, settings, 1)
    ax, line = style.axes_for(ax), Line(list(models.values()), 0, limits)
    x = line.points(_CURVE_POINTS)
    is_filled = not (histogram or bumps) and len(models) <= 4
    entries, peaks = [], []
    for place, (name, model) in enumerate(models.items()):
        color = style.color(place)
        if isinstance(model, Histogram):
            curve, peak = _draw_bars(ax, line, model, line.shift(model), color, 0.5)
        else:
            dashes = style.DASHES[place % len(style.DASHES)] if len(models) > 3 else "-"
            curve, peak = _draw_curve(ax, line, model, x, color, dashes, is_filled)
            if histogram:
                peak = max(peak, _draw_histogram(ax, line, model, color, 0.3 / len(models) ** 0.5))
            if bumps and isinstance(model, KernelDensity):
                _draw_bumps(ax, line, model, x, color)
        peaks.append(peak)
        if name is not None:
            entries.append((curve, name))
    top = max(peaks) or 1.0
    depth = _draw_rugs(ax, line, list(models.values()), top) if rug else 0.0
    ax.set_ylim(-depth, 1.06 * top)
    ax.set_yticks([t for t in style.round_ticks(7).tick_values(0, top) if 0 <= t <= 1.06 * top])
    if line.is_log:
        per = " (per unit of natural log)"
    else:
        per = "" if line.column.kind == "number" else " (per second)"
    style.label(ax, line.finish(ax, "x"), f"density{per}")
    is_crowded = sum(len(str(name)) for name in models) > 45
    style.legend(ax, entries, getattr(by, "name", None), "below" if is_crowded else "best")
    style.remark(ax, hidden_remark(line))
    return ax


def _draw_curve(
    ax: Axes, line: Line, model: Any, x: FloatArray, color: str, dashes: str, is_filled: bool
) -> tuple[Any, float]:
    """Return the curve as drawn, and its greatest height."""
    heights = model.pdf(Encoded(x[:, None] - line.shift(model))) * (x if line.is_log else 1)
    places = style.in_units(line.column, x)
    (curve,) = ax.plot(places, heights, color=color, ls=dashes, lw=1.7)
    if is_filled:
        ax.fill_between(places, heights, color=color, alpha=0.13, lw=0)
    return curve, heights[np.isfinite(heights)].max(initial=0.0)


def _draw_rugs(ax: Axes, line: Line, models: list[Any], top: float) -> float:
    """Mark each group's rows under the curves, and return how far down the marks go."""
    step, depth = top * min(0.035, 0.2 / len(models)), 0.0
    for place, model in enumerate(models):
        if not isinstance(model, Histogram):
            ticks = line.drawn(thinned(np.sort(line.rows(model)), _MOST_TICKS))
            alpha = float(np.clip(8 / np.sqrt(len(ticks)), 0.2, 0.9))
            ends = -step * (place + 1.1), -step * (place + 0.3)
            ax.vlines(ticks, *ends, color=style.color(place), lw=0.7, alpha=alpha)
            depth = step * (len(models) + 0.3)
    return depth


def _draw_bars(
    ax: Axes, line: Line, model: Histogram, shift: float, color: str, alpha: float
) -> tuple[Any, float]:
    edges = model._edges[0] + shift
    heights = model.counts_ / model.counts_.sum() / np.diff(edges)
    cells = np.exp(edges) if line.is_log else edges
    x = style.in_units(line.column, np.repeat(cells, 2)[1:-1])
    bars = ax.fill_between(x, np.repeat(heights, 2), color=color, alpha=alpha, lw=0)
    is_shown = (cells[1:] > line.ends[0]) & (cells[:-1] < line.ends[1])
    return bars, float(heights[is_shown].max(initial=0.0))


def _draw_histogram(ax: Axes, line: Line, model: Any, color: str, alpha: float) -> float:
    cells, masses = line.wrapped(line.rows(model)), masses_of(model)
    if not np.ptp(cells):
        return 0.0
    bars = Histogram().fit(np.log(cells) if line.is_log else cells, sample_weight=masses)
    return _draw_bars(ax, line, bars, 0.0, color, alpha)[1]


def _draw_bumps(ax: Axes, line: Line, model: KernelDensity, x: FloatArray, color: str) -> None:
    mixture, axis = model._proper("bumps"), model._support.axes[0]
    cells = x - line.shift(model)
    centers, firsts, back = np.unique(mixture.points[:, 0], return_index=True, return_inverse=True)
    masses = np.bincount(back, mixture.masses)
    some = thinned(np.arange(len(centers)), _MOST_BUMPS)
    scales = 1 if mixture.scales is None else mixture.scales[firsts[some]]
    widths = mixture.spread.widths[0] * scales
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = (axis.forward(cells)[:, None] - centers[some]) / widths
        slopes = np.exp(axis.log_slope(cells)) * (x if line.is_log else np.ones(len(x)))
        heights = mixture.spread.kernel.pdf(gaps) / widths * masses[some] * slopes[:, None]
    heights[heights < 1e-3 * np.nanmax(heights, axis=0)] = np.nan
    ax.plot(style.in_units(line.column, x), heights, color=color, lw=0.6, alpha=0.7)


def kernels(
    data: Any,
    kernels: Sequence[Any] = ("uniform", "epanechnikov", "gaussian"),
    bandwidths: Sequence[Any] | None = None,
    *,
    ax: Any = None,
) -> Any:
    """Draw the density of some values under each kernel (rows) and bandwidth (columns).

    The bandwidths are by default the automatic one, a quarter of it and four times it. ``ax`` is an
    array of axes of that shape, which is returned.
    """
    if bandwidths is None:
        chosen = KernelDensity().fit(data).bandwidth_[0]
        bandwidths = [float(f"{chosen * factor:.2g}") for factor in (0.25, 1, 4)]
    shape = len(kernels), len(bandwidths)
    if ax is None:
        from matplotlib import pyplot

        size = 0.6 + 2.5 * shape[1], 0.5 + 1.8 * shape[0]
        ax = pyplot.figure(figsize=size, layout="constrained").subplots(
            *shape, sharex=True, sharey=True
        )
    grid = np.reshape(ax, shape)
    with warnings.catch_warnings(action="ignore"):
        models = [[KernelDensity(h, kernel).fit(data) for h in bandwidths] for kernel in kernels]
    line = Line([models[0][len(bandwidths) // 2]], 0, None)
    limits = line.column.between(line.ends + np.ptp(line.ends) * np.array([-0.1, 0.1]))
    tops = []
    for (row, column), each in np.ndenumerate(grid):
        model = models[row][column]
        tops.append(density(model, limits=limits, rug=False, ax=each).get_ylim()[1])
        each.set_title("", loc="right")
        each.set_title(f"bandwidth {model.bandwidth_[0]:.3g}" * (row == 0), fontsize="medium")
        each.set_ylabel(
            f"{style.text(model._mixture.spread.kernel.name)}\n{each.get_ylabel()}", **style.PLAIN
        )
    for each in grid.flat:
        each.set_ylim(0, max(tops))
        each.yaxis.set_major_locator(style.round_ticks(4))
        each.label_outer()
    return grid
