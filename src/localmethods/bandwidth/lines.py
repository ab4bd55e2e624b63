"""One column of distinct values with weights: its spread, and the pairs of its values."""

import math
from functools import cached_property

import numpy as np
from scipy.special import eval_hermitenorm

from localmethods.arrays import FloatArray, frozen, strided
from localmethods.engine.binning import SPLINE_VARIANCE
from localmethods.engine.lags import Occupied, add_lags, bin_sorted
from localmethods.sums.folds import Fold
from localmethods.tables.observations import Distinct

NORMAL_IQR = 1.349
_REACH = 9
_LEAST_NOISE = 0.01
_OPEN = Fold()


class Line:
    """A column that is not constant.

    Attributes
    ----------
    values : ndarray
        The distinct values, ascending.
    size : float
        The effective number of rows.
    """

    def __init__(self, distinct: Distinct, fold: Fold = _OPEN) -> None:
        self.distinct, self.fold = distinct, fold
        self.values, self.size = distinct.points[:, 0], distinct.size

    @cached_property
    def masses(self) -> FloatArray:
        """Each value's share of the weight."""
        return self.distinct.masses

    @cached_property
    def sd(self) -> float:
        """The standard deviation, dividing by n − 1."""
        values, masses = self.values, self.masses
        center, unit = values[len(values) // 2], values[-1] / 2 - values[0] / 2
        first = second = 0.0
        for start in range(0, len(values), 2**15):
            # Measured against the range, the squares can neither overflow nor all vanish.
            scores = (values[start : start + 2**15] - center) * (1 / unit)
            weighted = scores * masses[start : start + 2**15]
            first, second = first + weighted.sum(), second + np.einsum("i,i", weighted, scores)
        return float(unit * math.sqrt((second - first * first) * self.size / (self.size - 1)))

    def quantiles(self, *levels: float) -> list[float]:
        """Return NumPy's default quantiles: the mean value over a span of one row's weight."""
        values, masses, results = self.values, self.masses, []
        ends = np.cumsum(masses) if masses.strides[0] else None
        for level in levels:
            span = np.array([0.0, 1 / self.size]) + level * (1 - 1 / self.size)
            first, last = span // masses[0] if ends is None else np.searchsorted(ends, span)
            near = np.arange(int(first), int(last) + 1).clip(max=len(values) - 1)
            stops = (near + 1) * masses[0] if ends is None else ends[near]
            overlaps = np.diff(np.append(span[0], stops.clip(*span)))
            # A sliver is rounding, and would let a distant outlier in.
            overlaps[overlaps < 1e-7 / self.size] = 0.0
            base = values[near[overlaps.argmax()]]
            results.append(float(base + overlaps @ (values[near] - base) / (overlaps.sum() or 1.0)))
        return results

    @cached_property
    def quartiles(self) -> list[float]:
        return self.quantiles(0.25, 0.5, 0.75)

    @property
    def iqr(self) -> float:
        """The interquartile range, or 0 if it is only rounding."""
        lower, median, upper = self.quartiles
        return upper - lower if upper - lower > 64 * math.ulp(median) else 0.0

    def scale(self, normal_iqr: float = NORMAL_IQR) -> float:
        """Return the standard deviation, or the one that the quartiles imply if that is less."""
        return min(self.sd, self.iqr / normal_iqr or math.inf)


class Lags:
    """The weight of pairs at each multiple of a step apart."""

    def __init__(self, weights: FloatArray, step: float) -> None:
        self._weights, self._step = weights, step
        self._distances = np.arange(len(weights)) * step

    def functional(self, order: int, width: float) -> float:
        """Return the mean, over all pairs, of this derivative of a normal density of their gap."""
        # Binning both ends has already spread each gap a little.
        width = math.sqrt(width**2 - 2 * SPLINE_VARIANCE * self._step**2)
        count = int(_REACH * width / self._step)
        gaps = self._distances[:count] / width
        heights = eval_hermitenorm(order, gaps) * np.exp(-0.5 * gaps * gaps)
        return float(self._weights[:count] @ heights) * _normal_peak(order, width)

    @staticmethod
    def at_zero(order: int, width: float) -> float:
        """Return what a row paired with itself gives."""
        return float(eval_hermitenorm(order, 0.0)) * _normal_peak(order, width)


def _normal_peak(order: int, width: float) -> float:
    return math.exp(-(order + 1) * math.log(width)) / math.sqrt(2 * math.pi)


class Pairs:
    """All pairs of a line's values, each with itself too, and with the images of a fold.

    Widths are in units of ``unit``. A width is served by a lattice with at least ``fineness`` steps
    to it, which also serves widths up to ``stretch`` times as great.
    """

    def __init__(self, line: Line, unit: float, fineness: int = 12, stretch: float = 1.0) -> None:
        self.line, self.unit, self._fineness = line, unit, fineness
        self._n_lags = math.ceil(4 * fineness * stretch * _REACH)
        self._lags: dict[int, Lags] = {}
        # The steps are powers of 4 times this, so that a fold's images fall on the lattice.
        self._base = line.fold.width / unit if line.fold.width < math.inf else 1.0

    def roughness(self, order: int, width: float) -> float:
        """Estimate the integrated square of the density's derivative of half this order."""
        # A kernel longer than a folded column is flat on it.
        width = min(width, self.line.fold.width / self.unit)
        # Evenly spaced values on a folded column give only rounding, where any sample gives more.
        least = _LEAST_NOISE * abs(Lags.at_zero(order, width)) / self.line.size
        return max(abs(self.near(width).functional(order, width)), least)

    def near(self, width: float) -> Lags:
        """Return the lags on the lattice that serves this width."""
        level = math.floor(math.log(width / self._fineness / self._base, 4))
        if level not in self._lags:
            self._lags[level] = self._count(self._base * 4.0**level)
        return self._lags[level]

    def _count(self, step: float) -> Lags:
        line, fold, rate = self.line, self.line.fold, 1 / (step * self.unit)
        origin = line.quartiles[1] if fold.is_open else fold.anchor
        low, high = ((float(line.values[end]) - origin) * rate for end in (0, -1))
        room = int(min(3 * len(line.values), high - low + 5))
        places, weights = np.empty(room), np.zeros(room)
        values = frozen(np.ascontiguousarray(line.values))
        used = bin_sorted(values, *strided(line.masses), origin, rate, Occupied(places, weights))
        these = Occupied(places[:used], weights[:used])
        ahead, behind = np.zeros((2, self._n_lags))
        add_lags(these, these, ahead)
        behind += ahead
        reach = (self._n_lags + 2) / rate
        signs, shifts = fold.maps(line.values[0] - reach, line.values[-1] + reach)
        for sign, shift in zip(signs[1:], shifts[1:], strict=True):
            order = slice(None, None, int(sign))
            moved = sign * these.places[order] + np.rint(shift * rate)
            image = Occupied(moved, these.weights[order].copy())
            add_lags(these, image, ahead)
            add_lags(image, these, behind)
        ahead[1:] += behind[1:]
        return Lags(ahead, step)
