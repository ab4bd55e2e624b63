"""Learns how much each column should count in the distance.

Minibatch Adam lowers the `soft_loss` in the columns' log-weights. It first lets each query choose
among random rows. In a large table those are far sparser than its real neighbours, and hide fine
structure, so further rounds offer each query its nearest rows. There a weight may only rise: more
data never calls for a wider neighbourhood, and rows chosen for being near cannot show what a lower
weight would let in.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray
from localmethods.engine.metrics import Metric, Squares, Sum
from localmethods.engine.threads import report
from localmethods.neighbors.relevance import log_relevance
from localmethods.neighbors.soft_loss import Batch, Pool, SoftLoss
from localmethods.search.distances import ColumnDistance
from localmethods.search.searcher import Searcher
from localmethods.tables.rows import Rows, Sample, effective_size
from localmethods.tables.training import TrainingTable

_STEPS = 80
_RATE = 0.15
_QUERIES = 64
_REFERENCES = 1024
_REFERENCE_CELLS = 2**17
_POOL_ROWS = 2**17
_POOL_CELLS = 2**23
_FEWEST_ROWS = 8
_GRID = 2.0**16
_PULL = 8.0
"""The precision of a normal prior around the columns' relevance. It matters in small tables."""

_LARGE_ROWS = 4096
_WIDE_COLUMNS = 100
_NEAR_ROUNDS = 2
_NEAR_STEPS = 30
_NEAR_REFERENCES = 128


class Lesson(NamedTuple):
    """What the weights are to predict, for each training row."""

    targets: AnyArray
    """Shape (n_rows, n_targets): numbers, or class codes."""
    emphasis: FloatArray | None
    class_weights: FloatArray | None
    has_copies: bool


def learn_factors(
    rows: Rows, lesson: Lesson, power: float, seed: int, threads: int
) -> list[FloatArray]:
    """Return candidates for each column's factor under the Manhattan or Euclidean norm.

    The last has learned most. Its factors are the most uneven, which makes searches quickest.
    """
    generator = np.random.default_rng(seed)
    pool = _draw_pool(rows, lesson, generator)
    units = _robust_factors(pool.cells, rows)
    if len(pool.cells) < _FEWEST_ROWS or np.count_nonzero(units) < 2:
        return [units]
    table = _standardize(pool.cells, rows.table, units)
    evidence = min(
        effective_size(rows.counts, rows.weights), rows.n_sites if lesson.has_copies else np.inf
    )
    learner = _Learner(pool, table, np.sign(units), power, _PULL / evidence, generator)
    equal = np.full(len(units), np.log(4 / np.count_nonzero(units) ** (0.5 / power)))
    learned = learner.among_random(equal + learner.expected)
    if len(units) > _WIDE_COLUMNS:
        # Among so many weights noise adds up, and they may do worse than none.
        return [rows.table.scaling("standard").factors, units * np.exp(learned)]
    if len(pool.cells) < _LARGE_ROWS:
        return [units * np.exp(learned)]
    # A column that matters only up close has lost its weight by now, so also start afresh.
    return [units * np.exp(learner.among_nearest(start, threads)) for start in (equal, learned)]


class _Learner:
    """Descends from some log-weights to better ones."""

    def __init__(
        self,
        pool: Pool,
        table: TrainingTable,
        varies: FloatArray,
        power: float,
        pull: float,
        generator: np.random.Generator,
    ) -> None:
        self._pool, self._table, self._varies = pool, table, varies
        self._norm = Sum() if power == 1 else Squares()
        self._pull, self._generator = pull, generator
        self.expected = log_relevance(pool, table.schema.is_category)

    def among_random(self, logs: FloatArray) -> FloatArray:
        size = len(self._pool.cells)
        count = min(size, _REFERENCES, max(2 * _QUERIES, _REFERENCE_CELLS // len(logs)))
        draws = (self._generator.choice(size, count, replace=False) for _ in range(_STEPS))
        return self._descend(
            logs, [Batch(drawn[:_QUERIES], drawn[None]) for drawn in draws], -np.inf
        )

    def among_nearest(self, floor: FloatArray, threads: int) -> FloatArray:
        cells, logs = self._pool.cells, floor
        for _ in range(_NEAR_ROUNDS):
            # Rounded, so that the last bits of a weight cannot change who is nearest.
            distance = ColumnDistance(self._table, self._varies * np.exp(logs.round(2)), self._norm)
            searcher = Searcher(cells, distance, "auto", threads)
            asked = self._generator.choice(len(cells), (_NEAR_STEPS, _QUERIES), replace=False)
            _, nearest = searcher.all_nearest(cells[asked.ravel()], _NEAR_REFERENCES, threads)
            logs = self._descend(
                logs, list(map(Batch, asked, nearest.reshape(*asked.shape, -1))), floor
            )
        return logs

    def _descend(
        self, logs: FloatArray, batches: list[Batch], floor: FloatArray | float
    ) -> FloatArray:
        """Return the mean of the later half of Adam's iterates."""
        columns = ColumnDistance(self._table, np.ones(len(logs)), self._norm).metric.columns
        loss = SoftLoss(self._pool)
        momentum, scale = np.zeros((2, len(logs)))
        path = []
        for step, batch in enumerate(batches, start=1):
            metric = Metric(columns._replace(factors=self._varies * np.exp(logs)), self._norm)
            surprise = logs - self.expected
            gradient = loss.gradient(metric, batch) + self._pull * (
                surprise - np.average(surprise, weights=self._varies)
            )
            momentum += 0.1 * (gradient - momentum)
            scale += 0.01 * (gradient**2 - scale)
            move = momentum / (1 - 0.9**step) / (np.sqrt(scale / (1 - 0.99**step)) + 1e-8)
            logs = np.maximum(logs - _RATE * move, floor)
            path.append(logs)
            report("Weighing the columns", step, len(batches))
        return np.asarray(np.mean(path[len(path) // 2 :], axis=0))


def _draw_pool(rows: Rows, lesson: Lesson, generator: np.random.Generator) -> Pool:
    size = min(_POOL_ROWS, max(_REFERENCES, _POOL_CELLS // rows.table.cells.shape[1]))
    sample = rows.sample(size, lesson.emphasis)
    if lesson.has_copies:
        _, firsts = np.unique(rows.sites_of(sample.rows), return_index=True)
        sample = Sample(
            sample.rows[firsts], np.ones(len(firsts)), np.add.reduceat(sample.masses, firsts)
        )
    # Shuffled, because ties among the nearest go to the first, and canonical order sorts by target.
    entries = generator.permutation(
        np.repeat(np.arange(len(sample.rows)), sample.counts.astype(np.intp))
    )
    drawn, weights = sample.rows[entries], sample.weights[entries]
    if lesson.class_weights is not None:
        weights = weights * lesson.class_weights[drawn]
    targets = lesson.targets[drawn]
    if targets.dtype.kind == "f":
        targets = targets - targets.mean(axis=0)
        largest = np.abs(targets).max(axis=0)
        targets /= np.where(largest > 0, largest, 1.0)
    return Pool(
        rows.cells_of(drawn).astype(np.float64, copy=False), targets, weights / weights.mean()
    )


def _standardize(cells: FloatArray, source: TrainingTable, units: FloatArray) -> TrainingTable:
    """Scale the numbers in place onto a fine grid, where they are the same in any units."""
    is_scalable = source.schema.is_scalable
    cells -= source.moments.mean * is_scalable
    cells *= np.where(is_scalable, units, 1.0) * _GRID
    np.rint(cells, out=cells)
    cells /= _GRID
    return TrainingTable(source.schema, cells, np.ones(len(cells)))


def _robust_factors(cells: FloatArray, rows: Rows) -> FloatArray:
    """Return one over each column's standard deviation, as it would be without wild outliers."""
    factors = rows.table.scaling("standard").factors
    few = np.sort(cells[:2048], axis=0)
    for column in np.flatnonzero(rows.table.schema.is_scalable & (factors > 0)):
        values = few[: np.searchsorted(few[:, column], np.inf), column]
        if len(values) >= _FEWEST_ROWS:
            tail = -(-len(values) // 20)
            low, high = values[tail], values[-1 - tail]
            if high > low:
                tamed = np.clip((values - low) / (high - low), -3, 4)
                factors[column] = 1 / ((high - low) * tamed.std())
    return factors
