"""The default bandwidth for one column: Sheather and Jones's, made safe.

Left alone it takes rounding and point masses for sharp peaks, and collapses onto them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.plug_in import sheather_jones

ROUNDING_FLOOR = 0.6
"""The least bandwidth, in rounding steps, at which the steps leave no ripple."""
CHANCE_COPIES = 4.0
"""So many rows may share a value without being a point mass."""

_POINT_MASSES = 3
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
    is_heaped: bool = False
    """Whether they are heaped on none, as the prices in a list, or round wages, do."""

    def width(self, select: Callable[[Line], float], reference: Callable[[Line], float]) -> float:
        """Return what a selector chooses, given a rule of thumb that heaps do not mislead."""

        def close(line: Line) -> float:
            width = select(line)
            while closer := _closed_up(line, width):
                line, width = closer, select(closer)
            return width

        line, width = self.line, close(self.line)
        if not self.is_heaped:
            return width
        # Counting each heap as one row overstates the noise, as counting every row understates it.
        return max(width, min(close(Line(line.distinct.once(), line.fold)), reference(line)))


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
    tied, n_single = counts[is_tied], counts.sum(where=~is_tied)
    most = np.inf
    if len(counts) > _POINT_MASSES:
        most = 2 * (np.sort(tied)[-1 - _POINT_MASSES] if len(tied) > _POINT_MASSES else 1.0)
    np.minimum(tied, most, out=tied)
    total = tied.sum() + n_single
    if len(tied) < 2 or tied.sum() <= total / 2:
        return Untied(_capped(line, CHANCE_COPIES), 0.0, False)
    is_frequent = tied >= _least_frequent(tied, _FREQUENT_SHARE * total)
    frequent, counts = np.flatnonzero(is_tied)[is_frequent], tied[is_frequent]
    stride = len(frequent) // _GAPS_SEEN + 1
    gaps = line.values[frequent[1::stride]] - line.values[frequent[:-1:stride]]
    weights = np.minimum(counts[1::stride], counts[:-1:stride])
    line, usual = _capped(line, most), _quantile(gaps, weights, 0.5)
    # Where values are tied only by chance, many points of their lattice are empty.
    is_sparse = _quantile(counts[::stride], counts[::stride], 0.5) <= CHANCE_COPIES
    for step in [usual, _quantile(gaps, weights, 0.05)][: 1 + is_sparse]:
        multiples = gaps / step
        if _mostly(abs(multiples - np.maximum(np.rint(multiples), 1)) < 0.1, weights):
            return Untied(line, step, True)
    if warped := _warped_step(line.values, frequent[::stride], counts[::stride]):
        return Untied(line, warped, False)
    return Untied(line, _quantile(gaps, weights, 0.25), False, is_heaped=not is_sparse)


def _least_frequent(counts: FloatArray, rows: float) -> float:
    """Return the least count among the commonest values, two or more, that hold so many rows."""
    descending = np.sort(counts)[::-1]
    return float(descending[np.searchsorted(np.cumsum(descending), rows).clip(1, len(counts) - 1)])


def _quantile(values: FloatArray, weights: FloatArray, level: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.searchsorted(np.cumsum(weights[order]), level * weights.sum())]])


def _mostly(is_so: BoolArray, weights: FloatArray) -> bool:
    return bool(weights @ is_so >= 0.6 * weights.sum() > 0)


def _warped_step(values: FloatArray, frequent: IntArray, counts: FloatArray) -> float:
    """Return a wide step of a lattice that a transform has stretched, or 0 if there is none."""
    before = values[frequent] - values[np.maximum(frequent - 1, 0)]
    after = values[np.minimum(frequent + 1, len(values) - 1)] - values[frequent]
    narrower, wider = np.minimum(before, after), np.maximum(before, after)
    is_inner = narrower > 0
    if not _mostly((wider < 1.75 * narrower)[is_inner], counts[is_inner]):
        return 0.0
    return _quantile(np.where(is_inner, narrower, wider), counts, 0.95)


def safe_bandwidth(column: Untied) -> float:
    """Return the bandwidth for a Gaussian kernel."""
    line, least = column.line, ROUNDING_FLOOR * column.step
    if line.size < _FEW_ROWS:
        least = max(least, rule_of_thumb(line, 0.9))
    return column.width(partial(sheather_jones, least=least), partial(rule_of_thumb, factor=1.06))


def _closed_up(line: Line, width: float) -> Line | None:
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
