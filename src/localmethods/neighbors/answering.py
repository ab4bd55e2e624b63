"""What a fitted kNN or radius estimator can say about a query's neighbours, and about itself."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.decisions.calibration import Scores
from localmethods.decisions.explanation import Describer, accounts, as_frame
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.engine.votes import tie_slack
from localmethods.neighbors.checks import Locality, locality
from localmethods.neighbors.finding import Answer, Window
from localmethods.neighbors.fitting import CHOICE_ROWS
from localmethods.neighbors.listing import nearest_rows
from localmethods.neighbors.sharding import Sharding
from localmethods.neighbors.tuning import affordable_rows, choose
from localmethods.search.index import check_k
from localmethods.search.sizes import MOST_RESULTS, check_list_lengths
from localmethods.shards.lazy import takes_shards
from localmethods.tables.rows import Sample
from localmethods.tables.schema import warn

Value = TypeVar("Value")

_ACCOUNT_COLUMNS = 5
"""Beside two for each of the table's: the query, the row, its distance, vote and target."""
_CALIBRATION_ROWS = 10_000
_RARE_GAPS = 0.05


class LocalEstimator(Sharding):
    """The answers that do not depend on the kind of target."""

    @abstractmethod
    def _typical_k(self) -> int:
        """Return the number of rows in a usual neighbourhood."""

    @abstractmethod
    def _predict(self, cells: FloatArray, own_rows: IntArray | None = None) -> AnyArray:
        """Return the predictions for encoded queries."""

    @abstractmethod
    def _describer(self, hoods: Neighborhoods) -> Describer:
        """Return what tells the voters' targets for `explain`."""

    def _collect(
        self, cells: FloatArray, answer: Answer, own_rows: IntArray | None = None, width: int = 8
    ) -> list[AnyArray]:
        """Return the answers from each query's neighbourhood, and warn once of empty ones."""
        may_be_empty = self._window.by_radius and own_rows is None

        def with_sizes(hoods: Neighborhoods) -> tuple[AnyArray, ...]:
            return *answer(hoods), hoods.cuts.sizes

        asked = with_sizes if may_be_empty else answer
        answers = self._finder.collect(cells, self._window, asked, self._threads, own_rows, width)
        if may_be_empty and not (sizes := answers.pop()).all():
            outcome = "the class prior" if self._has_classes else "NaN"
            warn(
                f"{np.count_nonzero(sizes == 0):,} of {len(sizes):,} queries have no training row "
                f"within radius {self._window.sizes[0]:.4g}; their answer is {outcome}."
            )
        return [each[:, 0] for each in answers]

    @abstractmethod
    def _loo_scores(self) -> Any:
        """Return `loo_scores_`."""

    @property
    def loo_scores_(self) -> Any:
        """Leave-one-out scores, each beside that of ignoring every column.

        They are the accuracy and log loss, or the root mean square and mean absolute error.
        """
        self._check_fitted()
        if self._excerpts is not None:
            self._calibrate()
        return self._once("scores", self._loo_scores)

    @property
    def recall_(self) -> float:
        """The measured share of a usual neighbourhood that the index finds: 1 if it is exact."""
        self._check_fitted()
        if self._excerpts is not None:
            return self._excerpts.searcher.recall(self._reach()[0] + 1)
        return self._finder.searcher.recall(min(self._typical_k() + 1, self._rows.n_sites))

    def _calibration_rows(self) -> Sample:
        """Return the rows whose leave-one-out scores calibrate the model."""

        def draw() -> Sample:
            self._need_every_row()
            most, window = _CALIBRATION_ROWS, self._window
            return self._rows.sample(
                affordable_rows(self._finder, window, most, self._visits_rows())
            )

        return self._once("sample", draw)

    def _on_calibration_rows(
        self, name: str, answer: Callable[[FloatArray, IntArray], Value]
    ) -> Value:
        """Return ``answer(cells, own_rows)`` for the calibration sample, computing it once."""
        own_rows = self._calibration_rows().rows
        return self._once(name, lambda: answer(self._rows.cells_of(own_rows), own_rows))

    def _scores(self, scores: FloatArray) -> Scores:
        """Return the distribution of one score over the calibration sample."""
        sample = self._calibration_rows()
        distinct = (
            min(self._rows.n_sites / float(sample.counts.sum()), 1.0) if self._has_copies else 1.0
        )
        return Scores(scores, sample, distinct)

    def _with_rare_gaps(self, cells: FloatArray) -> IntArray:
        """Return the queries with a gap that calibration has seldom or never seen."""
        table = self._rows.table
        is_rare = table.moments.known > (1 - _RARE_GAPS) * table.total
        return np.flatnonzero(np.isnan(cells) @ (is_rare & (self.feature_weights_ > 0)))

    def _widths(
        self, cells: FloatArray, own_rows: IntArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Return each query's distance to the last row of a usual neighbourhood, and its error."""
        widths, rounding = self._finder.collect(
            cells,
            Window(np.array([float(self._typical_k())]), drops_copies=self._has_copies),
            lambda hoods: (hoods.cuts.widths, hoods.found.rounding),
            self._threads,
            own_rows,
        )
        return widths[:, 0], rounding[:, 0]

    def _locality(self, k: int | None) -> Locality:
        self._check_fitted()
        self._need_one_place()
        others = self._rows.total - 1
        k = int(min(self._typical_k(), others or 1)) if k is None else k
        check_k(k, others, "n_neighbors")
        return locality(self._finder, k, self._threads)

    @takes_shards
    def typicality(self, X: Any) -> FloatArray:
        """Return the share of training rows whose own neighbourhood is at least as wide.

        It is near 0 for a query far from the data, and about uniform for rows like the training
        rows. In a large table it is measured on a sample, of 10,000 rows at most.
        """

        def own_widths() -> Scores:
            own_rows = self._calibration_rows().rows
            return self._scores(self._widths(self._rows.cells_of(own_rows), own_rows)[0])

        cells = self._encode(X)
        widths, rounding = self._widths(cells)
        widths += self._finder.distance.skipped(self._rows.table, cells)
        return self._once("widths", own_widths).share_at_least(widths - tie_slack(widths, rounding))

    @takes_shards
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

        def answer(hoods: Neighborhoods) -> tuple[AnyArray]:
            return (accounts(hoods, self._describer(hoods)),)

        def sampled(some: IntArray) -> AnyArray:
            return self._finder.collect(asked[some], self._window, answer, self._threads)[0][:, 0]

        most_lines = MOST_RESULTS // (_ACCOUNT_COLUMNS + 2 * cells.shape[1])
        check_list_lengths(sampled, len(asked), len(self._rows), most_lines)
        (lists,) = self._collect(asked, answer)
        library = table.library or schema.library
        return as_frame(
            lists[: len(cells)], lists[0][:0], self._rows, self._finder.distance, asked, library
        )

    @takes_shards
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
            distances = self._in_table_order(distances, np.nan)
            numbers = self._in_table_order(numbers, -1)
        return (distances, numbers) if return_distance else numbers

    def _in_table_order(self, values: AnyArray, dropped: Any) -> AnyArray:
        """Return the training rows' values in the user's order, and ``dropped`` for weight 0."""
        n_given = self._training.heading.n_given
        result = np.empty((n_given, *values.shape[1:]), values.dtype)
        if n_given > len(values):
            result = np.full(result.shape, dropped, np.result_type(values, np.array(dropped)))
        result[self._rows.numbers] = values
        return result

    @property
    def loo_predictions_(self) -> AnyArray:
        """Each training row's prediction from all the others. A row of weight 0 has a gap."""

        def predict() -> AnyArray:
            self._need_every_row()
            own_rows = np.arange(len(self._rows))
            twin = copy.copy(self)
            twin._window = self._own_window(self._window)
            predictions = twin._predict(self._rows.cells_of(own_rows), own_rows)
            return self._in_table_order(predictions, None if self._has_classes else np.nan)

        return self._once("predictions", predict)

    @property
    def loo_curve_(self) -> dict[Any, float]:
        """The leave-one-out loss of each k or radius that was tried, under the chosen settings."""

        def single_point() -> dict[Any, float]:
            self._need_every_row()
            sample = self._rows.sample(CHOICE_ROWS)
            window = self._own_window(self._window)
            trial = self._trial(window, sample)
            return choose(self._finder, window, sample, trial, self._threads).curve

        return self._once("curve", single_point)
