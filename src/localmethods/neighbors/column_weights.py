"""Learns how much each column should count in the distance.

A softmax over minus the distances makes leave-one-out prediction a smooth function of the columns'
log-weights, as in neighbourhood components analysis. Minibatch Adam minimises its loss, at a cost
that does not grow with the table.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.engine.gradients import measure_all, sum_terms
from localmethods.engine.lanes import WIDTH
from localmethods.engine.metrics import Metric, Squares, Sum
from localmethods.engine.threads import reporter
from localmethods.search.distances import ColumnDistance
from localmethods.tables.rows import Rows

_STEPS = 80
_RATE = 0.15
_QUERIES = 64
_REFERENCES = 1024
_POOL_ROWS = 2**15
_POOL_CELLS = 2**23
_FEWEST_ROWS = 8
_PULL = 8.0
"""The precision of a normal prior on the log-weights, which matters only in small tables."""
_LEAST_SHARE = 1e-3


class Lesson(NamedTuple):
    """What the weights are to predict, for each training row."""

    targets: FloatArray | IntArray
    """Shape (n_rows, n_targets): numbers, or class codes."""
    emphasis: FloatArray | None
    class_weights: FloatArray | None


class _Pool(NamedTuple):
    cells: FloatArray
    targets: FloatArray | IntArray
    weights: FloatArray


def learn_factors(rows: Rows, lesson: Lesson, power: float, seed: int) -> FloatArray:
    """Return the factor for each column's gaps under the Manhattan or Euclidean norm."""
    pool = _draw_pool(rows, lesson)
    start = _robust_factors(pool.cells, rows)
    is_free = start > 0
    if len(pool.cells) < _FEWEST_ROWS or is_free.sum() < 2:
        return start
    norm = Sum() if power == 1 else Squares()
    columns = ColumnDistance(rows.table, start, norm).metric.columns
    generator = np.random.default_rng(seed)
    logs = np.full(len(start), np.log(4 / is_free.sum() ** (1 / power - 0.5)))
    momentum, scale, average = np.zeros((3, len(start)))
    objective = _SoftLoss(pool)
    report = reporter.get()
    for step in range(1, _STEPS + 1):
        metric = Metric(columns._replace(factors=start * np.exp(logs)), norm)
        gradient = objective.gradient(metric, generator)
        gradient += _PULL / rows.total * (logs - logs[is_free].mean())
        momentum += 0.1 * (gradient - momentum)
        scale += 0.01 * (gradient**2 - scale)
        logs -= _RATE * momentum / (1 - 0.9**step) / (np.sqrt(scale / (1 - 0.99**step)) + 1e-8)
        if step > _STEPS // 2:
            average += logs / (_STEPS - _STEPS // 2)
        if report:
            report("Weighing the columns", step, _STEPS)
    return start * np.exp(average)  # type: ignore[no-any-return]


def _draw_pool(rows: Rows, lesson: Lesson) -> _Pool:
    size = min(_POOL_ROWS, max(_REFERENCES, _POOL_CELLS // rows.table.cells.shape[1]))
    sample = rows.sample(size, lesson.emphasis)
    repeats = sample.counts.astype(np.intp)
    drawn, weights = np.repeat(sample.rows, repeats), np.repeat(sample.weights, repeats)
    if lesson.class_weights is not None:
        weights = weights * lesson.class_weights[drawn]
    targets = lesson.targets[drawn]
    if targets.dtype.kind == "f":
        targets = targets - targets.mean(axis=0)
        largest = np.abs(targets).max(axis=0)
        targets /= np.where(largest > 0, largest, 1.0)
    return _Pool(rows.cells_of(drawn).astype(np.float64), targets, weights / weights.mean())


def _robust_factors(cells: FloatArray, rows: Rows) -> FloatArray:
    """Return one over each column's standard deviation, as it would be without wild outliers."""
    factors = rows.table.scaling("standard").factors
    few = np.sort(cells[:: -(-len(cells) // 2048)], axis=0)
    for column in np.flatnonzero(rows.table.schema.is_scalable & (factors > 0)):
        values = few[: np.searchsorted(few[:, column], np.inf), column]
        if len(values) >= _FEWEST_ROWS:
            low, high = values[[-(-len(values) // 20), -1 + (-len(values) // 20)]]
            if high > low:
                factors[column] = 1 / (
                    (high - low) * np.clip((values - low) / (high - low), -3, 4).std()
                )
    return factors


class _SoftLoss:
    """The leave-one-out loss of softmax neighbours: log loss, or the log of squared error."""

    def __init__(self, pool: _Pool) -> None:
        self._pool = pool
        self._squared_errors: FloatArray | None = None

    def gradient(self, metric: Metric, generator: np.random.Generator) -> FloatArray:
        """Return the gradient in the log-factors on a fresh minibatch."""
        cells, targets, weights = self._pool
        drawn = generator.choice(len(cells), min(len(cells), _REFERENCES), replace=False)
        # The queries are the first references. Padding repeats rows, with no weight.
        asked = drawn[:_QUERIES]
        chosen = np.resize(drawn, -(-len(drawn) // WIDTH) * WIDTH)
        references = np.ascontiguousarray(cells.take(chosen, axis=0).T)
        queries = frozen(cells.take(asked, axis=0))
        distances = np.empty((len(asked), len(chosen)))
        measure_all(metric, references, queries, distances)
        if metric.norm.power == 2:
            np.sqrt(distances, out=distances)
        distances[:, len(drawn) :] = np.inf
        np.fill_diagonal(distances, np.inf)
        shares = distances.min(axis=1, keepdims=True) - distances
        np.exp(np.maximum(shares, -60.0, out=shares), out=shares)
        shares *= weights[chosen] + 1e-12
        shares /= shares.sum(axis=1, keepdims=True)
        pulls = self._pulls(shares, targets[asked], targets[chosen], weights[asked] / len(asked))
        if metric.norm.power == 2:
            pulls /= distances + 1e-6
        sums = np.empty((cells.shape[1], WIDTH))
        sum_terms(metric, references, queries, pulls, sums)
        return sums.sum(axis=1)  # type: ignore[no-any-return]

    def _pulls(
        self,
        shares: FloatArray,
        truth: FloatArray | IntArray,
        offered: FloatArray | IntArray,
        weights: FloatArray,
    ) -> FloatArray:
        """Return the loss's derivative in each distance."""
        if truth.dtype.kind == "f":
            fits = np.einsum("qr,rt->qt", shares, offered)
            errors = truth - fits
            now, before = weights @ errors**2, self._squared_errors
            self._squared_errors = now if before is None else 0.9 * before + 0.1 * now
            slopes = weights[:, None] * errors / (self._squared_errors + 1e-18)
            pulls = np.einsum("qt,rt->qr", slopes, offered)
            pulls -= np.vecdot(slopes, fits)[:, None]
        else:
            pulls = np.zeros(shares.shape)
            for own, others in zip(truth.T, offered.T, strict=True):
                agrees = (own[:, None] == others).astype(np.float64)
                fits = np.vecdot(shares, agrees)[:, None]
                agrees -= fits
                agrees *= weights[:, None] / (fits + _LEAST_SHARE)
                pulls += agrees
        pulls *= shares
        return pulls  # type: ignore[no-any-return]
