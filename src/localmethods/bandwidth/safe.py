"""The default bandwidth for one column: Sheather and Jones's, made safe.

Left alone it takes rounding and point masses for sharp peaks, and collapses onto them.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.plug_in import sheather_jones

ROUNDING_FLOOR = 0.6
"""The least bandwidth, in rounding steps, at which the steps leave no ripple."""

_POINT_MASSES = 3
_CHANCE_COPIES = 4.0
_FREQUENT_SHARE = 0.8
_GAPS_SEEN = 10_000
_FEW_ROWS = 10
_WIDEST_GAP = 10


class Untied(NamedTuple):
    """A line without the ties that would mislead a selector, and the step it was rounded to."""

    line: Line
    step: float
    """The usual gap between the frequent values, or 0 if most values occur once."""
    is_regular: bool
    """Whether those values lie on a lattice of that step."""


def _capped(line: Line, most: float) -> Line:
    counts = line.distinct.counts
    if counts.max() <= most:
        return line
    capped = line.distinct._replace(counts=np.minimum(counts, most))
    return Line(capped, line.fold) if capped.size >= 1.5 else line


def untied(line: Line) -> Untied:
    """Find how a line was rounded, and take the excess off its point masses."""
    counts = line.distinct.counts
    if not counts.strides[0] and counts[0] == 1:
        return Untied(line, 0.0, False)
    is_tied = counts > 1
    tied, n_single = counts[is_tied], len(counts) - np.count_nonzero(is_tied)
    most = np.inf
    if len(counts) > _POINT_MASSES:
        most = 2 * (np.sort(tied)[-1 - _POINT_MASSES] if len(tied) > _POINT_MASSES else 1.0)
    np.minimum(tied, most, out=tied)
    total = tied.sum() + n_single
    if len(tied) < 2 or tied.sum() <= total / 2:
        return Untied(_capped(line, _CHANCE_COPIES), 0.0, False)
    is_frequent = tied >= _least_frequent(tied, _FREQUENT_SHARE * total)
    step, is_regular = _usual_gap(line.values[is_tied][is_frequent], tied[is_frequent])
    line = _capped(line, most)
    # Repeats of values that are not rounded, as in a price list, tell no more than one row each.
    return Untied(line if is_regular else Line(line.distinct.once(), line.fold), step, is_regular)


def _least_frequent(counts: FloatArray, rows: float) -> float:
    """Return the least count among the commonest values, two or more, that hold so many rows."""
    descending = np.sort(counts)[::-1]
    return float(descending[np.searchsorted(np.cumsum(descending), rows).clip(1, len(counts) - 1)])


def _usual_gap(values: FloatArray, counts: FloatArray) -> tuple[float, bool]:
    stride = len(values) // _GAPS_SEEN + 1
    gaps = values[1::stride] - values[:-1:stride]
    weights = np.minimum(counts[1::stride], counts[:-1:stride])
    order = np.argsort(gaps)
    step = gaps[order[np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]]
    multiples = gaps / step
    is_whole = abs(multiples - np.maximum(np.rint(multiples), 1)) < 0.1
    return float(step), bool(weights @ is_whole >= 0.6 * weights.sum())


def safe_bandwidth(column: Untied) -> float:
    """Return the bandwidth for a Gaussian kernel."""
    line, least = column.line, ROUNDING_FLOOR * column.step
    if line.size < _FEW_ROWS:
        least = max(least, rule_of_thumb(line, 0.9))
    width = sheather_jones(line, least)
    while closer := closed_up(line, width):
        line, width = closer, sheather_jones(closer, least)
    return width


def closed_up(line: Line, width: float) -> Line | None:
    """Return the line with the gaps that dwarf this width narrowed, if that halves its spread.

    A selector's pilots follow the overall spread, which says nothing of distant clusters.
    """
    widest = _WIDEST_GAP * width
    rough = line.values[:: max(1, len(line.values) // 2**12)]
    middle = (rough[1:] > line.quartiles[0]) & (rough[:-1] < line.quartiles[2])
    if line.size < _FEW_ROWS or not (np.diff(rough)[middle] > widest).any():
        return None
    values = np.append(0.0, np.cumsum(np.minimum(np.diff(line.values), widest)))
    closer = Line(line.distinct._replace(points=values[:, None]))
    return closer if closer.scale() < line.scale() / 2 else None


def rule_of_thumb(line: Line, factor: float) -> float:
    """Return R's ``bw.nrd0`` for a factor of 0.9, and ``bw.nrd`` for 1.06."""
    return float(factor * line.scale(1.34) * line.size**-0.2)
