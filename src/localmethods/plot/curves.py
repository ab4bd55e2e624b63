"""Smooth curves among their rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from localmethods.arrays import thinned
from localmethods.plot import style
from localmethods.tables.schema import Encoded

_POINTS = 400


def smooth(
    model: Any,
    *,
    level: float = 0.95,
    prediction: bool | None = None,
    points: bool = True,
    limits: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regression on one column, with its bands.

    Parameters
    ----------
    model : fitted smoother or regressor, or a dict of them by label
    level : float, default=0.95
        The coverage of the band for the curve, and of that for new rows.
    prediction : bool, optional
        Whether to draw the band for new rows. By default it is drawn for a single curve.
    points : bool
        Whether to draw the rows.
    limits : pair, optional
        The stretch of x.
    """
    models = dict(model) if isinstance(model, Mapping) else {None: model}
    for each in models.values():
        _check(each)
    heading = next(iter(models.values()))._training.heading
    column, ax = heading.schema.columns[0], style.axes_for(ax)
    # Each model counts dates from its own first.
    origins = [each._training.heading.schema.columns[0].origin for each in models.values()]
    shifts = [column.cell(origin) if origin != column.origin else 0.0 for origin in origins]
    blocks = [each._training.block() for each in models.values()]
    xs = [block.cells[:, 0] + shift for block, shift in zip(blocks, shifts, strict=True)]
    x, y = np.concatenate(xs), np.concatenate([block.targets[:, 0] for block in blocks])
    x_ends = (
        style.joint_window(xs, 0.02)
        if limits is None
        else np.array([column.cell(e) for e in limits])
    )
    y_ends = style.joint_window(
        b.targets[~style.beyond(own, x_ends), 0] for b, own in zip(blocks, xs, strict=True)
    )
    entries: list[tuple[Any, Any]] = []
    has_prediction = len(models) == 1 if prediction is None else prediction
    for place, (name, each) in enumerate(models.items()):
        color, own = style.color(place), xs[place]
        if points:
            some = thinned(np.arange(len(own)), max(style.MOST_POINTS * len(own) // len(x), 1))
            look = {"color": style.GREY if name is None else color, "marker": style.marker(place)}
            style.dots(
                ax,
                style.in_units(column, own[some]),
                blocks[place].targets[some, 0],
                len(x),
                alpha=0.45,
                **look,
            )
        ends = x_ends if limits is not None else np.clip([np.nanmin(own), np.nanmax(own)], *x_ends)
        cells = np.linspace(ends[0], ends[1], _POINTS)
        queries, places = Encoded(cells[:, None] - shifts[place]), style.in_units(column, cells)
        fits = each.predict(queries).ravel()
        ax.plot(places, fits, color=color, lw=1.9, zorder=4)
        y_ends = np.array([np.nanmin([y_ends[0], *fits]), np.nanmax([y_ends[1], *fits])])
        if hasattr(each, "confidence_interval") and each._loss is None:
            bounds = each.confidence_interval(queries, level).reshape(-1, 2).T
            ax.fill_between(places, *bounds, color=color, alpha=0.3, lw=0, zorder=3)
            entries += [
                (Patch(color=color, alpha=0.3, lw=0), f"{100 * level:g}% band for the curve")
            ] * (name is None)
        if has_prediction:
            bounds = each.predict_interval(queries, level).reshape(-1, 2)
            lines = ax.plot(places, bounds, color=color, lw=0.8, ls="--", zorder=3)
            entries += [(lines[0], f"{100 * level:g}% band for new rows")] * (
                name is None and bool(np.isfinite(bounds).any())
            )
        if name is not None:
            entries.append((Line2D([], [], color=color, marker=style.marker(place), ms=4), name))
    style.fit_axis(ax, "x", column, x_ends)
    ax.set_ylim(*(y_ends + np.ptp(y_ends) * 0.08 * has_prediction * np.array([-1, 1])))
    style.plain_ticks(ax, "y")
    style.label(
        ax, style.name_of(column, heading.schema.is_named, "x"), style.text(heading.target_names[0])
    )
    style.legend(ax, entries, place="below")
    hidden = (style.beyond(x, x_ends) | style.beyond(y, np.array(ax.get_ylim()))).sum()
    bands = f"{100 * level:g}% bands for the curves" * (None not in models)
    style.remark(ax, bands, style.left_out(hidden, len(x)) * points)
    return ax


def _check(model: Any) -> None:
    if not hasattr(model, "predict_interval"):
        raise TypeError(f"This picture takes a fitted regressor; got a {type(model).__name__}.")
    model._check_fitted()
    heading = model._training.heading
    if len(heading.target_names) > 1 or heading.schema.is_scalable.tolist() != [True]:
        raise ValueError(
            "This picture takes one column of numbers or dates, and one target. For two columns, "
            "use decision_regions."
        )
