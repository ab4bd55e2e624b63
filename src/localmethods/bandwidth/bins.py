"""The rules for a histogram's bins."""

import math

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.plug_in import two_stage_roughness
from localmethods.bandwidth.safe import untied

RULES = ("auto", "sturges", "scott", "fd", "wand", "cv")
MOST_BINS = 100_000
"""The most that a rule makes in one column."""

_MOST_EQUAL_BINS = 1000


def edges_by_rule(
    line: Line,
    rule: str,
    low: float,
    high: float,
    is_fixed: tuple[bool, bool],
    n_columns: int,
) -> FloatArray:
    """Return the edges for a column between two ends. A fixed end is itself an edge."""
    # Bins widen with the columns, as Scott's rule says for normal rows.
    widening = line.size ** (1 / 3 - 1 / (n_columns + 2))
    step = 0.0
    if rule == "auto":
        column = untied(line)
        step = column.step * column.is_regular
        chosen = column.width(lambda each: max(_wand(each), column.step), _freedman_diaconis)
        # Scott's width is about the most that any density calls for, point masses and all.
        width = max(max(min(chosen, 1.07 * _scott(line)), column.step) * widening, column.step)
    elif rule == "sturges":
        return np.linspace(low, high, math.ceil(math.log2(line.size) + 1 - 1e-9) + 1)
    elif rule == "cv":
        width = _cross_validated(line, low, high, widening)
    else:
        width = {"scott": _scott, "fd": _freedman_diaconis, "wand": _wand}[rule](line) * widening
    if step:
        # Every bin must hold as many of the rounded values as every other.
        width = max(1, round(width / step)) * step
        low, high = low - step / 2 * (not is_fixed[0]), high + step / 2 * (not is_fixed[1])
    count = max(1.0, float(np.ceil((high - low) / width * (1 - 1e-12) - 1e-6 * bool(step))))
    if count > min(max(_MOST_EQUAL_BINS, len(line.values) / 10), MOST_BINS):
        return _around_values(
            line, low, high, width, line.quartiles[1] if not step else _on_step(line, step)
        )
    if step:
        return _stepped(line, low, high, width, step, is_fixed)
    spare = (count * width - (high - low)) / 2 if rule == "wand" and not any(is_fixed) else 0.0
    return np.linspace(low - max(spare, 0.0), high + max(spare, 0.0), int(count) + 1)


def _on_step(line: Line, step: float) -> float:
    """Return a place halfway between two of the rounded values."""
    return float(line.values[line.distinct.counts.argmax()] - step / 2)


def _stepped(
    line: Line, low: float, high: float, width: float, step: float, is_fixed: tuple[bool, bool]
) -> FloatArray:
    anchor = _on_step(line, step)
    first = anchor + step * math.floor((low - anchor) / step + 1e-6)
    count = max(1, math.ceil((high - first) / width - 1e-6))
    edges = np.linspace(first, first + count * width, count + 1)
    edges[0], edges[-1] = low if is_fixed[0] else edges[0], high if is_fixed[1] else edges[-1]
    return edges


def _around_values(line: Line, low: float, high: float, width: float, anchor: float) -> FloatArray:
    """Return bins of this width where there are values, and one bin for each empty stretch."""
    while True:
        bins = np.floor((line.values - anchor) / width)
        bins = bins[np.append(True, bins[1:] > bins[:-1])]
        edges = np.union1d(anchor + bins * width, anchor + (bins + 1) * width)
        if len(edges) < MOST_BINS:
            break
        width *= 2
    # Far out, a bin may be narrower than floats can tell.
    first, last = np.nextafter(line.values[[0, -1]], [np.inf, -np.inf])
    inner = edges[(edges > low) & (edges < high)]
    is_lost = np.array([first, last]) + width == [first, last]
    return np.unique([low, *inner, *np.array([first, last])[is_lost], high])


def _scott(line: Line) -> float:
    return float(3.5 * line.sd * line.size ** (-1 / 3))


def _freedman_diaconis(line: Line) -> float:
    return float(2 * line.iqr * line.size ** (-1 / 3)) or _scott(line)


def _wand(line: Line) -> float:
    slope = two_stage_roughness(line, 2)
    return float(line.scale() * (6 / (slope * line.size)) ** (1 / 3))


def _cross_validated(line: Line, low: float, high: float, widening: float) -> float:
    """Return the width of the equal bins with the least estimated squared error (Rudemo)."""
    finest = max(_freedman_diaconis(line) / 8, untied(line).step, (high - low) / MOST_BINS)
    most = max(1, int(min((high - low) / finest, len(line.values))))
    counts = np.unique([*range(1, min(most, 200) + 1), *np.geomspace(1, most, 200).round()])
    below, own = np.append(0.0, np.cumsum(line.masses)), 1 / line.size

    def risk(count: float) -> float:
        inner = np.linspace(low, high, int(count) + 1)[1:-1]
        masses = np.diff(below[np.searchsorted(line.values, inner)], prepend=0.0, append=1.0)
        squares = float(masses @ masses)
        return count * (squares - 2 * (squares - own) / (1 - own))

    return float((high - low) / min(counts, key=risk) * widening)
