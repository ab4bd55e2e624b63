"""Densities of one column and of two."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from localmethods.arrays import AnyArray, FloatArray, thinned
from localmethods.density.base import Density
from localmethods.density.histogram import Histogram
from localmethods.density.kernel import KernelDensity
from localmethods.density.support import Axis
from localmethods.plot import style
from localmethods.tables.columns import Column
from localmethods.tables.frames import Table, coded, is_missing
from localmethods.tables.schema import Encoded
from localmethods.text import counted

_CURVE_POINTS = 1500
_MAP_POINTS = 220
_MOST_TICKS = 1000
_MOST_BUMPS = 60
_MOST_GROUPS = 30


def _fitted(data: Any, by: Any, settings: dict[str, Any], n_columns: int) -> dict[Any, Any]:
    """Return each group's density. A lone one has the label None."""
    models = data if isinstance(data, Mapping) and data else {None: data}
    if not all(isinstance(model, Density) for model in models.values()):
        models = {
            name: KernelDensity(**settings).fit(data, sample_weight=weights)
            for name, weights in (_members(by).items() if by is not None else [(None, None)])
        }
    elif by is not None or settings:
        raise ValueError("by and the settings of a density are for data, not for a fitted density.")
    for model in models.values():
        model._check_fitted()
        if model.n_features_in_ != n_columns:
            raise ValueError(
                f"This picture takes {counted(n_columns, 'column')}; got "
                f"{model.n_features_in_}. Use density for one, contours for two, or a marginal."
            )
    return dict(models)


def _members(by: Any) -> dict[Any, FloatArray]:
    codes, values, _, is_ordered, _ = coded(Table(by, "by").column(0))
    used = [code for code in np.unique(codes).tolist() if not is_missing(values[code])]
    if len(used) > _MOST_GROUPS:
        raise ValueError(f"by has {len(used):,} groups; a picture can show {_MOST_GROUPS}.")
    return {
        values[at]: 1.0 * (codes == at)
        for at in sorted(used, key=None if is_ordered else values.__getitem__)
    }


class _Line:
    """One column of some densities, on the scale on which it is drawn."""

    def __init__(self, models: Sequence[Any], at: int, limits: Any) -> None:
        first = models[0]
        self.column: Column = first._schema.columns[at]
        self._models, self._at = models, at
        axis = first._support.axes[at] if isinstance(first, KernelDensity) else Axis()
        self.is_log = axis.transform == "log" and axis.low == self.column.zero == 0
        groups = [self.rows(model) for model in models]
        values = np.concatenate(groups)
        if limits is not None:
            self.ends = np.array([self.column.cell(end) for end in limits])
        elif axis.is_periodic and len(models) == 1:
            with warnings.catch_warnings(action="ignore"):
                ends = first.marginal(at).grid(2)[0]
            self.ends = self.column.encode(ends)
        elif axis.is_periodic:
            self.ends = np.array([axis.low, axis.high])
        else:
            self.ends = self._window(
                [np.log(each) if self.is_log else each for each in groups], axis
            )
        if axis.is_periodic:
            values = (values - self.ends[0]) % (axis.high - axis.low) + self.ends[0]
        self.hidden = float(style.beyond(values, self.ends).mean())
        self._period = axis.high - axis.low if axis.is_periodic else None

    def _window(self, groups: list[FloatArray], axis: Axis) -> FloatArray:
        ends = style.joint_window(groups, 0.0)
        if axis.transform is None or self.is_log:
            pad = 3 * max(getattr(m, "bandwidth_", np.zeros(2))[self._at] for m in self._models)
        else:
            pad = 0.2 * np.ptp(ends)
        ends += np.array([-1, 1]) * (pad or 0.05 * np.ptp(ends))
        return np.asarray((np.exp(ends) if self.is_log else ends).clip(axis.low, axis.high))

    def shift(self, model: Any) -> float:
        """Return what takes this model's cells to the first one's. Dates count from their own."""
        own = model._schema.columns[self._at]
        return self.column.cell(own.origin) if own.origin != self.column.origin else 0.0

    def rows(self, model: Any) -> FloatArray:
        """Return the training rows' cells, or for a histogram the edges that have rows between."""
        if isinstance(model, Histogram):
            cells = model._edges[0][np.add.outer(model.occupied_[:, 0], [0, 1]).ravel()]
        elif isinstance(model, KernelDensity):
            cells = model._support.axes[self._at].backward(model._mixture.points[:, self._at])
        else:
            cells = model._distinct.points[:, self._at]
        return np.asarray(cells + self.shift(model))

    def drawn(self, cells: FloatArray) -> AnyArray:
        """Return where rows lie on the axis."""
        if self._period:
            cells = (cells - self.ends[0]) % self._period + self.ends[0]
        return style.in_units(self.column, cells)

    def points(self, count: int) -> FloatArray:
        """Return cells that are evenly spread along the axis."""
        return np.asarray(
            (np.geomspace if self.is_log else np.linspace)(self.ends[0], self.ends[1], count)
        )

    def finish(self, ax: Axes, which: str) -> str:
        """Set up the axis, and return its label."""
        if self.is_log:
            getattr(ax, f"set_{which}scale")("log")
        style.fit_axis(ax, which, self.column, self.ends)
        if self.is_log:
            style.log_ticks(getattr(ax, f"{which}axis"))
        schema = self._models[0]._schema
        return style.name_of(self.column, schema.is_named, "value" * (len(schema.columns) == 1))


def _hidden(*lines: _Line) -> str:
    share = max(line.hidden for line in lines)
    return f"{100 * share:.2g}% of the rows are beyond the axes" * bool(share)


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
    models = _fitted(data, by, settings, 1)
    ax, line, entries = style.axes_for(ax), _Line(list(models.values()), 0, limits), []
    x, peaks = line.points(_CURVE_POINTS), []
    for place, (name, model) in enumerate(models.items()):
        color = style.color(place)
        if isinstance(model, Histogram):
            curve, peak = _draw_bars(ax, line, model, line.shift(model), color, 0.5)
        else:
            heights = model.pdf(Encoded(x[:, None] - line.shift(model))) * (x if line.is_log else 1)
            dashes = style.DASHES[place % len(style.DASHES)] if len(models) > 3 else "-"
            (curve,) = ax.plot(
                style.in_units(line.column, x), heights, color=color, ls=dashes, lw=1.7
            )
            peak = heights[np.isfinite(heights)].max(initial=0.0)
            if not (histogram or bumps) and len(models) <= 4:
                ax.fill_between(
                    style.in_units(line.column, x), heights, color=color, alpha=0.13, lw=0
                )
            if histogram:
                peak = max(peak, _draw_histogram(ax, line, model, color, 0.3 / len(models) ** 0.5))
            if bumps and isinstance(model, KernelDensity):
                _draw_bumps(ax, line, model, x, color)
        peaks.append(peak)
        entries += [(curve, name)] * (name is not None)
    top = max(peaks) or 1.0
    has_rug = [rug and not isinstance(model, Histogram) for model in models.values()]
    step = top * min(0.035, 0.2 / len(models))
    for place, model in enumerate(models.values()):
        if has_rug[place]:
            ticks = line.drawn(thinned(np.sort(line.rows(model)), _MOST_TICKS))
            alpha = float(np.clip(8 / np.sqrt(len(ticks)), 0.2, 0.9))
            ends = -step * (place + 1.1), -step * (place + 0.3)
            ax.vlines(ticks, *ends, color=style.color(place), lw=0.7, alpha=alpha)
    ax.set_ylim(-step * (len(models) + 0.3) * any(has_rug), 1.06 * top)
    ax.set_yticks([t for t in style.round_ticks(7).tick_values(0, top) if 0 <= t <= 1.06 * top])
    per = (
        " (per unit of natural log)"
        if line.is_log
        else " (per second)" * (line.column.kind != "number")
    )
    style.label(ax, line.finish(ax, "x"), f"density{per}")
    is_crowded = sum(len(str(name)) for name in models) > 45
    style.legend(ax, entries, getattr(by, "name", None), "below" if is_crowded else "best")
    style.remark(ax, _hidden(line))
    return ax


def _draw_bars(
    ax: Axes, line: _Line, model: Histogram, shift: float, color: str, alpha: float
) -> tuple[Any, float]:
    edges = model._edges[0] + shift
    heights = model.counts_ / model.counts_.sum() / np.diff(edges)
    x = style.in_units(line.column, np.repeat(np.exp(edges) if line.is_log else edges, 2)[1:-1])
    bars = ax.fill_between(x, np.repeat(heights, 2), color=color, alpha=alpha, lw=0)
    return bars, float(heights.max())


def _draw_histogram(ax: Axes, line: _Line, model: Any, color: str, alpha: float) -> float:
    cells = line.rows(model)
    masses = model._mixture.masses if isinstance(model, KernelDensity) else model._distinct.masses
    if not np.ptp(cells):
        return 0.0
    bars = Histogram().fit(np.log(cells) if line.is_log else cells, sample_weight=masses)
    return _draw_bars(ax, line, bars, 0.0, color, alpha)[1]


def _draw_bumps(ax: Axes, line: _Line, model: KernelDensity, x: FloatArray, color: str) -> None:
    mixture, axis, cells = model._proper("bumps"), model._support.axes[0], x - line.shift(model)
    centers, firsts, back = np.unique(mixture.points[:, 0], True, True)
    masses, some = np.bincount(back, mixture.masses), thinned(np.arange(len(centers)), _MOST_BUMPS)
    widths = mixture.spread.widths[0] * (
        1 if mixture.scales is None else mixture.scales[firsts[some]]
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = (axis.forward(cells)[:, None] - centers[some]) / widths
        slopes = np.exp(axis.log_slope(cells)) * (x if line.is_log else np.ones(len(x)))
        heights = mixture.spread.kernel.pdf(gaps) / widths * masses[some] * slopes[:, None]
    heights[heights < 1e-3 * np.nanmax(heights, axis=0)] = np.nan
    ax.plot(style.in_units(line.column, x), heights, color=color, lw=0.6, alpha=0.7)


def contours(
    data: Any,
    by: Any = None,
    *,
    mass: Sequence[float] | None = None,
    points: bool = True,
    limits: Any = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Draw the density of two columns, as the smallest regions that hold given shares of its mass.

    Parameters
    ----------
    data : table of two columns, a fitted KernelDensity, or a dict of them by label
    by : array-like, optional
        Each row's group.
    mass : sequence of float, optional
        By default 25, 50, 75 and 95%, or for several groups 50 and 90%.
    points : bool
        Whether to draw the rows.
    limits : pair of pairs, optional
    """
    models = _fitted(data, by, settings, 2)
    if not all(isinstance(model, KernelDensity) for model in models.values()):
        raise TypeError("Contours by mass take a KernelDensity.")
    if mass is None:
        mass = (0.25, 0.5, 0.75, 0.95) if len(models) == 1 else (0.5, 0.9)
    shares = np.unique(mass)[::-1]
    if not ((shares > 0) & (shares < 1)).all():
        raise ValueError(f"mass must be between 0 and 1, such as 0.9; got {shares.tolist()}.")
    ax, entries = style.axes_for(ax), []
    lines = [_Line(list(models.values()), at, limits and limits[at]) for at in range(2)]
    sides = [line.points(_MAP_POINTS) for line in lines]
    x, y = (style.in_units(line.column, side) for line, side in zip(lines, sides, strict=True))
    for place, (name, model) in enumerate(models.items()):
        color, (heights, levels) = style.color(place), _map(model, lines, sides, shares)
        for level, share in zip(levels, shares, strict=True):
            if heights.min() < level < heights.max():
                ax.contourf(
                    x,
                    y,
                    heights,
                    [level, np.inf],
                    colors=[color],
                    alpha=0.5 / len(shares) ** 0.9 / len(models) ** 0.5,
                )
                ax.contour(x, y, heights, [level], colors=[color], linewidths=0.9)
            if name is None:
                depth = 1 - (1 - 0.5 / len(shares) ** 0.9) ** (1 + np.sum(shares > share))
                entries.append((Line2D([], [], color=color, lw=7, alpha=depth), f"{share:.0%}"))
        if points:
            some = thinned(np.arange(len(model._mixture.points)), style.MOST_POINTS // len(models))
            places = [line.drawn(line.rows(model)[some]) for line in lines]
            shade = "#333333" if name is None else color
            style.dots(
                ax,
                places[0],
                places[1],
                6 * len(some),
                color=shade,
                marker=style.marker(place),
                linewidths=0,
            )
        if name is not None:
            entries.append((Line2D([], [], color=color, marker=style.marker(place), ms=4), name))
    style.label(ax, lines[0].finish(ax, "x"), lines[1].finish(ax, "y"))
    style.legend(ax, entries, "mass within" if None in models else getattr(by, "name", None))
    held = f"contours hold {' and '.join(f'{share:.0%}' for share in shares[::-1])}"
    style.remark(ax, held * (None not in models), _hidden(*lines))
    return ax


def _map(
    model: KernelDensity, lines: list[_Line], sides: list[FloatArray], shares: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the density on the scales drawn, with y along axis 0, and the levels of the shares."""
    is_log = np.array([line.is_log for line in lines])

    def heights(cells: FloatArray) -> FloatArray:
        return np.asarray(model.pdf(Encoded(cells)) * cells[:, is_log].prod(axis=1))

    shifts = [line.shift(model) for line in lines]
    grid = np.stack(np.meshgrid(*sides), axis=2).reshape(-1, 2) - shifts
    draws = model._support.backward(model._proper("contours").even_draws(14))
    return heights(grid).reshape(len(sides[1]), -1), np.quantile(heights(draws), 1 - shares)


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
        ax = pyplot.subplots(*shape, figsize=size, sharex=True, sharey=True, layout="constrained")[
            1
        ]
    grid = np.reshape(ax, shape)
    with warnings.catch_warnings(action="ignore"):
        models = [[KernelDensity(h, kernel).fit(data) for h in bandwidths] for kernel in kernels]
    line = _Line([models[0][len(bandwidths) // 2]], 0, None)
    limits, tops = line.column.between(line.ends + np.ptp(line.ends) * np.array([-0.1, 0.1])), []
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
