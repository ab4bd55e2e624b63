"""The likelihood of Bayesian kNN, for every k and any β, from one pass over the neighbours.

For each k its logarithm is β times a sum of shares, less a bounded part that is smooth in
u = log(1 + β). That part is kept at Chebyshev points of u, so memory grows only with k.
"""

import math
import threading

import numpy as np
from numpy.polynomial import chebyshev

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.decisions.classes import ClassTarget
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.engine.softmax import multiply_denominators
from localmethods.neighbors.finding import Finder, Window

MOST_BETA = 2000.0
MOST_U = math.log1p(MOST_BETA)

_NODES = chebyshev.chebpts1(64)
_RATES = np.expm1((_NODES + 1) * MOST_U / 2) / math.log(2)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))


class Likelihood:
    """Starts with no k. `extend` adds them in order, so that position i is k = i + 1."""

    def __init__(self, finder: Finder, target: ClassTarget, threads: int) -> None:
        self._finder, self._target, self._threads = finder, target, threads
        self._margins: FloatArray = np.empty(0)
        self._series: FloatArray = np.empty((len(_NODES), 0))

    def __len__(self) -> int:
        return len(self._margins)

    def extend(self, most: int) -> None:
        """Add every k up to this one."""
        rows, target, lock = self._finder.rows, self._target, threading.Lock()
        window = Window(np.arange(len(self) + 1.0, most + 1))
        margins, logs = np.zeros(len(window.sizes)), np.zeros((len(window.sizes), len(_NODES)))
        n_classes = len(target.classes)
        run = int(700 / math.log(n_classes + 1))  # No product of so many can overflow.

        def answer(hoods: Neighborhoods) -> tuple[()]:
            own = hoods.own()[:: hoods.n_sizes]
            totals, masses = target.tally(hoods).reshape(n_classes, len(own), -1), rows.masses[own]
            lags = totals[target.codes[own], np.arange(len(own))] - totals.max(axis=0)
            lags /= np.maximum(totals.sum(axis=0), 1e-300)
            added, products = np.zeros(logs.shape), np.empty(logs.shape)
            for mass in np.unique(masses):
                alike = np.flatnonzero(masses == mass)
                for start in range(0, len(alike), run):
                    some = (
                        totals
                        if len(alike) == len(own) <= run
                        else totals[:, alike[start : start + run]]
                    )
                    multiply_denominators(
                        frozen(np.ascontiguousarray(some)),
                        _RATES,
                        np.empty(n_classes + 1),
                        products,
                    )
                    added += mass * np.log(products, out=products)
            with lock:
                margins[:] += np.einsum("r,rk->k", masses, lags)
                logs[:] += added
            return ()

        everyone = np.arange(len(rows))
        cells = rows.cells_of(everyone)
        self._finder.collect(
            cells, window, answer, self._threads, everyone, n_classes, "Weighing k"
        )
        self._margins = np.append(self._margins, margins)
        self._series = np.hstack([self._series, np.einsum("cn,kn->ck", _TO_SERIES, logs)])

    def at(self, places: IntArray, u: FloatArray) -> FloatArray:
        """Return the log likelihood at these positions of k and values of u, which broadcast."""
        bounded = chebyshev.chebval(2 * u / MOST_U - 1, self._series[:, places], tensor=False)
        return np.asarray(np.expm1(u) * self._margins[places] - bounded)

    def table(self, u: FloatArray) -> FloatArray:
        """Return the log likelihood at every k and each u, shape (n_ks, len(u))."""
        basis = chebyshev.chebvander(2 * u / MOST_U - 1, len(_NODES) - 1)
        return np.asarray(np.outer(self._margins, np.expm1(u)) - self._series.T @ basis.T)
