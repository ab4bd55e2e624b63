"""Shows densities on a terminal: their figures, and a curve or a map of each."""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.cli import rulers
from localmethods.cli.estimating import Estimates, quiet_grid
from localmethods.cli.groups import Group, largest, largest_remark
from localmethods.cli.terminal import print_figures, print_lines

_MOST_MODES = 5
_MOST_PICTURES = {1: 12, 2: 4}
_MASSES = (0.99, 0.9, 0.75, 0.5, 0.25)
_CURVE_MARGIN = 9
_DETAIL = 8
"""Points of the density to each character's side, so that no narrow peak falls between two."""


def print_densities(found: Estimates) -> None:
    """Print the figures of every group, and draw the largest."""
    _print_summary(found)
    _print_pictures(found)


def _ruler(group: Group, name: str, ends: tuple[Any, Any]) -> rulers.Ruler:
    marginal = group.model.marginal(name)
    turn = marginal.ppf([0, 1]) if name in group.model.period else None
    return rulers.Ruler(quiet_grid(marginal, 1024, ends)[0], turn)


def _print_summary(found: Estimates) -> None:
    """Print each group's rows, bandwidth and modes."""
    names = found.rows.columns
    title = f"Density of {' and '.join(names)}" + (f" by {found.by}" if found.by else "")
    lines = [[found.by or "", "rows", "bandwidth", "modes"]]
    for group in found.groups:
        model, modes = group.model, group.model.modes()
        widths = [
            _width(width, found.rows[name].dtype.is_temporal(), model.transform.get(name))
            for name, width in zip(names, model.bandwidth_, strict=True)
        ]
        axes = [_ruler(group, *each) for each in zip(names, found.window([group]), strict=True)]
        texts = [
            ", ".join(axis.label(value) for axis, value in zip(axes, mode, strict=True))
            for mode in modes.head(_MOST_MODES).rows()
        ]
        more = f" and {len(modes) - _MOST_MODES} more" * (len(modes) > _MOST_MODES)
        listing = ", ".join(text if len(names) == 1 else f"({text})" for text in texts) + more
        lines.append([str(group.label), f"{group.n_rows:,}", ", ".join(widths), listing])
    print_lines([[title], []])
    print_figures([line[not found.by :] for line in lines])


def _width(width: float, is_time: bool, transform: str | None) -> str:
    scale = f" (on the {transform} scale)" if transform else ""
    return rulers.quantity(width, is_time and not transform) + scale


def _print_pictures(found: Estimates) -> None:
    """Draw the largest groups, on common axes."""
    names = found.rows.columns
    groups = largest(found.groups, _MOST_PICTURES[len(names)])
    window = found.window(groups)
    axes = [_ruler(groups[0], *each) for each in zip(names, window, strict=True)]
    if len(names) == 1:
        margin = _CURVE_MARGIN
        labels, pictures = _curves(groups, window, rulers.picture_width(margin))
    else:
        labels = axes[1].sideways(20 if len(groups) == 1 else 12)
        margin = max(map(len, labels))
        pictures = [
            _map(each, window, rulers.picture_width(margin), len(labels)) for each in groups
        ]
    for group, picture in zip(groups, pictures, strict=True):
        heading = ", ".join([str(group.label)] * bool(found.by) + names[1:])
        print_lines([[], [heading]] if heading else [[]])
        rulers.print_picture(labels, picture, margin)
        if len(names) == 2 or group is groups[-1]:
            rulers.print_ruler(axes[0], names[0], len(picture[0]), margin)
    remarks = _remarks(found, groups, axes)
    print_lines([[], [" ".join(remarks)]] if remarks else [])


def _remarks(found: Estimates, groups: list[Group], axes: list[rulers.Ruler]) -> list[str]:
    remarks, model = [], groups[0].model
    if len(axes) == 2:
        key = ", ".join(f"{s} {mass:.0%}" for s, mass in zip(_shades()[1:], _MASSES, strict=True))
        remarks.append(f"The mass within each shade: {key}.")
    for name, (points, _) in zip(found.rows.columns, axes, strict=True):
        if name in model.transform:
            remarks.append(f"Drawn as a density on the {model.transform[name]} scale of {name}.")
        if name not in model.period:
            shown = min(np.ptp(each.model.marginal(name).cdf(points[[0, -1]])) for each in groups)
            if shown < 0.9995:
                remarks.append(
                    f"Up to {1 - shown:.1%} of the mass lies beyond this stretch of {name}; "
                    "--limits sets it."
                )
    if model.transform:
        remarks.append("The modes are those on the original scale, and not the peaks drawn.")
    remarks += largest_remark(len(groups), len(found.groups))
    return remarks


def _heights(group: Group, sizes: list[int], window: list[Any]) -> FloatArray:
    """Return the density on a grid, and on a transformed axis times the spacing of its points."""
    axes, values = quiet_grid(group.model, sizes, window)
    for at, name in enumerate(group.model.feature_names_in_):
        if name in group.model.transform:
            points = axes[at] if len(sizes) > 1 else axes
            np.moveaxis(values, at, -1)[:] *= np.gradient((points - points[0]) / np.ptp(points))
    return values


def _shades() -> str:
    return " ·░▒▓█" if rulers.has_blocks() else " .:+*#"


def _curves(
    groups: list[Group], window: list[Any], width: int
) -> tuple[list[str], list[list[str]]]:
    blocks, height = " ▁▂▃▄▅▆▇█" if rulers.has_blocks() else " ___--###", max(12 // len(groups), 3)
    grids = [_heights(group, [width * _DETAIL**2], window) for group in groups]
    curves = np.reshape(grids, (len(groups), width, -1)).max(axis=2)
    peak = curves.max() or 1.0
    pictures = [
        ["".join(blocks[n] for n in (curve - 8 * row).clip(0, 8)) for row in range(height)[::-1]]
        for curve in np.rint(curves / peak * 8 * height).astype(int)
    ]
    return ["" if groups[0].model.transform else f"{peak:.3g}", *[""] * (height - 2), "0"], pictures


def _map(group: Group, window: list[Any], width: int, height: int) -> list[str]:
    values = _heights(group, [width * _DETAIL // 2, height * _DETAIL], window)
    cells = values.reshape(width, -1, height, _DETAIL).mean(axis=(1, 3))
    descending = np.sort(cells, axis=None)[::-1]
    enclosed = np.cumsum(descending)
    levels = descending[np.searchsorted(enclosed, np.multiply(_MASSES, enclosed[-1]))]
    shades = np.searchsorted(np.maximum(levels, 1e-300), cells.T, side="right")
    return ["".join(_shades()[shade] for shade in row) for row in shades[::-1]]
