"""Naive Bayes's default bandwidths: those, from a short list, with the least leave-one-out loss.

A class's own bandwidth serves its density. Adding the same extra width to every class mutes a
column, which suits one of noise, and one that repeats another's evidence.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, thinned
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.safe import ROUNDING_FLOOR, rule_of_thumb, untied
from localmethods.bayes.base import Trial
from localmethods.bayes.marginals import Known
from localmethods.bayes.members import ClassDensity
from localmethods.engine.threads import run_chunks
from localmethods.sums.kernels import Kernel
from localmethods.sums.spread import Spread
from localmethods.tables.observations import merged, total_of

_OWN = np.array([0.5, 1, 1, 1, 1, 1, 1])
_SHARED = np.array([0, 0, 0.25, 0.5, 1, 2, 8])
"""Each candidate is so many of the class's own bandwidth, and so many of the column's spread."""
_TEXTBOOK = 1
_SURE = 8.0
_GAIN = 2.0
"""What a column must save, in one row's log loss, to differ from the others."""


def tempered(logs: FloatArray) -> FloatArray:
    """Return one column's log densities less the highest, with great odds on a log scale again.

    A kernel's tail says little about values that a class has not shown, and must not let one
    outlier outweigh every other column. The classes keep their order.
    """
    peaks = logs.max(axis=0)
    logs = np.subtract(logs, peaks, out=np.zeros(logs.shape), where=peaks > -np.inf)
    if logs.min() < -_SURE:
        is_far = logs < -_SURE
        logs[is_far] = -_SURE - np.log1p(-_SURE - logs[is_far])
    return np.asarray(logs)


class _Column:
    """One column's candidates, and the evidence of each at the rows of a trial."""

    def __init__(
        self, classes: list[Known], values: FloatArray, trial: Trial, kernel: Kernel
    ) -> None:
        known = np.flatnonzero(~np.isnan(values))
        if len(known) < 2 or np.ptp(values[known]) == 0:
            whole = Known.pooled(classes)
            line = Line(merged(whole.values[:, None], whole.counts, whole.weights))
        else:
            line = _line(values[known], trial.weights[known])
        column = untied(line)
        self._floor = ROUNDING_FLOOR * column.step * column.is_regular
        self._spread = column.line.scale()
        self._rates, self._widths = np.ones((2, len(classes)))
        self.evidence = np.zeros((len(_OWN), len(classes), len(values)))
        for code, everyone in enumerate(classes):
            own = known[trial.codes[known] == code]
            points, masses, names = values[own], trial.weights[own], own
            if not len(own):
                points, masses = thinned(everyone.values, 100), thinned(everyone.masses, 100)
                names = np.full(len(points), -1)
            self._widths[code] = self._own_width(points, masses)
            self._rates[code] = min(len(points) / total_of(everyone.counts), 1.0) ** 0.2
            if len(known):
                density = ClassDensity(
                    points[:, None], masses, names, Spread(kernel, np.ones(1)), 1
                )
                stretch = np.repeat(self._candidates(self._widths[code]), len(known))[:, None]
                logs = density.without(
                    np.tile(values[known], len(_OWN))[:, None], np.tile(known, len(_OWN)), stretch
                )
                self.evidence[:, code, known] = logs.reshape(len(_OWN), -1)
        self.evidence = tempered(self.evidence.swapaxes(0, 1)).swapaxes(0, 1).clip(-1e6)

    def _own_width(self, points: FloatArray, masses: FloatArray) -> float:
        """Return Silverman's bandwidth, steadied by the column's spread if the rows are few."""
        borrowed = self._spread * len(points) ** -0.2 / np.sqrt(len(points))
        if np.ptp(points) <= 1e-12 * self._spread or (line := _line(points, masses)).size < 1.5:
            return float(borrowed)
        return float(np.hypot(rule_of_thumb(line, 0.9), borrowed))

    def _candidates(self, own: float) -> FloatArray:
        return np.asarray(np.maximum(np.hypot(_OWN * own, _SHARED * self._spread), self._floor))

    def widths(self, choice: int) -> FloatArray:
        """Return each class's bandwidth for all its rows."""
        return np.array([self._candidates(own)[choice] for own in self._widths * self._rates])


def _line(values: FloatArray, weights: FloatArray) -> Line:
    ones = np.broadcast_to(1.0, len(values))
    return Line(
        merged(values[:, None], ones, ones if np.ptp(weights) <= 1e-9 * weights[0] else weights)
    )


def classifying_widths(
    smooth: dict[int, list[Known]],
    cells: FloatArray,
    trial: Trial,
    kernel: Kernel,
    loss: Callable[[FloatArray], float],
    threads: int,
) -> dict[int, FloatArray]:
    """Return each class's bandwidth in each column. ``loss`` scores their total evidence."""
    places, columns = list(smooth), {}

    def measure(some: slice) -> None:
        for at in places[some]:
            columns[at] = _Column(smooth[at], cells[:, at], trial, kernel)

    run_chunks(measure, len(places), threads if len(cells) > 500 else 1, label="Tuning")
    gain = _GAIN / len(cells)
    totals: Any = sum(columns[at].evidence for at in places)
    common = int(
        np.argmin([loss(total) + gain / 2 * (at != _TEXTBOOK) for at, total in enumerate(totals)])
    )
    total, choices = totals[common], {}
    for at in places:
        evidence = columns[at].evidence
        trials = total - evidence[common] + evidence
        choices[at] = int(
            np.argmin([loss(each) + gain * (k != common) for k, each in enumerate(trials)])
        )
        total = trials[choices[at]]
    return {at: columns[at].widths(choice) for at, choice in choices.items()}
