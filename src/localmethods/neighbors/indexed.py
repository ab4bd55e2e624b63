"""What every estimator on nearest neighbours does first: read a table and index its rows."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from localmethods.arrays import FloatArray
from localmethods.decisions.estimator import Estimator
from localmethods.engine.threads import thread_count
from localmethods.neighbors.column_weights import Lesson
from localmethods.neighbors.finding import Finder
from localmethods.neighbors.geometry import Geometry, Space, candidate_spaces, is_auto
from localmethods.records import Record
from localmethods.search.naming import check_metric
from localmethods.search.plans import read_plan
from localmethods.search.sparse import SPARSE_METRICS
from localmethods.tables.arranging import Block, Heading, Training, arrange, read_block
from localmethods.tables.frames import Table
from localmethods.tables.items import read_table
from localmethods.tables.rows import Rows
from localmethods.tables.schema import listed
from localmethods.tables.stored import read_rows
from localmethods.tables.training import SCALES, Summary


def check_choice(name: str, value: Any, allowed: Sequence[str | None]) -> None:
    """Raise unless a setting is one of those allowed."""
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} must be one of {listed(allowed, 20)}; got {value!r}.")


def describe_input(tags: Any, metric: Any) -> Any:
    """Return scikit-learn's tags, with what a table may hold under this metric."""
    is_precomputed = metric == "precomputed"
    tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed
    tags.input_tags.allow_nan = not is_precomputed
    tags.input_tags.sparse = metric in ("auto", *SPARSE_METRICS)
    return tags


class Indexed(Estimator):
    """From a table to points, and an index over them."""

    metric: Any
    metric_params: Any
    scale: Any
    categorical: Any
    index: Any
    n_jobs: Any
    random_state: Any

    _has_classes: bool
    _training: Training

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    def _seed(self) -> int:
        seed = 0 if self.random_state is None else self.random_state
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise ValueError(f"random_state must be a whole number, 0 or more; got {seed!r}.")
        return int(seed)

    def _check_settings(self, table: Table | None) -> None:
        check_choice("scale", self.scale, SCALES)
        self._plan = read_plan(self.index)
        metric = "euclidean" if is_auto(self.metric) else self.metric
        check_metric(metric, self.metric_params, table)

    def _read(self, X: Any, y: Any, sample_weight: Any, counts: Any) -> Training:
        self._need_target(y)
        self._check_settings(table := read_table(X, callable(self.metric)))
        extras = sample_weight, counts, self.categorical
        return self._arranged(*read_block(table, y, *extras, has_classes=self._has_classes))

    def _read_stored(self, state: Record) -> Training:
        self._check_settings(None)
        return self._arranged(*read_rows(state.part("table"), self._has_classes))

    def _arranged(self, heading: Heading, block: Block, whole: Summary | None = None) -> Training:
        merges, are_distances = getattr(self, "ties", "") != "random", self.metric == "precomputed"
        return arrange(
            heading, block, self._threads, merges=merges, are_distances=are_distances, whole=whole
        )

    @property
    def _rows(self) -> Rows:
        return self._training.rows

    def _needs_euclid(self) -> bool:
        """Return whether a metric that was left open must be Euclid's."""
        return self._plan.recall < 1

    def _spaces(self, lesson: Callable[[], Lesson] | None = None, seed: int = 0) -> list[Space]:
        given = Geometry._make(getattr(self, name, "auto") for name in Geometry._fields)
        return candidate_spaces(
            self._rows, given, lesson, self._needs_euclid(), seed, self._threads
        )

    def _move_to(self, space: Space) -> None:
        self.__dict__.pop("_finder", None)  # Two indexes at once would raise the peak of memory.
        self._space = space
        self._finder = Finder(self._rows, space.distance, self._plan, self._threads)

    def _encode(self, X: Any) -> FloatArray:
        self._check_fitted()
        return self._space.ranking.apply(self._rows.table.schema.encode(X, type(self).__name__))

    def __sklearn_tags__(self) -> Any:
        return describe_input(super().__sklearn_tags__(), self.metric)
