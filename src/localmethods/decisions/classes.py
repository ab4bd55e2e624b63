"""Decisions about a class: probabilities from the votes, and the class of least expected cost.

Arrays here have the classes along their first axis, where NumPy reduces quickly.
"""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray, frozen
from localmethods.decisions.calibration import compare
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.engine.votes import ClassWeights, tally_classes
from localmethods.tables.rows import Rows
from localmethods.tables.schema import listed
from localmethods.tables.targets import Labels

_EQUAL = 1e-9
_MOST_WIDENINGS = 8
_LEAST_PROBABILITY = 1e-15


class Voting(NamedTuple):
    """How votes become probabilities."""

    smoothing: float = 0.0
    sharpness: float = 1.0


class ClassTotals(NamedTuple):
    """What a vote needs to know of all the rows."""

    shares: FloatArray
    tie_order: IntArray | None
    """The classes in the order in which they win a tie that nothing else can settle."""


class ClassTarget:
    """One column of classes among the training rows, which may be part of a ``whole`` table.

    Attributes
    ----------
    classes : ndarray
    codes : ndarray
        Each row's position in ``classes``.
    class_weights : ndarray
        What multiplies the weight of each class's rows, scaled to leave the total as it is.
    prior : ndarray
        Each class's share of the weight.
    """

    def __init__(
        self,
        rows: Rows,
        labels: Labels,
        class_weight: Any,
        loss: Any,
        whole: ClassTotals | None = None,
    ) -> None:
        self.classes, self.codes = labels
        self.frequencies = (
            whole.shares if whole else np.bincount(self.codes, rows.masses) / rows.masses.sum()
        )
        if len(self.frequencies) != len(self.classes) or not self.frequencies.all():
            raise ValueError("A class has no weight. Leave its rows out.")
        self.class_weights = _class_weights(class_weight, self.classes, self.frequencies)
        self.class_weights /= self.class_weights @ self.frequencies
        self.prior = self.class_weights * self.frequencies
        self.costs = _costs(loss, self.classes)
        self._by_site = _class_weights_by_site(rows, self.codes)
        # The last resort in a tie must not depend on what the classes are called.
        first_rows = np.full(len(self.classes), len(rows), np.int32)
        np.minimum.at(first_rows, self.codes, np.arange(len(rows), dtype=np.int32))
        ranks = first_rows if not whole or whole.tie_order is None else np.argsort(whole.tie_order)
        self._precedence = np.lexsort(np.array([ranks, -self.prior.round(12)]))

    @property
    def totals(self) -> ClassTotals:
        return ClassTotals(self.frequencies, self._precedence)

    def of(self, rows: Rows, kept: IntArray) -> "ClassTarget":
        """Return the target of some rows, with the classes, prior and costs of them all."""
        smaller = copy.copy(self)
        smaller.codes = self.codes[kept]
        smaller._by_site = _class_weights_by_site(rows, smaller.codes)
        return smaller

    def leading_rows(self, rows: Rows) -> IntArray:
        """Return, for each site, the first row of the class that has the most weight there."""
        if not rows.is_merged:
            return np.arange(len(rows))
        sites = np.repeat(np.arange(rows.n_sites), np.diff(rows.starts))
        pairs = np.unique(sites << 32 | self.codes, return_inverse=True)[1]
        votes = np.bincount(pairs, rows.masses * self.class_weights[self.codes])[pairs]
        keys = np.argsort(self._precedence)[self.codes], -votes.astype(np.float32), sites
        return np.asarray(np.lexsort(keys)[rows.starts[:-1]])

    def tally(
        self, hoods: Neighborhoods, some: IntArray | None = None, by_distance: bool = False
    ) -> FloatArray:
        """Return each class's votes, or votes times distances, in all hoods or ``some``."""
        cuts = hoods.cuts if some is None else hoods.some_cuts(some)
        totals = np.zeros((len(self.classes), len(cuts.ends)))
        tally_classes(hoods.found, cuts, self._by_site, by_distance, totals)
        if not by_distance and hoods.own_rows is not None and cuts.own_votes.any():
            own = hoods.own() if some is None else hoods.own()[some]
            at = self.codes[own], np.arange(len(own))
            rest = totals[at] - cuts.own_votes * hoods.rows.weights[own]
            totals[at] = np.where(rest > 1e-14 * totals[at], rest, 0.0)
        totals *= self.class_weights[:, None]
        return totals

    def probabilities(self, totals: FloatArray, voting: Voting) -> FloatArray:
        """Return the probabilities for these votes. With no votes at all, they are the prior."""
        prior = self.prior[:, None]
        shares = totals + prior * (voting.smoothing or ~totals.any(axis=0))
        if voting.sharpness != 1:
            lifts = shares / np.maximum(prior, 1e-300)
            shares = prior * (lifts / lifts.max(axis=0)) ** voting.sharpness
        return np.asarray(shares / shares.sum(axis=0))

    def decide(self, hoods: Neighborhoods, probabilities: FloatArray) -> IntArray:
        """Return the code of the cheapest class in each neighbourhood."""
        is_best = self.cheapest(probabilities)
        tied = np.flatnonzero(is_best.sum(axis=0) > 1)
        if len(tied):
            is_best[:, tied] = self._nearer(hoods, tied, is_best[:, tied])
            self._ask_further(hoods, tied, is_best, np.arange(len(hoods)), _MOST_WIDENINGS)
        return self.first_of(is_best)

    def cheapest(self, probabilities: FloatArray) -> BoolArray:
        """Return which classes have the least expected cost, up to rounding."""
        if self.costs is None:
            return np.asarray(probabilities >= probabilities.max(axis=0) - _EQUAL)
        expected = np.einsum("tp,th->ph", self.costs, probabilities)
        return np.asarray(expected <= expected.min(axis=0) + _EQUAL * np.ptp(self.costs))

    def first_of(self, is_best: BoolArray) -> IntArray:
        """Return the commonest of the marked classes, whatever they are called."""
        return np.asarray(self._precedence[is_best[self._precedence].argmax(axis=0)])

    def best(self, probabilities: FloatArray) -> IntArray:
        """Return the code of the cheapest class, where there are no neighbours to settle a tie."""
        return self.first_of(self.cheapest(probabilities))

    def scores(
        self, truth: IntArray, probabilities: FloatArray, prior: FloatArray, weights: FloatArray
    ) -> dict[str, Any]:
        """Return the accuracy and log loss of some probabilities, each beside the prior's."""
        both = probabilities, np.broadcast_to(prior[:, None], probabilities.shape)
        return {
            "accuracy": compare(np.array([self.best(each) == truth for each in both]), weights),
            "log_loss": compare(np.array([self.log_losses(truth, each) for each in both]), weights),
        }

    def _nearer(self, hoods: Neighborhoods, tied: IntArray, is_best: BoolArray) -> BoolArray:
        """Keep, of the tied classes, those whose voters are nearest on average."""
        votes = self.tally(hoods, tied)
        distances = np.full(votes.shape, np.inf)
        np.divide(self.tally(hoods, tied, True), votes, out=distances, where=is_best & (votes > 0))
        rounding = hoods.found.rounding[tied // hoods.n_sizes]
        return is_best & (distances <= distances.min(axis=0) * (1 + _EQUAL) + rounding)  # type: ignore[no-any-return]

    def _ask_further(
        self,
        hoods: Neighborhoods,
        some: IntArray,
        is_best: BoolArray,
        columns: IntArray,
        rounds: int,
    ) -> None:
        """Let the next neighbours settle ties. ``columns`` place the hoods in ``is_best``."""
        tied = some[(is_best[:, columns[some]].sum(axis=0) > 1) & (hoods.cuts.sizes[some] > 0)]
        if not rounds or not len(tied):
            return
        for part, wider in hoods.widen(hoods, tied):
            at = columns[part]
            votes = np.where(is_best[:, at], self.tally(wider), -1.0)
            is_best[:, at] = votes >= votes.max(axis=0) * (1 - _EQUAL)
            self._ask_further(wider, np.arange(len(at)), is_best, at, rounds - 1)

    def log_losses(self, truth: IntArray, probabilities: FloatArray) -> FloatArray:
        """Return minus the log of the probability given to each true class."""
        return -np.log(np.maximum(probabilities[truth, np.arange(len(truth))], _LEAST_PROBABILITY))

    def decision_losses(self, truth: IntArray, decisions: IntArray) -> FloatArray:
        """Return the cost of each decision, which is 1 for an error unless costs were given."""
        return (truth != decisions) * 1.0 if self.costs is None else self.costs[truth, decisions]


def _class_weights_by_site(rows: Rows, codes: IntArray) -> ClassWeights:
    if not rows.is_merged:
        return ClassWeights(np.empty(0, np.int32), codes, rows.masses)
    keys = np.repeat(np.arange(rows.n_sites) << 32, np.diff(rows.starts)) | codes
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    starts = np.searchsorted(firsts, rows.starts).astype(np.int32)
    return ClassWeights(
        starts, codes[order[firsts]], frozen(np.add.reduceat(rows.masses[order], firsts))
    )


def _class_weights(class_weight: Any, classes: AnyArray, frequencies: FloatArray) -> FloatArray:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return 1 / frequencies
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be 'balanced' or a dict by class; got {class_weight!r}."
        )
    labels = classes.tolist()
    # A fold of cross-validation may lack a rare class, so a spare key alone is no mistake.
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(labels)}."
        )
    weights = np.array([class_weight.get(label, 1.0) for label in labels], float)
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise ValueError("class_weight must be finite and not negative, and not all zero.")
    return weights


def _costs(loss: Any, classes: AnyArray) -> FloatArray | None:
    """Return the cost matrix, with true classes as rows, or None for the 0-1 loss."""
    if isinstance(loss, str) and loss == "zero_one":
        return None
    labels = classes.tolist()
    if hasattr(loss, "loc") and set(labels) <= set(loss.index) & set(loss.columns):
        loss = loss.loc[labels, labels]
    try:
        if callable(loss):
            loss = [[loss(true, predicted) for predicted in labels] for true in labels]
        elif isinstance(loss, Mapping):
            loss = [[loss[true][predicted] for predicted in labels] for true in labels]
        costs = np.array(loss, float)
    except (KeyError, ValueError):
        costs = np.empty(0)
    if costs.shape != (len(labels), len(labels)) or not np.isfinite(costs).all():
        raise ValueError(
            "loss must be 'zero_one', a function of the true and predicted class, or a finite "
            f"{len(labels)} × {len(labels)} cost matrix with true classes as rows, in the order "
            f"{listed(labels)}."
        )
    return costs
