"""`KernelDensityClassifier`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, is_finite, sum_by
from localmethods.bandwidth.matrix import normal_factor
from localmethods.bandwidth.searching import least_along, least_by_coordinates
from localmethods.bandwidth.selection import METHODS, select
from localmethods.bayes.base import BayesClassifier, Trial
from localmethods.bayes.classes import JointDensities, ShardOfClasses
from localmethods.bayes.filling import fill_gaps
from localmethods.bayes.members import leaving_out
from localmethods.bayes.sharded import class_sums
from localmethods.density.settings import is_method, read_bandwidth
from localmethods.engine.threads import serial_blas
from localmethods.records import Record
from localmethods.search.repeats import once_each
from localmethods.shards.places import Shards
from localmethods.sums.folds import Fold
from localmethods.sums.kernels import Kernel, KernelLike
from localmethods.sums.sharded import Outlines
from localmethods.sums.spread import Spread, read_spread
from localmethods.tables.columns import UNSEEN
from localmethods.tables.observations import Observations, part_of
from localmethods.tables.schema import listed

_PAIR_BUDGET = 6e7
_TUNED_COLUMNS = 40
_MOST_TRIES = 300
_PULL = 0.25
"""The cost, in one row's log loss, of moving a column's log bandwidth 1 from the others'."""
_SINGULAR = 1e-6
_TAILS = 2.0
_LARGE_SITES = 10_000
_MOSTLY_COMPLETE = 0.9


class KernelDensityClassifier(BayesClassifier):
    """Bayes's rule, with a joint kernel density for each class.

    Categories take Aitchison and Aitken's kernel. A column that a query lacks is left out for it. A
    gap in a training row is filled with a draw from its class's spread of values.

    Parameters
    ----------
    bandwidth : str, float, sequence, dict or matrix, default="auto"
        For the numeric columns. "auto" gives all classes one kernel, chosen by leave-one-out log
        loss. Any other method of `select_bandwidth` chooses for each class on its own.
    kernel : str, callable or Kernel, default="gaussian"
    priors : "uniform", sequence or dict, optional
        By default each class's share of the rows.
    loss : "zero_one", cost matrix or callable, default="zero_one"
        As for `KNNClassifier`: true classes are rows.
    categorical : list, optional
        Columns to treat as categories although they hold numbers.
    n_jobs : int, default=-1

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    bandwidth_ : ndarray of shape (n_classes, n_columns)
        For a category, the weight of a row at another level, from 0 to 1. A constant column, which
        counts for nothing, has NaN.

    Examples
    --------
    >>> model = KernelDensityClassifier(1.0).fit([0.0, 1.0, 4.0], ["a", "a", "b"])
    >>> model.predict_proba([2.5]).round(3)
    array([[0.532, 0.468]])
    """

    bandwidth: Any
    kernel: KernelLike

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: KernelLike = "gaussian",
        priors: Any = None,
        *,
        loss: Any = "zero_one",
        categorical: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self._keep(locals())

    def _learn(self, state: Record | None) -> None:
        table, self._kernel = self._rows.table, Kernel(self.kernel)
        if is_method(self.bandwidth) and self.bandwidth not in METHODS:
            raise ValueError(
                f"Unknown bandwidth method {self.bandwidth!r}. Use {listed(METHODS, 10)}."
            )
        is_label, spans = ~table.schema.is_scalable, table.moments.high - table.moments.low
        numbers = np.flatnonzero(~is_label & (spans > 0))
        self._columns = np.append(numbers, np.flatnonzero(is_label & (spans > 0)))
        self._n_numbers = len(numbers)
        members: list[IntArray] = [
            np.flatnonzero(self._target.codes == code) for code in range(len(self.classes_))
        ]
        points = self._as_given(np.arange(len(self._rows)))
        if self._table and (table.moments.known < table.total)[self._columns].any():
            raise ValueError(
                "KernelDensityClassifier fills gaps from the whole table, so in shards it needs "
                "complete rows. Use NaiveBayes, or leave out the rows that have a gap."
            )
        fill_gaps(points, self._n_numbers, self._rows, self._target.codes)
        joint = JointDensities(
            points, self._rows.masses, members, len(numbers), self._kernel, self._threads
        )
        self._joint, joint.matrices = joint, [np.empty(0)] * len(members)
        self.bandwidth_ = np.full((len(self.classes_), len(spans)), np.nan)
        self._held: list[Shards] = []
        if not len(self._columns):
            return
        if state:
            self._read_kernels(state)
        else:
            self._choose_kernels(spans)
        self._rescale(1.0)

    def _rescale(self, factor: float) -> None:
        if not len(self._columns):
            return
        matrices = [each * factor**each.ndim for each in self._joint.matrices]
        self._joint = joint = replace(self._joint, matrices=matrices)
        for row, density in zip(self.bandwidth_, joint.complete, strict=True):
            row[self._columns] = density.sums.spread.widths * joint.stretch
        if self._table:
            members = [each[:0] for each in joint.members]
            like = replace(joint, points=joint.points[:0], masses=np.empty(0), members=members)
            self._held = [self._table.blocks.derive(ShardOfClasses, self._columns, like)]

    def _choose_kernels(self, spans: FloatArray) -> None:
        size = math.sqrt(_PAIR_BUDGET / (len(self._columns) + 12))
        trial = self._trial(int(np.clip(size, 300, 2000)))
        with serial_blas():
            if is_method(self.bandwidth) and self.bandwidth == "auto":
                self._choose(trial)
            else:
                self._joint.matrices = self._stated(spans)
                _, stretch = self._tuned(trial, self._joint.matrices, tunes_numbers=False)
                self._joint.ratios = stretch[self._n_numbers :]

    def _state(self) -> dict[str, Any]:
        kernels = [{"bandwidth": each} for each in self._joint.matrices]
        return super()._state() | {"kernels": kernels, "category_weights": self._joint.ratios}

    def _read_kernels(self, state: Record) -> None:
        n_numbers, n_labels = self._n_numbers, len(self._columns) - self._n_numbers
        self._joint.ratios = state.floats("category_weights", n_labels, low=0.0, high=1.0)
        self._joint.matrices = [
            read_spread(each, n_numbers) for each in state.parts("kernels", len(self.classes_))
        ]

    def _as_given(self, rows: IntArray) -> FloatArray:
        return self._rows.cells_of(rows)[:, self._columns].astype(np.float64)

    def _is_mostly_complete(self, trial: Trial) -> bool:
        return bool(np.isnan(self._as_given(trial.rows)).any(axis=1).mean() <= 1 - _MOSTLY_COMPLETE)

    def _pooled(self, trial: Trial) -> tuple[FloatArray, FloatArray]:
        """Return each numeric column's spread within the classes, and the rows' residuals in it."""
        points = self._joint.points[trial.rows, : self._n_numbers]
        low, high = np.quantile(points, [0.1, 0.9], axis=0)
        # An outlier would widen every kernel that is tried.
        room = np.where(high > low, _TAILS * (high - low), np.inf)
        points = points.clip(low - room, high + room) - low
        sds = self._rows.table.moments.sd[self._columns[: self._n_numbers]]
        sds = np.where(high > low, sds * (points / sds).std(axis=0), sds)
        scores = points / sds
        for code in np.unique(trial.codes):
            own = trial.codes == code
            scores[own] -= np.average(scores[own], axis=0, weights=trial.weights[own])
        # A column that is constant within every class keeps some width.
        within = np.sqrt(trial.weights @ scores**2 + 1 / len(scores))
        return sds * within, scores / within

    def _choose(self, trial: Trial) -> None:
        n_numbers, n_classes = self._n_numbers, len(self.classes_)
        sds, scores = self._pooled(trial)
        widths = sds * normal_factor(n_numbers, len(trial.rows) / n_classes)
        loss, stretch = self._tuned(trial, [widths] * n_classes, tunes_numbers=True)
        best, ratios = widths * stretch[:n_numbers], stretch[n_numbers:]
        is_tiltable = self._kernel.is_gaussian and self._is_mostly_complete(trial)
        if is_tiltable and 1 < n_numbers <= min(len(scores) / 5, 200):
            # Tilting the kernel as the classes are tilted helps where columns are correlated.
            correlations = (scores.T * trial.weights) @ scores
            correlations += np.eye(n_numbers) * (
                1 - np.diag(correlations) + _SINGULAR + 0.1 * n_numbers / len(scores)
            )
            matrix = correlations * widths * widths[:, None]
            tilted_loss, stretch = self._tuned(trial, [matrix] * n_classes, tunes_numbers=True)
            if tilted_loss < loss:
                root = Spread(self._kernel, matrix).root
                root = np.diag(np.sqrt(np.diag(matrix))) if root is None else root
                scaled = root * stretch[:n_numbers]
                best, ratios = scaled @ scaled.T, stretch[n_numbers:]
        # All the rows call for narrower kernels than the trial's.
        size = self._rows.n_sites if self._has_copies else self._rows.table.total
        rate = (len(trial.rows) / max(size, len(trial.rows))) ** (1 / (n_numbers + 6))
        self._joint.matrices, self._joint.ratios = [best * rate**best.ndim] * n_classes, ratios

    def _tuned(
        self, trial: Trial, matrices: list[FloatArray], tunes_numbers: bool
    ) -> tuple[float, FloatArray]:
        """Return the least loss, and what multiplies each bandwidth for it."""
        is_number = np.arange(len(self._columns)) < self._n_numbers
        if is_number.all() and not tunes_numbers:
            return 0.0, np.ones(len(is_number))
        densities = self._joint.of(matrices, is_number | True, trial)
        queries, names = self._as_given(trial.rows), np.arange(len(trial.rows))
        # A filled value tells its row's class, so no row is scored with one.
        if self._is_mostly_complete(trial) or matrices[0].ndim == 2:
            is_complete = ~np.isnan(queries).any(axis=1)
            queries = self._joint.points[trial.rows]
            trial = trial._replace(weights=trial.weights * is_complete)
        lows = np.where(is_number, -4.0 * tunes_numbers, -10.0)
        highs = np.where(is_number, 4.0 * tunes_numbers, 0.0)

        def loss(logs: FloatArray, center: FloatArray) -> float:
            found = np.array([each.without(queries, names, np.exp(logs)) for each in densities])
            pull = _PULL * float(np.square(logs - center).sum()) / len(names)
            return self._log_loss(trial, found) + pull

        def alike(shift: float) -> FloatArray:
            return np.asarray(
                np.where(is_number, shift, -2 * math.exp(-2 * shift)).clip(lows, highs)
            )

        def common_loss(shift: float) -> float:
            return loss(alike(shift), alike(shift)) + 2 * _PULL * shift**2 / len(names)

        shift = least_along(common_loss, -2.5, 3.0, 0.5, 0.05)
        best = center = alike(shift)
        if 1 < len(center) <= _TUNED_COLUMNS:
            most_tries = min(10 * len(center), _MOST_TRIES)
            best = least_by_coordinates(
                lambda logs: loss(logs, center), center, lows, highs, most_tries
            )
        return loss(best, center) + 2 * _PULL * shift**2 / len(names), np.exp(best)

    def _stated(self, spans: FloatArray) -> list[FloatArray]:
        """Return each class's bandwidth as the user gave it, or as a selector chooses it."""
        schema, numbers = self._rows.table.schema, self._columns[: self._n_numbers]
        if not len(numbers):
            return [np.empty(0)] * len(self._joint.members)
        if is_method(self.bandwidth):
            return [
                each * growth ** (-each.ndim / (4 + len(numbers)))
                for each, growth in zip(
                    map(self._selected, self._joint.members), self._growths, strict=True
                )
            ]
        scalable, stated = np.flatnonzero(schema.is_scalable), self.bandwidth
        if isinstance(stated, list | tuple | np.ndarray) and np.shape(stated) == spans.shape:
            stated = [stated[at] if spans[at] else 1.0 for at in scalable]
        given = read_bandwidth(stated, schema.of(scalable.tolist()), spans[scalable])
        Spread(self._kernel, given)  # Checks it whole.
        kept = np.flatnonzero(spans[scalable] > 0)
        return [given[np.ix_(*[kept] * given.ndim)]] * len(self._joint.members)

    def _selected(self, members: IntArray) -> FloatArray:
        rows, numbers = self._rows, self._columns[: self._n_numbers].tolist()
        schema, folds = rows.table.schema.of(numbers), [Fold()] * len(numbers)

        def observed(some: IntArray) -> Observations:
            points = np.ascontiguousarray(self._joint.points[some, : len(numbers)])
            return Observations(
                schema,
                points,
                part_of(rows.counts, some),
                part_of(rows.weights, some),
                self._threads,
            )

        try:
            return select(observed(members), self.bandwidth, self._kernel, folds)
        except ValueError:
            # The class has too few rows, or no spread in some column or direction.
            return select(observed(np.arange(len(rows))), "silverman", self._kernel, folds)

    def _queries(self, cells: FloatArray) -> FloatArray:
        points = cells[:, self._columns]
        labels = points[:, self._n_numbers :]
        labels[labels == UNSEEN] = np.nan
        return points

    def _log_densities(self, cells: FloatArray) -> FloatArray:
        if not (self._table and self._held):
            return once_each(lambda each: self._joint.logpdf(each).T, self._queries(cells)).T
        outlines = Outlines.of(self._table, self._columns[: self._n_numbers])
        logs = class_sums(
            self._held[0], ShardOfClasses.log_sums, outlines, self._spreads(), self._queries(cells)
        )
        return np.asarray(logs - np.log(self._table.totals.classes[0][2])[:, None])

    @property
    def _is_large(self) -> bool:
        return self._is_sample or self._rows.n_sites > _LARGE_SITES

    def _spreads(self) -> list[Spread]:
        return [Spread(self._kernel, each) for each in self._joint.matrices]

    def _left_out(self, trial: Trial) -> FloatArray:
        if self._is_large and len(self._columns) and is_finite(self._as_given(trial.rows)):
            # Taking each row's own kernel away again lets the trees serve.
            masses = sum_by(self._target.codes, self._rows.masses)
            masses = self._table.totals.classes[0][2] if self._table else masses
            shares = (np.arange(len(masses))[:, None] == trial.codes) * trial.own / masses[:, None]
            peaks = np.array(
                [each.logpdf(np.zeros((1, self._n_numbers))) for each in self._spreads()]
            )
            logs = self._log_densities(self._rows.cells_of(trial.rows).astype(np.float64))
            return leaving_out(logs, peaks, shares)
        is_sampled = self._has_copies or self._rows.total > len(self._rows)
        names = np.arange(len(trial.rows)) if is_sampled else trial.rows
        return self._joint.by_gaps(
            self._as_given(trial.rows),
            lambda each, some, points, stretch: each.without(points, names[some], stretch),
            trial if is_sampled else None,
        )
