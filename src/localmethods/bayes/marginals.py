"""One column's density in each class, for naive Bayes.

Results have shape (n_classes, n_values), and the values have no gaps.
"""

import copy
import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from localmethods.arrays import FloatArray, IntArray, frozen, sum_by, thinned
from localmethods.bayes.members import ClassDensity, leaving_out
from localmethods.engine.pieces import PIECE_TERMS, evaluate_pieces
from localmethods.sums.kernels import Kernel
from localmethods.sums.spread import Spread
from localmethods.tables.observations import part_of, total_of

_TABULATED_VALUES = 4096
_MOST_PIECES = 4096
_PIECES_TO_A_WIDTH = 6
_LOG_TOLERANCE = 3e-7
_NODES = np.arange(PIECE_TERMS) - (PIECE_TERMS // 2 - 1)
_FROM_NODES = np.linalg.inv(np.vander(_NODES)).T
_REMAINDER = 0.005
"""The error of interpolating mid-way among six points, over their sixth difference."""


class Known(NamedTuple):
    """The rows of one class in which a column is not missing."""

    values: FloatArray
    counts: FloatArray
    weights: FloatArray
    masses: FloatArray

    def take(self, some: IntArray) -> "Known":
        """Return some of the rows."""
        return Known._make(part_of(each, some) for each in self)

    @classmethod
    def pooled(cls, classes: list["Known"]) -> "Known":
        """Return the rows of all classes."""
        return cls._make(map(np.concatenate, zip(*classes, strict=True)))


class Marginal(ABC):
    """Each class's density of one column."""

    @abstractmethod
    def logpdf(self, values: FloatArray) -> FloatArray:
        """Return the logs, up to a constant for each value."""

    @abstractmethod
    def without(self, values: FloatArray, codes: IntArray, weights: FloatArray) -> FloatArray:
        """Return `logpdf` at training rows of these classes and weights, each left out."""

    def chosen(self) -> dict[str, FloatArray]:
        """Return what does not simply follow from the rows, to be saved."""
        return {}


class Tallied(Marginal):
    """A marginal that follows from sums over the rows, which can be taken in parts."""

    @abstractmethod
    def tally(self, classes: list[Known]) -> FloatArray:
        """Return those sums, with a row for each class."""

    @abstractmethod
    def _adopt(self, tally: FloatArray) -> None: ...

    def with_tally(self, tally: FloatArray) -> "Tallied":
        """Return the marginal of other rows."""
        other = copy.copy(self)
        other._adopt(tally)
        return other


class Frequencies(Tallied):
    """Smoothed shares of levels, or of the bins between ``edges``, the outer ones left open."""

    def __init__(
        self, classes: list[Known], n_levels: int, alpha: float, edges: FloatArray | None = None
    ) -> None:
        self._edges, self._alpha, self._n_levels = edges, alpha, n_levels
        self._adopt(self.tally(classes))

    def tally(self, classes: list[Known]) -> FloatArray:
        levels = (self._levels(each.values) for each in classes)
        return np.array(
            [
                sum_by(own, each.masses, self._n_levels)
                for own, each in zip(levels, classes, strict=True)
            ]
        )

    def _adopt(self, tally: FloatArray) -> None:
        self._totals, self._is_seen = tally, tally.any(axis=0) | (self._edges is not None)

    def chosen(self) -> dict[str, FloatArray]:
        return {} if self._edges is None else {"edges": self._edges}

    def _levels(self, values: FloatArray) -> IntArray:
        if self._edges is None:
            return values.astype(np.intp)
        return np.searchsorted(self._edges[1:-1], values, side="right")

    def _logs(self, totals: FloatArray, sums: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.asarray(
                np.log(np.maximum(totals, 0) + self._alpha)
                - np.log(np.maximum(sums + self._alpha * self._is_seen.sum(), 1e-300))
            )

    def logpdf(self, values: FloatArray) -> FloatArray:
        logs = self._logs(self._totals, self._totals.sum(axis=1, keepdims=True))
        # A level that no class has shown, and the unseen one after the last, say nothing.
        logs = np.column_stack([np.where(self._is_seen, logs, 0.0), np.zeros(len(logs))])
        return np.asarray(logs.take(self._levels(values), axis=1))

    def without(self, values: FloatArray, codes: IntArray, weights: FloatArray) -> FloatArray:
        own = (np.arange(len(self._totals))[:, None] == codes) * weights
        return self._logs(
            self._totals[:, self._levels(values)] - own,
            self._totals.sum(axis=1, keepdims=True) - own,
        )


class Normals(Tallied):
    """A normal density for each class. One with no spread borrows some from the others."""

    def __init__(self, classes: list[Known], overall_sd: float) -> None:
        # Measured from near each class's own mean, its variance loses nothing to rounding.
        self._centers = np.array([np.median(thinned(each.values, 101)) for each in classes])
        self._unit = overall_sd
        self._adopt(self.tally(classes))

    def tally(self, classes: list[Known]) -> FloatArray:
        rows = []
        for center, (values, counts, weights, masses) in zip(self._centers, classes, strict=True):
            gaps = values - center
            gaps /= self._unit
            first = total_of(gaps, masses)
            second = total_of(np.square(gaps, out=gaps), masses)
            rows.append(
                [total_of(masses, weights), first, second, total_of(masses), total_of(counts)]
            )
        return np.array(rows)

    def _adopt(self, tally: FloatArray) -> None:
        squared_weights, firsts, seconds, self._totals, sizes = tally.T
        rest = self._totals - squared_weights / self._totals
        squares = np.maximum(seconds - firsts**2 / self._totals, 0.0)
        variances = squares / np.where(rest > 1e-9 * self._totals, rest, np.inf)
        pooled = np.average(variances, weights=self._totals) + 1 / self._totals.sum()
        self.means = self._centers + firsts / self._totals * self._unit
        self.sds = self._unit * np.sqrt(np.where(variances > 1e-24, variances, pooled / sizes))

    def logpdf(self, values: FloatArray) -> FloatArray:
        return _normal_logs(values, self.means[:, None], self.sds[:, None])

    def without(self, values: FloatArray, codes: IntArray, weights: FloatArray) -> FloatArray:
        logs, totals, sds = self.logpdf(values), self._totals[codes], self.sds[codes]
        rest, scores = np.maximum(totals - weights, 1e-9), (values - self.means[codes]) / sds
        squares = totals - 1 - weights * totals / rest * scores**2
        # As in fitting, the rows that remain may have no spread of their own.
        own = np.flatnonzero((rest > 1.5) & (squares > 1e-9 * totals))
        means = (self.means[codes] - weights / rest * scores * sds)[own]
        logs[codes[own], own] = _normal_logs(
            values[own], means, sds[own] * np.sqrt(squares[own] / (rest[own] - 1))
        )
        return logs


def _normal_logs(values: FloatArray, means: FloatArray, sds: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.asarray(-0.5 * np.square((values - means) / sds) - np.log(sds))


class Kernels(Marginal):
    """A kernel density for each class."""

    def __init__(
        self, classes: list[Known], kernel: Kernel, widths: FloatArray, threads: int
    ) -> None:
        self.classes, self.kernel, self.widths, self._threads = classes, kernel, widths, threads
        self.totals = np.array([total_of(each.masses) for each in classes])

    def chosen(self) -> dict[str, FloatArray]:
        return {"bandwidth": self.widths}

    @cached_property
    def _densities(self) -> list[ClassDensity]:
        return [
            ClassDensity(
                each.values[:, None],
                each.masses,
                np.empty(0, np.intp),
                Spread(self.kernel, width),
                self._threads,
            )
            for each, width in zip(self.classes, self.widths[:, None], strict=True)
        ]

    def _exactly(self, values: FloatArray) -> FloatArray:
        return np.array([density.logpdf(values[:, None]) for density in self._densities])

    @cached_property
    def _table(self) -> tuple[float, float, FloatArray]:
        """Quintics through the log densities, and NaN where differences show them too rough."""
        sample = np.sort(np.concatenate([thinned(each.values, 2000) for each in self.classes]))
        step = float(self.widths.min()) / _PIECES_TO_A_WIDTH
        room = (_MOST_PIECES - 2 * PIECE_TERMS) * step
        # The stretch that holds the most rows.
        low = sample[np.argmax(np.searchsorted(sample, sample + room) - np.arange(len(sample)))]
        pad = 3 * float(self.widths.max())
        step = 2.0 ** math.floor(math.log2(step) + 0.3)
        count = min(int((sample[-1] - low + 2 * pad) / step) + 2 * PIECE_TERMS, 2 * _MOST_PIECES)
        start = math.floor((low - min(pad, room / 4)) / step) * step
        logs = self._exactly(start + step * np.arange(-3, count + 4))
        pieces = sliding_window_view(logs[:, 1:-1], PIECE_TERMS, axis=1) @ _FROM_NODES
        errors = _REMAINDER * abs(np.diff(logs, PIECE_TERMS))
        pieces[~(np.maximum(errors[:, 1:], errors[:, :-1]) <= _LOG_TOLERANCE)] = np.nan
        return start, 1 / step, np.ascontiguousarray(pieces.transpose(1, 0, 2))

    def logpdf(self, values: FloatArray) -> FloatArray:
        if len(values) < _TABULATED_VALUES or not self.kernel.is_gaussian:
            return self._exactly(values)
        logs = np.empty((len(self.classes), len(values)))
        evaluate_pieces(*self._table, frozen(np.ascontiguousarray(values)), logs)
        self._mend(logs, values)
        return logs

    def _mend(self, logs: FloatArray, values: FloatArray) -> None:
        """Fill in what the table could not give."""
        for density, own in zip(self._densities, logs, strict=True):
            if len(rough := np.flatnonzero(np.isnan(own))):
                # Padded to a batch that the tree serves, since the table has already built it.
                padded = np.resize(values[rough], max(len(rough), 128))
                own[rough] = density.logpdf(padded[:, None])[: len(rough)]

    def without(self, values: FloatArray, codes: IntArray, weights: FloatArray) -> FloatArray:
        shares = (np.arange(len(self.classes))[:, None] == codes) * weights / self.totals[:, None]
        peaks = self.kernel.logpdf(0.0) - np.log(self.widths)
        return leaving_out(self._exactly(values), peaks[:, None], shares)
