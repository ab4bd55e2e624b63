"""What the kNN and radius estimators share: fitting, tuning, and answers about the neighbours."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.decisions.calibration import Scores
from localmethods.decisions.explanation import Describer, accounts, as_frame
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.engine.threads import thread_count
from localmethods.neighbors.column_weights import Lesson
from localmethods.neighbors.finding import KERNELS, TIES, Answer, Finder, Rule
from localmethods.neighbors.geometry import Geometry, Space, candidate_spaces, is_auto
from localmethods.neighbors.listing import nearest_rows
from localmethods.neighbors.tuning import Choice, Trial, best_choice, choose, tuning_rows
from localmethods.search.choice import METHODS
from localmethods.search.naming import check_metric
from localmethods.tables.frames import Table
from localmethods.tables.rows import Rows, Sample, Training, read_training
from localmethods.tables.schema import listed, warn
from localmethods.tables.training import SCALES

Value = TypeVar("Value")

_CALIBRATION_ROWS = 10_000
_CHOICE_ROWS = 100_000
_CHOICE_CELLS = 2**24


class LocalEstimator(BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """Table to points, points to neighbourhood, neighbourhood to decision.

    A subclass supplies the middle step, from `knn` or `radius`, and the last, from `classifying`
    or `regressing`.
    """

    metric: Any
    metric_params: Any
    scale: Any
    weights: Any
    categorical: Any
    index: Any
    n_jobs: Any
    random_state: Any

    _size_name: str
    _has_classes: bool

    @abstractmethod
    def _given_sizes(self, rows: Rows) -> FloatArray:
        """Return the ks or radii that the user named, checked and ascending."""

    @abstractmethod
    def _auto_sizes(self, sample: Sample) -> FloatArray:
        """Return the ks or radii to try when the user named none."""

    @abstractmethod
    def _typical_k(self) -> int:
        """Return the number of rows in a usual neighbourhood."""

    @abstractmethod
    def _read_targets(self, training: Training) -> None:
        """Keep the targets, and check the parameters of the decision."""

    @abstractmethod
    def _lesson(self) -> Lesson:
        """Return what the column weights are to predict."""

    @abstractmethod
    def _trial(self, is_tuned: bool, rule: Rule, sample: Sample) -> Trial:
        """Return the settings of the decision that are open, of which there is at least one."""

    @abstractmethod
    def _adopt(self, setting: dict[str, Any]) -> None:
        """Decide by this setting from now on."""

    @abstractmethod
    def _predict(self, cells: FloatArray, own_rows: IntArray | None = None) -> AnyArray:
        """Return the predictions for encoded queries."""

    @abstractmethod
    def _describer(self, hoods: Neighborhoods) -> Describer:
        """Return what tells the voters' targets for `explain`."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments as they are, which is all that scikit-learn allows."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Learn the table's columns, index its rows, and tune whatever was left open.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            An array, data frame or list, of numbers, categories, truth values and dates, with gaps.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance: it multiplies a row's vote, and zero drops the row.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        for name in [name for name in vars(self) if name.endswith("_") or name == "_lazy"]:
            delattr(self, name)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        is_tuned = is_auto(getattr(self, self._size_name))
        table = Table(X)
        rule = self._check_settings(table, is_tuned)
        training = read_training(
            table,
            y,
            sample_weight,
            counts,
            self.categorical,
            self._has_classes,
            rule.ties != "random",
        )
        self._rows = rows = training.rows
        self._n_given, self._is_flat = training.n_given, training.is_flat
        self._target_names = training.target_names
        sizes = None if is_tuned else self._given_sizes(rows)
        self._read_targets(training)
        given = Geometry(*(getattr(self, name) for name in Geometry._fields))
        self._is_tuned = is_tuned
        lesson = self._lesson if is_tuned else None
        spaces = candidate_spaces(rows, given, lesson, rule.seed, self._threads)
        choices = [self._tune(space, rule, sizes) for space in spaces]
        best = best_choice(choices)
        space, choice = spaces[best], choices[best]
        if space is not spaces[-1]:
            self._move_to(space)
        self._adopt(choice.setting)
        self._rule = rule.at(choice.size)
        self._lazy: dict[str, Any] = {"curve": choice.curve} if choice.curve else {}
        setattr(self, f"{self._size_name}_", choice.size)
        self.feature_weights_ = space.weights
        self.best_params_ = self.get_params() | space.settled._asdict() | choice.setting
        self.best_params_ |= {self._size_name: choice.size, "weights": rule.weights}
        self.n_features_in_ = table.n_columns
        if table.names is not None and all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, object)
        return self

    def _check_settings(self, table: Table, is_tuned: bool) -> Rule:
        check_metric(
            "euclidean" if is_auto(self.metric) else self.metric, self.metric_params, table
        )
        ties = getattr(self, "ties", "share")
        for name, value, allowed in [
            ("scale", self.scale, SCALES),
            ("weights", self.weights, ("auto", *KERNELS)),
            ("ties", ties, TIES),
            ("index", self.index, METHODS),
        ]:
            if not (value is None or isinstance(value, str)) or value not in allowed:
                raise ValueError(f"{name} must be one of {listed(allowed, 20)}; got {value!r}.")
        seed = 0 if self.random_state is None else self.random_state
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise ValueError(f"random_state must be a whole number, 0 or more; got {seed!r}.")
        weights = ("peaked" if is_tuned else "uniform") if is_auto(self.weights) else self.weights
        return Rule(np.empty(0), self._size_name == "radius", weights, ties, int(seed))

    def _move_to(self, space: Space) -> None:
        self.__dict__.pop("_finder", None)  # Two indexes at once would raise the peak of memory.
        self._ranking = space.ranking
        self._finder = Finder(self._rows, space.distance, self.index, self._threads)

    def _tune(self, space: Space, rule: Rule, sizes: FloatArray | None) -> Choice:
        """Index the rows in this space, and return the best size and setting there."""
        self._move_to(space)
        if sizes is None:
            sample = self._rows.sample(tuning_rows(self._rows), self._emphasis())
            sizes = self._auto_sizes(sample)
        else:
            most = min(_CHOICE_ROWS, _CHOICE_CELLS // len(sizes))
            sample = self._rows.sample(most if len(sizes) > 1 else 1)
        rule = rule._replace(sizes=sizes)
        trial = self._trial(self._is_tuned, rule, sample)
        if len(sizes) * len(trial.settings) == 1 and not self._is_tuned:
            return Choice(rule.named_sizes()[0], trial.settings[0], 0.0, {})
        return choose(self._finder, rule, sample, trial, self._threads)

    def _emphasis(self) -> FloatArray | None:
        """Return how much likelier each row should be to be sampled for tuning, if any is."""
        return None

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return "_lazy" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_precomputed = isinstance(self.metric, str) and self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed
        tags.input_tags.allow_nan = not is_precomputed
        tags.target_tags.multi_output = True
        return tags

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _once(self, name: str, compute: Callable[[], Value]) -> Value:
        """Return something that follows from the fit, computing it when first asked."""
        self._check_fitted()
        if name not in self._lazy:
            self._lazy[name] = compute()
        return self._lazy[name]  # type: ignore[no-any-return]

    def _encode(self, X: Any) -> FloatArray:
        self._check_fitted()
        return self._ranking.apply(self._rows.table.schema.encode(X, type(self).__name__))

    def _collect(
        self, cells: FloatArray, answer: Answer, own_rows: IntArray | None = None, width: int = 8
    ) -> list[AnyArray]:
        """Return the answers from each query's neighbourhood, and warn once of empty ones."""
        *answers, sizes = self._finder.collect(
            cells,
            self._rule,
            lambda hoods: (*answer(hoods), hoods.cuts.sizes),
            self._threads,
            own_rows,
            width,
        )
        if self._rule.by_radius and own_rows is None and not sizes.all():
            outcome = "the class prior" if self._has_classes else "NaN"
            warn(
                f"{np.count_nonzero(sizes == 0):,} of {len(sizes):,} queries have no training row "
                f"within radius {self._rule.sizes[0]:.4g}; their answer is {outcome}."
            )
        return [each[:, 0] for each in answers]

    def _calibration_sample(self) -> tuple[Sample, FloatArray]:
        """Return the rows whose leave-one-out scores calibrate the model, and their cells."""
        sample = self._once("sample", lambda: self._rows.sample(_CALIBRATION_ROWS))
        return sample, self._rows.cells_of(sample.rows)

    @property
    def _optimism(self) -> float:
        """By how many rows in rank tuning flatters a leave-one-out score, as measured."""
        return 1.0 if self._is_tuned else 0.0

    def _widths(
        self, cells: FloatArray, own_rows: IntArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return each query's distance to the last row of a usual neighbourhood, and its error."""
        widths, rounding = self._finder.collect(
            cells,
            Rule(np.array([float(self._typical_k())])),
            lambda hoods: (hoods.cuts.widths, hoods.found.rounding),
            self._threads,
            own_rows,
        )
        return widths[:, 0], rounding[:, 0]

    def typicality(self, X: Any) -> FloatArray:
        """Return the share of training rows whose own neighbourhood is at least as wide.

        It is near 0 for a query far from the data, and about uniform for rows like the training
        rows. Beyond 10,000 training rows it is measured on that many.
        """

        def own_widths() -> Scores:
            sample, cells = self._calibration_sample()
            return Scores(self._widths(cells, sample.rows)[0], sample)

        widths, rounding = self._widths(self._encode(X))
        return self._once("widths", own_widths).share_at_least(widths * (1 - 1e-11) - rounding)

    def explain(self, X: Any) -> Any:
        """Return a frame with a line for each neighbour that votes on each query, nearest first.

        Its columns are ``query`` and ``row`` (positions in X and in the training table),
        ``distance``, ``vote`` (summing to 1 for each query), the target, the neighbour's own
        columns, and each column's share of the distance as ``<column>_share``. A local linear fit
        adds ``<target>_adjusted``: the target moved along the local slopes to the query.

        The frame is of X's library, else of the training table's, else Polars.
        """
        self._check_fitted()
        schema = self._rows.table.schema
        table = schema.table(X)
        cells = self._encode(table)
        asked = cells if len(cells) else self._rows.table.cells[:1]
        (lists,) = self._collect(asked, lambda hoods: (accounts(hoods, self._describer(hoods)),))
        library = table.library or schema.library
        return as_frame(
            lists[: len(cells)], lists[0][:0], self._rows, self._finder.distance, asked, library
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and row numbers of exactly k nearest training rows, nearest first.

        With no X, the queries are the training rows, and none is its own neighbour.
        """
        self._check_fitted()
        k = self._typical_k() if n_neighbors is None else n_neighbors
        cells = None if X is None else self._encode(X)
        distances, numbers = nearest_rows(self._finder, cells, k, self._threads)
        if X is None:
            distances, numbers = (
                self._in_table_order(distances, np.nan),
                self._in_table_order(numbers, -1),
            )
        return (distances, numbers) if return_distance else numbers

    def _in_table_order(self, values: AnyArray, dropped: Any) -> AnyArray:
        """Return the training rows' values in the user's order, and ``dropped`` for weight 0."""
        result = np.empty((self._n_given, *values.shape[1:]), values.dtype)
        if self._n_given > len(values):
            result = np.full(result.shape, dropped, np.result_type(values, np.array(dropped)))
        result[self._rows.numbers] = values
        return result

    @property
    def loo_predictions_(self) -> AnyArray:
        """Each training row's prediction from all the others. A row of weight 0 has a gap."""

        def predict() -> AnyArray:
            own_rows = np.arange(len(self._rows))
            predictions = self._predict(self._rows.cells_of(own_rows), own_rows)
            return self._in_table_order(predictions, None if self._has_classes else np.nan)

        return self._once("predictions", predict)

    @property
    def loo_curve_(self) -> dict[Any, float]:
        """The leave-one-out loss of each k or radius that was tried, under the chosen settings."""

        def single_point() -> dict[Any, float]:
            sample = self._rows.sample(_CHOICE_ROWS)
            trial = self._trial(self._is_tuned, self._rule, sample)
            return choose(self._finder, self._rule, sample, trial, self._threads).curve

        return self._once("curve", single_point)
