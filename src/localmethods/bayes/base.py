"""What both Bayes classifiers do alike: from each class's log density to a decision."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray
from localmethods.bandwidth.searching import clearly_best_factor
from localmethods.decisions.classes import ClassTarget, ClassTotals
from localmethods.decisions.estimator import Classifier
from localmethods.decisions.piloted import Piloted
from localmethods.records import Record
from localmethods.shards.lazy import takes_shards
from localmethods.shards.sources import Raw
from localmethods.shards.table import weights_alike
from localmethods.tables.arranging import Block
from localmethods.tables.copies import has_copies
from localmethods.tables.schema import listed, warn

_LEAST_IN_SAMPLE = 0.25
"""A class is sampled as if it had at least this part of an even share of the rows."""
_SCORED_ROWS = 2000
_ROWS_PER_COLUMN = 50
"""With fewer, tuning flatters the leave-one-out scores, so they come from folds instead."""
_FOLDS = 5


class Trial(NamedTuple):
    """Rows, each of them one observation, that are left out in turn."""

    rows: IntArray
    codes: IntArray
    weights: FloatArray
    """Each class's add up to its prior."""
    own: FloatArray
    """The weight that leaving each out takes from its class."""


def log_shares(logs: FloatArray) -> FloatArray:
    """Return the logs of probabilities along the first axis; NaN where all are impossible."""
    with np.errstate(invalid="ignore"):
        logs = logs - logs.max(axis=0)
    return np.asarray(logs - np.log(np.exp(logs).sum(axis=0)))


def _alike(block: Block, wanted: FloatArray) -> list[FloatArray]:
    """Return the number and the weight of the rows that have each wanted row's cells and class."""
    rows = np.column_stack([block.cells, block.targets])
    return [
        weights_alike(rows, each, wanted) for each in (block.counts, block.counts * block.weights)
    ]


class BayesClassifier(Classifier, Piloted, metaclass=ABCMeta):
    """Arrays have the classes along their first axis until they are handed to the user."""

    bandwidth: Any
    priors: Any
    loss: Any
    categorical: Any

    _has_classes = True

    @abstractmethod
    def _learn(self, state: Record | None) -> None:
        """Estimate each class's density, with the bandwidths that were saved if there are any."""

    @abstractmethod
    def _log_densities(self, cells: FloatArray) -> FloatArray:
        """Return shape (n_classes, n_queries), up to a constant for each query."""

    @abstractmethod
    def _left_out(self, trial: Trial) -> FloatArray:
        """Return `_log_densities` at each of these rows, from the others."""

    @abstractmethod
    def _rescale(self, factor: float) -> None:
        """Multiply the bandwidths of the numeric columns."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Estimate a density for each class.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Numbers, categories, truth values and dates, with gaps.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance. Zero drops the row.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        self._fit(Raw(X, y, sample_weight, counts))
        return self

    @property
    def _is_large(self) -> bool:
        """Whether all the rows may show finer detail than a trial, and it pays to look."""
        return self._is_sample

    def _tune_on_all_rows(self) -> None:
        """Narrow the kernels if sampled rows, left out from among all the others, clearly gain."""
        trial, current = self._scored_trial(), 1.0

        def use(factor: float) -> None:
            nonlocal current
            if factor != current:
                self._rescale(factor / current)
            current = factor

        def surprises(factor: float) -> FloatArray:
            use(factor)
            return self._surprises(trial, self._left_out(trial))

        use(clearly_best_factor(surprises, trial.weights))

    def _start(self, state: Record | None) -> None:
        training, table = self._training, self._table
        if table:
            self._rows.transform(lambda cells: cells, table.totals.columns)
        labels = training.only_labels(type(self).__name__)
        self._has_copies = has_copies(training.rows, training.targets)
        whole = ClassTotals(table.class_shares(0), None) if table else None
        self._target = ClassTarget(training.rows, labels, None, self.loss, whole)
        self._growths = table.class_growth(training.block()) if table else np.ones(len(labels[0]))
        self.classes_ = self._target.classes
        self.priors_ = self._read_priors()
        with np.errstate(divide="ignore"):
            self._log_priors = np.log(self.priors_)[:, None]
        self._learn(state)
        if self._is_tuned and self._is_large and not state:
            self._tune_on_all_rows()

    def _read_priors(self) -> FloatArray:
        priors, labels = self.priors, self.classes_.tolist()
        if priors is None:
            return np.asarray(self._target.frequencies)
        if isinstance(priors, str) and priors == "uniform":
            priors = np.ones(len(labels))
        elif isinstance(priors, Mapping) or (
            hasattr(priors, "keys") and set(labels) <= set(priors.keys())
        ):
            priors = [priors.get(label, np.nan) for label in labels]
        values = np.empty(0) if isinstance(priors, str) else np.array(priors, np.float64)
        if values.shape != (len(labels),) or not (values.min() >= 0 and 0 < values.sum() < np.inf):
            raise ValueError(
                "priors must be 'uniform', or a number that is not negative for each class, in a "
                f"dict or in the order {listed(labels)}; got {self.priors!r}."
            )
        return np.asarray(values / values.sum())

    def _trial(self, size: int) -> Trial:
        """Return about so many rows, among which rare classes are not lost."""
        rows, codes, shares = self._rows, self._target.codes, self._target.frequencies
        boosts = np.maximum(_LEAST_IN_SAMPLE / len(shares) / shares, 1.0)
        sample = rows.sample(size, boosts[codes] if boosts.max() > 1 else None)
        drawn, _, weights = sample.singly(rows, self._has_copies)
        codes, own = codes[drawn], rows.weights[drawn]
        if self._has_copies:
            own = rows.sum_by_site(rows.masses)[rows.sites_of(drawn)]
        totals = np.bincount(codes, weights, len(shares))
        weights = weights / totals[codes] * np.maximum(self.priors_, 1e-12)[codes]
        return Trial(drawn, codes, weights, own)

    def _scored_trial(self) -> Trial:
        """Return the rows to leave out from among all those of the table."""
        trial = self._trial(_SCORED_ROWS)
        if self._table is None or self._table.is_small:
            return trial
        wanted = np.column_stack([self._rows.cells_of(trial.rows), trial.codes])
        counts, masses = np.sum(self._table.blocks.ask(_alike, wanted), axis=0)
        return trial._replace(own=masses if self._has_copies else masses / counts)

    @property
    def _is_tuned(self) -> bool:
        return isinstance(self.bandwidth, str) and self.bandwidth == "auto"

    def _label_columns(self) -> BoolArray:
        """Return which columns are only the same or different."""
        return ~self._rows.table.schema.is_scalable

    def _held_out(self, trial: Trial) -> FloatArray:
        """Return these rows' log probabilities from models that were tuned without their fold."""
        rows, codes = self._rows, self._target.codes
        order = np.argsort(trial.codes * np.int64(len(rows)) + trial.rows, kind="stable")
        folds = np.argsort(order) % _FOLDS
        cells = rows.cells_of(np.arange(len(rows)))
        logs = np.empty((len(self.classes_), len(folds)))
        twin = clone(self).set_params(
            priors=self.priors_, loss="zero_one", categorical=np.flatnonzero(self._label_columns())
        )
        for fold in np.unique(folds):
            held = trial.rows[folds == fold]
            counts = rows.counts - np.bincount(held, minlength=len(rows))
            if self._has_copies:
                counts[np.isin(rows.sites_of(np.arange(len(rows))), rows.sites_of(held))] = 0
            counts = np.where(np.bincount(codes, counts)[codes] > 0, counts, rows.counts)
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                twin.fit(cells, codes, rows.weights, counts)
                logs[:, folds == fold] = twin._log_probabilities(cells[held])
        return logs

    def _surprises(self, trial: Trial, logs: FloatArray) -> FloatArray:
        """Return each row's log loss, bounded so that one hopeless row cannot decide the mean."""
        own = log_shares(logs + self._log_priors)[trial.codes, np.arange(len(trial.codes))]
        return np.asarray(-np.log(np.exp(np.nan_to_num(own, nan=-np.inf)) + 0.01 / len(own)))

    def _log_loss(self, trial: Trial, logs: FloatArray) -> float:
        return float(trial.weights @ self._surprises(trial, logs))

    def _encode(self, X: Any) -> FloatArray:
        self._check_fitted()
        cells = self._rows.table.schema.encode(X, type(self).__name__)
        return cells.astype(np.float64, copy=False)

    def _posterior(self, logs: FloatArray) -> FloatArray:
        logs = log_shares(logs + self._log_priors)
        logs[:, np.isnan(logs[0])] = self._log_priors
        return logs

    def _log_probabilities(self, X: Any) -> FloatArray:
        cells = self._encode(X)
        logs = self._log_densities(cells) if len(cells) else np.empty((len(self.classes_), 0))
        if count := np.count_nonzero((logs + self._log_priors).max(axis=0) == -np.inf):
            warn(
                f"{count:,} of {len(cells):,} queries have density 0 in every class; their answer "
                "is the class prior."
            )
        return self._posterior(logs)

    @takes_shards
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the log of each class's probability, which is precise however small that is."""
        return np.ascontiguousarray(self._log_probabilities(X).T)

    @takes_shards
    def predict_proba(self, X: Any) -> FloatArray:
        """Return each class's probability, shape (n_queries, n_classes), in ``classes_`` order."""
        return np.exp(self.predict_log_proba(X))

    @takes_shards
    def predict(self, X: Any) -> AnyArray:
        """Return the class of least expected loss."""
        probabilities = np.exp(self._log_probabilities(X))
        return np.asarray(self.classes_[self._target.best(probabilities)])

    @property
    def loo_scores_(self) -> dict[str, Any]:
        """Leave-one-out accuracy and log loss, each beside that of ignoring every column.

        With "auto" and under 50 rows for each numeric column, they come from five folds.
        """

        def score() -> dict[str, Any]:
            trial, target = self._scored_trial(), self._target
            n_columns = np.count_nonzero(~self._label_columns())
            is_flattered = self._is_tuned and 1 < n_columns > self._rows.total / _ROWS_PER_COLUMN
            logs = self._held_out(trial) if is_flattered else self._posterior(self._left_out(trial))
            return target.scores(trial.codes, np.exp(logs), self.priors_, trial.weights)

        return self._once("scores", score)
