"""Shows smooth curves on a terminal: their figures, and each among its rows."""

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.cli import rulers
from localmethods.cli.curves import Curves, evenly, smoothness
from localmethods.cli.groups import Group, largest, largest_remark
from localmethods.cli.terminal import print_figures, print_lines
from localmethods.text import counted

_MOST_PICTURES = 6
_DETAIL = 4
"""Points of the curve to each character."""


def print_curves(found: Curves) -> None:
    """Print the figures of every group, and draw the largest on common axes."""
    (x_name, y_name), by = found.names, found.by
    print_lines([[f"{y_name} along {x_name}{f' by {by}' if by else ''} ({found.method})"], []])
    figures = [_figures(found, group) for group in found.groups]
    lines = [list(figures[0]), *(list(each.values()) for each in figures)]
    print_figures([line[not by :] for line in lines])
    groups = largest(found.groups, _MOST_PICTURES)
    x_ends, height = found.stretch(groups), 18 if len(groups) == 1 else 10
    y_ends = _y_range(found, groups, x_ends)
    labels = rulers.Ruler(np.linspace(*y_ends, 1024)).sideways(height)
    margin = max(map(len, labels))
    width, marks = rulers.picture_width(margin), "·░█" if rulers.has_blocks() else ".:#"
    for group in groups:
        print_lines([[], [", ".join([str(group.label)] * bool(by) + [y_name])]])
        cells = _cells(found, group, (x_ends, y_ends), (width, height))
        rulers.print_picture(
            labels, ["".join((" " + marks)[at] for at in row) for row in cells[::-1]], margin
        )
    rulers.print_ruler(rulers.Ruler(evenly(*x_ends, 1024)), x_name, width, margin)
    level = 100 * found.request.level
    remarks = [f"{marks[0]} rows, {marks[2]} the curve, {marks[1]} its {level:g}% confidence band."]
    y = np.concatenate([found.y[group.rows] for group in groups])
    if hidden := int(((y < y_ends[0]) | (y > y_ends[1])).sum()):
        remarks.append(f"Above or below the picture: {counted(hidden, 'row')}.")
    if any(group.model.df_ > max(group.n_rows / 5, 20) for group in groups):
        remarks.append(
            "The curve follows the rows closely, as it will if neighbours share their noise, and "
            "the band is then too narrow. For the trend of a time series, set --df or --bandwidth."
        )
    remarks += largest_remark(len(groups), len(found.groups))
    print_lines([[], [" ".join(remarks)]])


def _figures(found: Curves, group: Group) -> dict[str, str]:
    model, errors = group.model, group.model.loo_scores_["rmse"]
    figures = {f"{found.by} ": str(group.label), "rows": f"{group.n_rows:,}"}
    if hasattr(model, "bandwidth_"):
        width, x = model.bandwidth_[0], found.x[group.rows]
        span = np.ptp(x) / np.timedelta64(1, "s") if x.dtype.kind == "M" else np.ptp(x)
        figures["bandwidth"] = (
            "all rows" if width > 3 * span else rulers.quantity(width, x.dtype.kind == "M")
        )
    figures |= dict(smoothness(model))
    model_error, baseline = (rulers.quantity(each, False) for each in errors.values())
    return figures | {"RMS error (baseline)": f"{model_error} ({baseline})"}


def _y_range(
    found: Curves, groups: list[Group], x_ends: tuple[AnyArray, AnyArray]
) -> tuple[float, float]:
    """Return a stretch that holds the curves, and the rows short of distant outliers."""
    y = np.concatenate([found.y[group.rows] for group in groups])
    lower, upper = np.quantile(y, [0.05, 0.95])
    fits = np.concatenate(
        [
            group.model.predict(evenly(*found.stretch([group]), 100).clip(*x_ends))
            for group in groups
        ]
    )
    low = min(max(y.min(), 2 * lower - upper), fits.min())
    high = max(min(y.max(), 2 * upper - lower), fits.max())
    pad = max(high - low, 1e-9 * abs(high)) / 100 or 1.0
    return float(low - pad), float(high + pad)


def _cells(
    found: Curves,
    group: Group,
    ends: tuple[tuple[AnyArray, AnyArray], tuple[float, float]],
    shape: tuple[int, int],
) -> IntArray:
    """Return 1 for a row, 2 for the band and 3 for the curve, from the bottom line up."""
    (left, right), (bottom, top), (width, height) = *ends, shape

    def columns(x: AnyArray) -> FloatArray:
        return np.asarray(np.floor((x - left) / (right - left) * (width - 1e-9)))

    def lines(y: FloatArray) -> FloatArray:
        return np.asarray(np.floor((y - bottom) / (top - bottom) * height))

    cells, levels = np.zeros((height, width), int), np.arange(height)[:, None]
    across, up = columns(found.x[group.rows]), lines(found.y[group.rows])
    is_shown = (across >= 0) & (across < width) & (up >= 0) & (up < height)
    cells[up[is_shown].astype(int), across[is_shown].astype(int)] = 1
    x = evenly(*found.stretch([group]), width * _DETAIL)
    fits = group.model.predict(x)
    lower, upper = group.model.confidence_interval(x, found.request.level).T
    for mark, low, high in (2, lower, upper), (3, fits, fits):
        line, point = np.nonzero((levels >= lines(low)) & (levels <= lines(high)))
        cells[line, columns(x)[point].clip(0, width - 1).astype(int)] = mark
    return cells
