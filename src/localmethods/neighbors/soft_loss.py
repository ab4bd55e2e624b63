"""The smooth stand-in for leave-one-out loss on which column weights are learned.

A softmax over minus the distances replaces the k nearest rows, as in neighbourhood components
analysis. The loss is log loss for classes, and the log of the mean squared error for numbers.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, frozen
from localmethods.engine.blocks import measure_all, sum_terms
from localmethods.engine.lanes import WIDTH
from localmethods.engine.metrics import Metric

_LEAST_SHARE = 1e-3


class Pool(NamedTuple):
    """The rows that minibatches are drawn from."""

    cells: FloatArray
    targets: AnyArray
    """Shape (n_rows, n_targets): floats, or integer class codes."""
    weights: FloatArray


class Batch(NamedTuple):
    """Queries, and the references that they choose among, as positions in the pool."""

    queries: IntArray
    references: IntArray
    """One row that all queries share, or a row for each."""


class SoftLoss:
    """Gives gradients in the log of each column's factor."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._squared_errors: FloatArray | None = None

    def gradient(self, metric: Metric, batch: Batch) -> FloatArray:
        """Return the gradient on one minibatch, under the Manhattan or Euclidean norm."""
        cells, targets, weights = self._pool
        count = batch.references.shape[1]
        chosen = batch.references.take(np.arange(-(-count // WIDTH) * WIDTH), axis=1, mode="clip")
        references = np.ascontiguousarray(cells.take(chosen, axis=0).transpose(0, 2, 1))
        queries = frozen(cells.take(batch.queries, axis=0))
        distances = np.empty((len(queries), chosen.shape[1]))
        measure_all(metric, references, queries, distances)
        if metric.norm.power == 2:
            np.sqrt(distances, out=distances)
        distances[:, count:] = np.inf
        np.putmask(distances, batch.queries[:, None] == chosen, np.inf)
        shares = distances.min(axis=1, keepdims=True) - distances
        np.exp(np.maximum(shares, -60.0, out=shares), out=shares)
        shares *= weights[chosen] + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
        pulls = np.zeros(shares.shape)
        pull = self._pull_numbers if targets.dtype.kind == "f" else _pull_classes
        pull(
            shares,
            targets[batch.queries],
            targets[chosen],
            weights[batch.queries] / len(queries),
            pulls,
        )
        pulls *= shares
        if metric.norm.power == 2:
            pulls /= distances + 1e-6
        sums = np.zeros((cells.shape[1], WIDTH))
        sum_terms(metric, references, queries, pulls, sums)
        return np.asarray(sums.sum(axis=1))

    def _pull_numbers(
        self,
        shares: FloatArray,
        truth: AnyArray,
        offered: AnyArray,
        weights: FloatArray,
        pulls: FloatArray,
    ) -> None:
        offered = np.moveaxis(offered, 2, 0)
        fits = np.vecdot(shares, offered)
        errors = truth.T - fits
        now, before = np.vecdot(errors**2, weights), self._squared_errors
        self._squared_errors = now if before is None else 0.9 * before + 0.1 * now
        slopes = weights * errors / (self._squared_errors[:, None] + 1e-18)
        for values, fit, slope in zip(offered, fits, slopes, strict=True):
            gaps = values - fit[:, None]
            gaps *= slope[:, None]
            pulls += gaps


def _pull_classes(
    shares: FloatArray, truth: AnyArray, offered: AnyArray, weights: FloatArray, pulls: FloatArray
) -> None:
    """Add the loss's derivative in each distance, over that reference's share."""
    for own, others in zip(truth.T, np.moveaxis(offered, 2, 0), strict=True):
        agrees = (own[:, None] == others).astype(np.float64)
        fits = np.vecdot(shares, agrees)[:, None]
        agrees -= fits
        agrees *= weights[:, None] / (fits + _LEAST_SHARE)
        pulls += agrees
