"""Likelihood cross-validation: the bandwidths under which each row best predicts the others."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize

from localmethods.arrays import FloatArray
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.matrix import normal_factor
from localmethods.bandwidth.safe import ROUNDING_FLOOR, untied
from localmethods.sums.kernels import Kernel
from localmethods.sums.spread import Spread
from localmethods.sums.summation import KernelSums
from localmethods.tables.observations import Observations, merged
from localmethods.tables.schema import warn

_RTOL = 1e-8
_SMALLEST = 1e-9
_TRADE = 0.2


def most_likely(rows: Observations) -> FloatArray:
    """Return each column's bandwidth for a Gaussian kernel."""
    n_columns = rows.cells.shape[1]
    lines = [Line(rows.column(at)) for at in range(n_columns)]
    start = np.array([line.sd for line in lines]) * normal_factor(
        n_columns, rows.size / rows.growth
    )
    floors = np.array([ROUNDING_FLOOR * untied(line).step for line in lines]) / start
    # Only rows that also share a weight are alike in what leaving one out takes away.
    kinds = merged(np.column_stack([rows.cells, rows.weights]), rows.counts, rows.weights)
    points = (kinds.points[:, :-1] - [line.quartiles[1] for line in lines]) / start
    masses, standard = kinds.masses, Spread(Kernel(), np.ones(n_columns))
    sums = KernelSums(points, masses, standard, rows.threads, np.hstack([points, points**2]))
    with np.errstate(divide="ignore"):
        copies = np.log(masses * (1 - 1 / kinds.counts)) + standard.logpdf(0 * points[:1])

    def loss(log_widths: FloatArray) -> tuple[float, FloatArray]:
        widths = np.exp(log_widths)
        others, means = sums.leave_one_out(_RTOL, widths)
        logs = np.logaddexp(others, copies - log_widths.sum())
        squares = means[:, n_columns:] - points * (2 * means[:, :n_columns] - points)
        slopes = (masses * np.exp(others - logs)) @ squares / widths**2 - 1
        return -float(masses @ logs), -slopes

    least = np.log(np.maximum(floors, _SMALLEST))
    best = _least(loss, least)
    tied = rows.distinct.masses @ (rows.distinct.counts > 1)
    if len(held := np.flatnonzero(best <= least + 1e-9)):
        warn(
            f"'mlcv' would shrink the bandwidth of column {rows.schema.names[held[0]]!r} to "
            "nothing, because of ties in its values. It was stopped short; 'auto' is steadier."
        )
    elif tied > 0.5:
        warn(f"'mlcv' may be too small, because {tied:.0%} of the rows are in ties with another.")
    # If these rows are a sample, all of them call for narrower kernels, at the rate of theory.
    best = np.maximum(best - math.log(rows.growth) / (4 + n_columns), least)
    return np.asarray(start * np.exp(best))


def _least(loss: Callable[[FloatArray], tuple[float, FloatArray]], least: FloatArray) -> FloatArray:
    """Return the log bandwidths, none below its limit, at which the loss is least."""
    bounds = [(each, max(each, 0.0) + math.log(1e3)) for each in least]
    descend = partial(
        minimize, loss, jac=True, bounds=bounds, options={"ftol": 1e-12, "gtol": 1e-6}
    )
    best = descend(np.maximum(least, 0.0))
    # Trading one column against another changes a lone row's nearest, which makes false minima.
    for trade in _TRADE * (np.eye(len(least)) - 1 / len(least))[: 3 * (len(least) > 1)]:
        trial = np.maximum(best.x + trade, least)
        value, slopes = loss(trial)
        if slopes @ trade < 0 or value < best.fun:
            best = min(best, descend(trial), key=lambda result: result.fun)
    return np.asarray(best.x)
