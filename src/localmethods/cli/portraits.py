"""Shows densities on a terminal: their figures, and a curve or a map of each."""

import math
import shutil
import sys
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray
from localmethods.cli.estimating import SECONDS, Estimates, Group, quiet_grid
from localmethods.cli.terminal import counted, print_lines
from localmethods.tables.times import as_time

_MOST_MODES = 5
_MOST_PICTURES = {1: 12, 2: 4}
_MASSES = (0.99, 0.9, 0.75, 0.5, 0.25)
_MARGIN = 10
_DETAIL = 8
"""Points of the density to each character's side, so that no narrow peak falls between two."""


def print_summary(found: Estimates) -> None:
    """Print each group's rows, bandwidth and modes."""
    names = found.rows.columns
    title = f"Density of {' and '.join(names)}" + (f" by {found.by}" if found.by else "")
    lines = [[found.by or "", "rows", "bandwidth", "modes"]]
    for label, n_rows, model in found.groups:
        widths = [
            _width(width, found.rows[name].dtype.is_temporal(), model.transform.get(name))
            for name, width in zip(names, model.bandwidth_, strict=True)
        ]
        modes = model.modes()
        spans = [
            high - low for low, high in map(_ends, found.window([Group(label, n_rows, model)]))
        ]
        texts = [
            ", ".join(_value(each, span / 20) for each, span in zip(mode, spans, strict=True))
            for mode in modes.head(_MOST_MODES).rows()
        ]
        more = f" and {len(modes) - _MOST_MODES} more" * (len(modes) > _MOST_MODES)
        listing = ", ".join(text if len(names) == 1 else f"({text})" for text in texts) + more
        lines.append([str(label), f"{n_rows:,}", ", ".join(widths), listing])
    print_lines([[title], [], *(line[not found.by :] for line in lines)])


def _ends(pair: tuple[Any, Any]) -> AnyArray:
    return np.array([end if isinstance(end, float) else as_time(end) for end in pair])


def _number(value: float, detail: float) -> str:
    """Return a number with enough digits to show about a hundredth of ``detail``."""
    digits = 2 - math.floor(math.log10(detail))
    value = round(value, digits) + 0.0
    if -9 <= digits <= 9 and abs(value) < 1e15:
        return f"{value:.{max(digits, 0)}f}"
    return f"{value:.{min(max(digits + math.floor(math.log10(abs(value) or detail)) + 1, 1), 17)}g}"


def _width(width: float, is_time: bool, transform: str | None) -> str:
    if transform or not is_time:
        return _number(width, width) + f" (on the {transform} scale)" * bool(transform)
    unit = next((unit for unit, length in SECONDS.items() if width >= length), "s")
    return f"{_number(width / SECONDS[unit], width / SECONDS[unit])} {unit}"


def _value(value: Any, detail: Any) -> str:
    if isinstance(value, float):
        return _number(value, 10 * float(detail))
    value, seconds = as_time(value), detail / np.timedelta64(1, "s")
    unit: Any = "D" if seconds > 86400 else "m" if seconds > 120 else "s" if seconds > 1 else "ms"
    return str(np.datetime_as_string(value, unit)).replace("T", " ")


def print_portraits(found: Estimates) -> None:
    """Draw the largest groups, on common axes."""
    names = found.rows.columns
    largest = sorted(found.groups, key=lambda group: -group.n_rows)[: _MOST_PICTURES[len(names)]]
    groups = [group for group in found.groups if group in largest]
    window = found.window(groups)
    width = max(min(shutil.get_terminal_size().columns, 110) - _MARGIN - 2, 20)
    is_rich = (sys.stdout.encoding or "").lower().startswith("utf")
    draw = _curves if len(names) == 1 else _maps
    for group, picture in zip(groups, draw(groups, window, width, is_rich), strict=True):
        heading = [str(group.label)] if found.by else []
        print_lines([[], *([[", ".join(heading + names[1:])]] if heading or names[1:] else [])])
        print("\n".join(f"{label:>{_MARGIN}} |{row}".rstrip() for label, row in picture))
        if len(names) == 2 or group is groups[-1]:
            print("\n".join(" " * (_MARGIN + 1) + line for line in _ruler(_ends(window[0]), width)))
            print_lines([[" " * (_MARGIN + 2) + names[0]]])
    remarks = _remarks(found, groups, window, is_rich)
    print_lines([[], [" ".join(remarks)]] if remarks else [])


def _remarks(found: Estimates, groups: list[Group], window: list[Any], is_rich: bool) -> list[str]:
    remarks = []
    if len(window) == 2:
        shades = zip(_shades(is_rich)[1:], _MASSES, strict=True)
        key = ", ".join(f"{shade} {mass:.0%}" for shade, mass in shades)
        remarks.append(f"The mass within each shade: {key}.")
    for name, ends in zip(found.rows.columns, window, strict=True):
        if name not in groups[0].model.period:
            shown = min(np.ptp(each.model.marginal(name).cdf(_ends(ends))) for each in groups)
            if shown < 0.9995:
                remarks.append(
                    f"Up to {1 - shown:.1%} of the mass lies beyond this stretch of {name}; "
                    "--limits sets it."
                )
    if len(groups) < len(found.groups):
        remarks.append(
            f"Drawn: the largest {len(groups)} of {counted(len(found.groups), 'group')}."
        )
    return remarks


def _shades(is_rich: bool) -> str:
    return " ·░▒▓█" if is_rich else " .:+*#"


def _curves(
    groups: list[Group], window: list[Any], width: int, is_rich: bool
) -> list[list[tuple[str, str]]]:
    blocks, height = " ▁▂▃▄▅▆▇█" if is_rich else " ___--###", max(12 // len(groups), 3)
    grids = [quiet_grid(group.model, width * _DETAIL**2, window)[1] for group in groups]
    curves = np.reshape(grids, (len(groups), width, -1)).max(axis=2)
    peak = curves.max() or 1.0
    pictures = []
    for curve in np.rint(curves / peak * 8 * height).astype(int):
        rows = [
            "".join(blocks[level] for level in (curve - 8 * row).clip(0, 8))
            for row in range(height)
        ]
        labels = [f"{peak:.3g}", *[""] * (height - 2), "0"]
        pictures.append(list(zip(labels, rows[::-1], strict=True)))
    return pictures


def _maps(
    groups: list[Group], window: list[Any], width: int, is_rich: bool
) -> list[list[tuple[str, str]]]:
    height, ends = 20 if len(groups) == 1 else 12, _ends(window[1])
    labels = [""] * height
    for share, text in _ticks(ends, height // 3):
        labels[min(int(share * height), height - 1)] = (
            text[-_MARGIN:] if len(text) > 17 else text[:_MARGIN]
        )
    pictures = []
    for group in groups:
        values = quiet_grid(group.model, [width * _DETAIL // 2, height * _DETAIL], window)[1]
        cells = values.reshape(width, -1, height, _DETAIL).mean(axis=(1, 3))
        descending = np.sort(cells, axis=None)[::-1]
        enclosed = np.cumsum(descending)
        levels = descending[np.searchsorted(enclosed, np.multiply(_MASSES, enclosed[-1]))]
        shades = np.searchsorted(np.maximum(levels, 1e-300), cells.T, side="right")
        rows = ["".join(_shades(is_rich)[shade] for shade in row) for row in shades]
        pictures.append(list(zip(labels, rows, strict=True))[::-1])
    return pictures


def _ticks(ends: AnyArray, most: int) -> list[tuple[float, str]]:
    """Return round values, each with how far along it lies."""
    low, high = ends
    if ends.dtype.kind != "f":
        shares: FloatArray = np.linspace(0, 1, max(most // 2, 2) + 1)
        return [(share, _value(low + (high - low) * share, (high - low) / 20)) for share in shares]
    least = (high - low) / most
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    values = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
    return [((value - low) / (high - low), _number(value, step * 100)) for value in values]


def _ruler(ends: AnyArray, width: int) -> list[str]:
    marks, labels = ["-"] * width, ""
    for share, text in _ticks(ends, width // 8):
        place = min(int(share * width), width - 1)
        start = min(max(place + 1 - len(text) // 2, 0), width + 1 - len(text))
        if start > len(labels) or not labels:
            marks[place], labels = "+", labels.ljust(start) + text
    return ["+" + "".join(marks), labels]
