"""The last step of a local classifier: from votes to probabilities, classes and sets."""

from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray
from localmethods.decisions.calibration import Scores, check_level, compare, warn_too_few
from localmethods.decisions.classes import ClassTarget, Voting
from localmethods.decisions.estimator import Classifier
from localmethods.decisions.explanation import Describer, target_names
from localmethods.decisions.neighborhoods import Members, Neighborhoods
from localmethods.neighbors.answering import LocalEstimator
from localmethods.neighbors.checks import NearestError, nearest_error
from localmethods.neighbors.column_weights import Lesson
from localmethods.neighbors.finding import Window
from localmethods.neighbors.tuning import Trial, check_open_value, open_values
from localmethods.shards.lazy import takes_shards
from localmethods.tables.arranging import Training
from localmethods.tables.rows import Sample

_SMOOTHINGS = (1.0, 0.1, 0.01)
_ROWS_TO_TUNE_SMOOTHING = 4096
"""In a smaller table, less smoothing wins by the luck of having no surprises to pay for."""
_SHARPNESSES = (1.0, 0.8, 1.25, 1.6, 2.0, 2.6)
_RARE = 0.25
"""Tuning samples a class as if it had at least this part of an even share of the rows."""
_WIDTH_IN_SCORE = 1e-7


def _strangeness(shares: FloatArray, widths: FloatArray, usual_width: float) -> FloatArray:
    """Return the score by which classes enter a set, lowest first."""
    # Plain votes take few values. Letting width order equal ones keeps coverage near the level.
    return 1 - shares.round(9) + _WIDTH_IN_SCORE * (widths / (widths + usual_width)).round(6)


def _likeliest(probabilities: FloatArray, level: float) -> BoolArray:
    """Return the fewest classes whose probabilities reach the level, with any that tie."""
    descending = -np.sort(-probabilities, axis=1)
    last = (np.cumsum(descending, axis=1)[:, :-1] < level).sum(axis=1, keepdims=True)
    return probabilities >= np.take_along_axis(descending, last, axis=1)


class Classifying(Classifier, LocalEstimator):
    """With several targets, each method that gives one array per class gives a list of them."""

    smoothing: Any
    sharpness: Any
    loss: Any
    class_weight: Any

    _has_classes = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read_targets(self, training: Training, totals: list[Any] | None) -> None:
        check_open_value("smoothing", self.smoothing, least=0.0)
        check_open_value("sharpness", self.sharpness, least=1e-3)
        class_weights, labels = self.class_weight, training.labels()
        if not isinstance(class_weights, list):
            class_weights = [class_weights] * len(labels)
        if len(class_weights) != len(labels):
            raise ValueError("A list for class_weight needs one dict for each column of y.")
        self._targets = [
            ClassTarget(
                training.rows, labels[at], class_weight, self.loss, totals[at] if totals else None
            )
            for at, class_weight in enumerate(class_weights)
        ]
        self.classes_ = self._per_target([target.classes for target in self._targets])

    def _per_target(self, values: list[Any]) -> Any:
        return values[0] if len(values) == 1 else values

    @property
    def _width(self) -> int:
        return 4 * sum(len(target.classes) for target in self._targets)

    def _emphasis(self) -> FloatArray | None:
        boosts = [np.maximum(_RARE / len(t.classes) / t.frequencies, 1.0) for t in self._targets]
        if all(boost.max() == 1 for boost in boosts):
            return None
        by_row = [boost[target.codes] for boost, target in zip(boosts, self._targets, strict=True)]
        return np.asarray(np.maximum.reduce(by_row))

    def _lesson(self) -> Lesson:
        weights = None
        if self.class_weight is not None:
            weights = np.mean(
                [target.class_weights[target.codes] for target in self._targets], axis=0
            )
        return Lesson(
            np.column_stack([t.codes for t in self._targets]),
            self._emphasis(),
            weights,
            self._has_copies,
        )

    def _trial(self, window: Window, sample: Sample) -> Trial:
        is_large = self._rows.total >= _ROWS_TO_TUNE_SMOOTHING
        smoothings = open_values(
            self.smoothing, _SMOOTHINGS[: None if is_large else 1], 0.0, self._is_tuned
        )
        sharpnesses = open_values(self.sharpness, _SHARPNESSES, 1.0, self._is_tuned)
        votings = [Voting(a, b) for a in smoothings for b in sharpnesses]

        def losses(hoods: Neighborhoods) -> FloatArray:
            result = np.zeros((len(votings), len(hoods)))
            for target in self._targets:
                totals, truth = target.tally(hoods), target.codes[hoods.own()]
                weights = target.class_weights[truth] / len(self._targets)
                for total, voting in zip(result, votings, strict=True):
                    shares = target.probabilities(totals, voting)
                    if self._is_tuned:
                        total += weights * target.log_losses(truth, shares)
                    else:
                        total += weights * target.decision_losses(
                            truth, target.decide(hoods, shares)
                        )
            return result.T

        handicaps = np.where([voting.smoothing == smoothings[0] for voting in votings], 1.0, 1.03)
        return Trial([voting._asdict() for voting in votings], losses, self._width, handicaps)

    def _adopt(self, setting: dict[str, Any]) -> None:
        self._voting = Voting(**setting)

    def _shares(self, target: ClassTarget, hoods: Neighborhoods) -> FloatArray:
        return target.probabilities(target.tally(hoods), self._voting)

    def _predict(self, cells: FloatArray, own_rows: IntArray | None = None) -> AnyArray:
        def decide(hoods: Neighborhoods) -> tuple[IntArray, ...]:
            return tuple(
                target.decide(hoods, self._shares(target, hoods)) for target in self._targets
            )

        codes = self._collect(cells, decide, own_rows, self._width)
        labels = [target.classes[each] for target, each in zip(self._targets, codes, strict=True)]
        if len({each.dtype for each in labels}) > 1:
            labels = [each.astype(object) for each in labels]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

    @takes_shards
    def predict(self, X: Any) -> AnyArray:
        """Return the class of least expected loss, shape (n_queries,) or (n_queries, n_targets)."""
        return self._predict(self._encode(X))

    @takes_shards
    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability, shape (n_queries, n_classes), in ``classes_`` order."""
        return self._per_target(self._probabilities(self._encode(X))[0])

    def _probabilities(
        self, cells: FloatArray, own_rows: IntArray | None = None
    ) -> tuple[list[FloatArray], FloatArray]:
        """Return each target's probabilities, and the width of each neighbourhood."""

        def answer(hoods: Neighborhoods) -> tuple[FloatArray, ...]:
            return *(self._shares(target, hoods).T for target in self._targets), hoods.cuts.widths

        *probabilities, widths = self._collect(cells, answer, own_rows, self._width)
        return probabilities, widths

    def _tied(self, cells: FloatArray) -> IntArray:
        """Return the queries for which the votes leave the class open."""
        pairs = zip(self._targets, self._probabilities(cells)[0], strict=True)
        return np.flatnonzero(np.any([t.cheapest(p.T).sum(axis=0) > 1 for t, p in pairs], axis=0))

    def _loo_probabilities(self) -> tuple[list[FloatArray], FloatArray]:
        return self._on_calibration_rows("probabilities", self._probabilities)

    def _set_calibration(self) -> tuple[float, list[Scores]]:
        """Return the usual width, and the strangeness of each target's true classes."""
        sample = self._calibration_rows()
        probabilities, widths = self._loo_probabilities()
        usual_width = float(np.average(widths, weights=sample.counts)) or 1.0
        distributions = []
        for target, shares in zip(self._targets, probabilities, strict=True):
            truth = shares[np.arange(len(shares)), target.codes[sample.rows]]
            distributions.append(self._scores(_strangeness(truth, widths, usual_width)))
        return usual_width, distributions

    @takes_shards
    def predict_set(self, X: Any, level: float = 0.9) -> Any:
        """Return which classes are in each query's set, shape (n_queries, n_classes).

        A new row's class is in its set with probability ``level``. A set is empty when no class is
        likely enough, as must happen when the classifier is right more often than ``level``.
        """
        level = check_level(level)
        cells = self._encode(X)
        probabilities, widths = self._probabilities(cells)
        unlike = self._with_rare_gaps(cells)
        usual_width, distributions = self._once("sets", self._set_calibration)
        sets: list[BoolArray] = []
        for shares, scores in zip(probabilities, distributions, strict=True):
            bound = scores.bound(level)
            sets.append(_strangeness(shares, widths[:, None], usual_width) <= bound)
            sets[-1][unlike] |= _likeliest(shares[unlike], level)
        if bound == np.inf:
            warn_too_few(scores.size, level, "every class is in every set")
        return self._per_target(sets)

    def _loo_scores(self) -> Any:
        sample = self._calibration_rows()
        probabilities, _ = self._loo_probabilities()
        decisions = self._on_calibration_rows("decisions", self._predict)
        predictions = decisions.reshape(len(sample.rows), -1)
        scores = []
        for target, shares, predicted in zip(
            self._targets, probabilities, predictions.T, strict=True
        ):
            truth = target.codes[sample.rows]
            weights = sample.masses * target.class_weights[truth]
            hits = [predicted == target.classes[truth], truth == target.prior.argmax()]
            priors = np.broadcast_to(target.prior, shares.shape)
            losses = [target.log_losses(truth, each.T) for each in (shares, priors)]
            scores.append(
                {
                    "accuracy": compare(np.array(hits), weights),
                    "log_loss": compare(np.array(losses), weights),
                }
            )
        return self._per_target(scores)

    def _nearest_error(self) -> NearestError:
        self._check_fitted()
        self._need_every_row()
        if len(self._targets) > 1 or self._rows.total < 2:
            raise ValueError("The Bayes error is checked for one target, on two rows or more.")
        return nearest_error(self._finder, self._targets[0], self._has_copies, self._threads)

    def _describer(self, hoods: Neighborhoods) -> Describer:
        # What a vote for each class is worth once weights, smoothing and sharpness have acted.
        first = self._targets[0]
        totals = first.tally(hoods)
        worth = first.probabilities(totals, self._voting) / np.where(totals > 0, totals, np.inf)
        worth *= first.class_weights[:, None]

        def describe(members: Members) -> dict[str, AnyArray]:
            codes = [target.codes[members.rows] for target in self._targets]
            labels = [t.classes[each] for t, each in zip(self._targets, codes, strict=True)]
            columns = dict(
                zip(target_names(self._training.heading.target_names), labels, strict=True)
            )
            if len(codes) == 1:
                columns["vote"] = members.votes * worth[codes[0], members.hoods]
            return columns

        return describe
