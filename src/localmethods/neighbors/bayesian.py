"""`BayesianKNNClassifier`."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.decisions.calibration import check_level
from localmethods.decisions.classes import ClassTarget
from localmethods.decisions.estimator import Classifier
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.neighbors.finding import Window
from localmethods.neighbors.geometry import is_auto
from localmethods.neighbors.indexed import Indexed, check_choice
from localmethods.neighbors.likelihood import Likelihood
from localmethods.neighbors.posterior import Atoms, Posterior
from localmethods.neighbors.sampling import effective_size, run_chains
from localmethods.records import Record
from localmethods.search.index import check_k
from localmethods.search.naming import MetricLike
from localmethods.shards.lazy import takes_shards
from localmethods.tables.arranging import Training
from localmethods.tables.schema import warn
from localmethods.tables.stored import describe_rows

MOST_NEIGHBORS = 8192

_SMALL_TABLE = 1000
_FIRST_LIMIT = 64
_AT_LIMIT = 1e-3
"""The most mass that the top quarter of the ks may have."""
_SPREAD_DRAWS = 2000
_SCORED_ROWS = 5000
_DIAGNOSTICS = ("acceptance_rate", "effective_sample_size")


class BayesianKNNClassifier(Classifier, Indexed):
    """Probabilistic kNN (Holmes and Adams 2002), averaged over k and the strength β of the vote.

    With s the classes' shares of the k nearest rows, their probabilities are the softmax of β s.
    The likelihood is the product of those over the training rows, each without itself. Tied rows
    share their votes.

    Parameters
    ----------
    max_neighbors : int or "auto", default="auto"
        The greatest k. "auto" is one less than the rows, up to 1,000 rows. Above that it widens
        while posterior mass sits near the limit, to 8,192 at most.
    metric : str or callable, default="euclidean"
    scale : {"standard", "robust", "range", None}, default="standard"
    k_prior : sequence, SciPy distribution or callable, optional
        Relative weights, from k = 1. By default, uniform.
    beta_prior : SciPy distribution or callable, optional
        A density, up to a constant, taken from 0 to 2,000. By default, half a normal with standard
        deviation 300: flat for any usual table, and proper where the classes are separable.
    inference : {"quadrature", "mcmc"}, default="quadrature"
    n_draws : int, default=20000
        For "mcmc", over 20 chains and after their warm-up.
    loss, feature_weights, categorical, index, metric_params, n_jobs
        As for `KNNClassifier`.
    random_state : int, default=0
        For "mcmc".

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    max_neighbors_ : int
    posterior_k_ : ndarray of shape (max_neighbors_,)
        Entry i is the probability of k = i + 1.
    posterior_beta_ : ndarray of shape (n_draws,)
        Draws of equal weight: the chains', or 2,000 spread evenly over the quadrature's posterior.
    acceptance_rate_, effective_sample_size_ : float
        For "mcmc". The size is the lesser of those for k and β.

    Examples
    --------
    >>> x = np.arange(12.0)
    >>> model = BayesianKNNClassifier().fit(x, [0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])
    >>> model.predict([1.0, 10.0])
    array([0, 1])
    """

    max_neighbors: Any
    k_prior: Any
    beta_prior: Any
    inference: str
    n_draws: int
    loss: Any

    _has_classes = True

    def __init__(
        self,
        max_neighbors: int | str = "auto",
        metric: MetricLike = "euclidean",
        scale: str | None = "standard",
        k_prior: Any = None,
        beta_prior: Any = None,
        inference: str = "quadrature",
        *,
        n_draws: int = 20_000,
        loss: Any = "zero_one",
        feature_weights: Any = None,
        categorical: Any = None,
        index: Any = "auto",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: int | None = 0,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Find the posterior.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance, scaled to a mean of 1: of a row's vote, and of its log likelihood.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        self._forget()
        check_choice("inference", self.inference, ("quadrature", "mcmc"))
        check_k(self.n_draws, np.inf, "n_draws")
        self._take(self._read(X, y, sample_weight, counts))
        posterior = self._posterior()
        if self.inference == "mcmc":
            self._sample(posterior)
        else:
            places, u = posterior.spread_draws(_SPREAD_DRAWS)
            self._atoms, self.posterior_k_ = posterior.atoms(), posterior.masses
            self._draws = Atoms(places, np.expm1(u), np.full(len(u), 1 / len(u)))
            self.posterior_beta_ = self._draws.betas.copy()
        self._finish()
        return self

    def _take(self, training: Training) -> None:
        self._training = training
        labels = training.only_labels(type(self).__name__)
        self._target = ClassTarget(training.rows, labels, None, self.loss)
        self._move_to(self._spaces()[0])

    def _finish(self) -> None:
        self.classes_, self.max_neighbors_ = self._target.classes, len(self.posterior_k_)
        self._adopt_columns(self._training.heading.schema)

    def _state(self) -> dict[str, Any]:
        return {
            "table": describe_rows(self._training.heading, self._training.block()),
            "posterior_k": self.posterior_k_,
            "posterior_beta": self.posterior_beta_,
            "nodes": self._atoms.described(),
            "draws": self._draws.described(),
        } | {name: getattr(self, f"{name}_", None) for name in _DIAGNOSTICS}

    def _restore(self, state: Record) -> None:
        self._take(self._read_stored(state))
        self.posterior_k_ = state.floats("posterior_k", None)
        self.posterior_beta_ = state.floats("posterior_beta", None)
        self._atoms, self._draws = (
            Atoms.read(state.part(name), len(self.posterior_k_)) for name in ("nodes", "draws")
        )
        self.__dict__.update(
            (f"{name}_", state.get(name)) for name in _DIAGNOSTICS if name in state
        )
        self._finish()

    def _posterior(self) -> Posterior:
        others, is_open = int(self._rows.total) - 1, is_auto(self.max_neighbors)
        if not others:
            raise ValueError("Bayesian kNN needs two rows or more; the table has 1 sample.")
        if not is_open:
            check_k(self.max_neighbors, np.inf, "max_neighbors")
        most = min(others, MOST_NEIGHBORS if is_open else int(self.max_neighbors))
        limit = _FIRST_LIMIT if is_open and others >= _SMALL_TABLE else most
        likelihood = Likelihood(self._finder, self._target, self._threads)
        while True:
            likelihood.extend(limit)
            posterior = Posterior(likelihood, self.k_prior, self.beta_prior)
            below = posterior.masses[: limit - limit // 4].sum()
            if limit == most or below > 1 - _AT_LIMIT:
                break
            # Mass hard against the limit means that the mode is still far off.
            limit = min(most, limit * (2 if below > _AT_LIMIT else 3))
        if not posterior.masses.any():
            raise ValueError(f"k_prior gives no weight to any k from 1 to {limit:,}.")
        if is_open and limit < others and below <= 1 - _AT_LIMIT:
            warn(
                f"{1 - below:.0%} of the posterior is near the limit of k = {limit:,}. The columns "
                "may say little about the class; to go further, name max_neighbors."
            )
        return posterior

    def _sample(self, posterior: Posterior) -> None:
        places, u, self.acceptance_rate_ = run_chains(posterior, self.n_draws, self._seed())
        self.effective_sample_size_ = min(effective_size(1.0 * places), effective_size(u))
        self.posterior_k_ = np.bincount(places.ravel(), minlength=len(posterior.masses)) / u.size
        self.posterior_beta_ = np.expm1(u).ravel()
        # Close draws say the same, so prediction takes every few.
        kept = slice(None, None, max(1, len(u) * u.shape[1] // (2 * _SPREAD_DRAWS)))
        betas = np.expm1(u[kept]).ravel()
        self._atoms = self._draws = Atoms(
            places[kept].ravel(), betas, np.full(len(betas), 1 / len(betas))
        )

    def _over(
        self,
        cells: FloatArray,
        atoms: Atoms,
        summary: Callable[[FloatArray], FloatArray],
        own_rows: IntArray | None = None,
    ) -> FloatArray:
        """Return a summary of the probabilities, which come in shape (classes, queries, atoms)."""
        n_classes = len(self.classes_)
        places, which = np.unique(atoms.places, return_inverse=True)

        def answer(hoods: Neighborhoods) -> tuple[FloatArray]:
            totals = self._target.tally(hoods).reshape(n_classes, len(hoods.cells), -1)
            lags = (totals - totals.max(axis=0)) / np.maximum(totals.sum(axis=0), 1e-300)
            odds = lags.take(which, axis=2)
            odds *= atoms.betas
            np.exp(odds, out=odds)
            odds /= odds.sum(axis=0)
            return (summary(odds),)

        width = n_classes * len(which) // len(places) // 2
        window = Window(places + 1.0)
        return self._finder.collect(cells, window, answer, self._threads, own_rows, width)[0][:, 0]

    def _probabilities(self, cells: FloatArray, own_rows: IntArray | None = None) -> FloatArray:
        atoms = self._atoms
        return self._over(
            cells, atoms, lambda each: np.einsum("cqa,a->qc", each, atoms.weights), own_rows
        )

    @property
    def recall_(self) -> float:
        """The measured share of the most probable k neighbours that the index finds."""
        self._check_fitted()
        return self._finder.searcher.recall(
            min(int(self.posterior_k_.argmax()) + 2, self._rows.n_sites)
        )

    @property
    def loo_scores_(self) -> dict[str, Any]:
        """Accuracy and log loss with each row left out of its own vote, beside the prior's."""

        def score() -> dict[str, Any]:
            sample, target = self._rows.sample(_SCORED_ROWS), self._target
            shares = self._probabilities(self._rows.cells_of(sample.rows), sample.rows).T
            return target.scores(target.codes[sample.rows], shares, target.prior, sample.masses)

        return self._once("scores", score)

    @takes_shards
    def predict_proba(self, X: Any) -> FloatArray:
        """Return each class's posterior predictive probability, shape (n_queries, n_classes)."""
        return self._probabilities(self._encode(X))

    @takes_shards
    def predict(self, X: Any) -> AnyArray:
        """Return the class of least expected loss."""
        probabilities = self.predict_proba(X).T
        return np.asarray(self.classes_[self._target.best(probabilities)])

    @takes_shards
    def credible_interval(self, X: Any, level: float = 0.9) -> FloatArray:
        """Return central bounds on each class's probability, shape (n_queries, n_classes, 2).

        They reflect the doubt about k and β, not the luck of which rows lie near the query.
        """
        cells = self._encode(X)
        tails = 0.5 + check_level(level) * np.array([-0.5, 0.5])
        places = (tails * len(self._draws.betas)).astype(np.intp)
        return self._over(
            cells, self._draws, lambda each: np.sort(each)[:, :, places].swapaxes(0, 1)
        )
