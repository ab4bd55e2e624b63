"""How the kNN and radius estimators are fitted: check, sort, learn a distance, index, tune."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.neighbors.column_weights import Lesson
from localmethods.neighbors.finding import KERNELS, TIES, Window
from localmethods.neighbors.geometry import Space, fit_space, is_auto
from localmethods.neighbors.indexed import Indexed, check_choice
from localmethods.neighbors.learned import Learned, Whole, describe_learned, read_learned
from localmethods.neighbors.tuning import (
    Choice,
    Trial,
    affordable_rows,
    auto_ks,
    best_choice,
    choose,
    tuning_rows,
)
from localmethods.records import Record
from localmethods.shards.sources import Raw
from localmethods.tables.arranging import Training
from localmethods.tables.copies import has_copies
from localmethods.tables.rows import Sample
from localmethods.tables.stored import describe_rows

CHOICE_ROWS = 100_000
_CHOICE_CELLS = 2**24


class SelfTuning(Indexed, metaclass=ABCMeta):
    """Table to points, points to neighbourhood, neighbourhood to decision.

    A subclass supplies the middle step, from `knn` or `radius`, and the last, from `classifying`
    or `regressing`.
    """

    weights: Any

    _size_name: str

    @abstractmethod
    def _given_sizes(self, n_rows: float) -> FloatArray:
        """Return the ks or radii that the user named, checked and ascending."""

    @abstractmethod
    def _auto_sizes(self, sample: Sample, window: Window) -> FloatArray:
        """Return the ks or radii to try when the user named none."""

    @abstractmethod
    def _read_targets(self, training: Training, totals: list[Any] | None) -> None:
        """Keep the targets, with the whole table's totals, and check the decision's parameters."""

    @abstractmethod
    def _lesson(self) -> Lesson:
        """Return what the column weights are to predict."""

    @abstractmethod
    def _trial(self, window: Window, sample: Sample) -> Trial:
        """Return the settings of the decision that are open, of which there is at least one."""

    @abstractmethod
    def _adopt(self, setting: dict[str, Any]) -> None:
        """Decide by this setting from now on."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Learn the table's columns, index its rows, and tune whatever was left open.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            An array, data frame or list, of numbers, categories, truth values and dates, with gaps.
            A Dask collection or a large memory-mapped array stays where it is.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance: it multiplies a row's vote, and zero drops the row.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        self._forget()
        self._need_target(y)
        self._fit(Raw(X, y, sample_weight, counts))
        self._adopt_columns(self._training.heading.schema)
        return self

    def _fit(self, given: Raw) -> None:
        self._open_window()
        self._take(self._read(*given))
        self._learn()
        self._reduce()

    def _learn(self) -> None:
        window = self._open_window()
        if not self._is_tuned:
            window = window._replace(sizes=self._given_sizes(self._rows.total))
        self._has_copies = has_copies(self._rows, self._training.targets)
        spaces = self._spaces(self._lesson if self._is_tuned else None, window.seed)
        self._settle(self._tune(spaces, self._own_window(window)))

    def _take(self, training: Training, whole: Whole | None = None) -> None:
        self._training, self._whole = training, whole
        self._read_targets(training, whole.targets if whole else None)

    def _settle(self, choice: Choice) -> None:
        """Answer by this choice from now on, in the space in which the rows are indexed."""
        window, self._choice = self._open_window(), choice
        self._adopt(choice.setting)
        self._window = window.at(choice.size)._replace(drops_copies=self._has_copies)
        self._lazy = {"curve": choice.curve} if choice.curve else {}
        setattr(self, f"{self._size_name}_", choice.size)
        self.feature_weights_ = self._space.weights
        self.best_params_ = self._fitted_params | self._space.settled._asdict() | choice.setting
        self.best_params_ |= {self._size_name: choice.size, "weights": window.weights}

    @property
    def _learned(self) -> Learned:
        space = self._space
        return Learned(
            space.settled, space.ranking, space.weights, self._choice, self._has_copies, self._whole
        )

    def _resume(self, training: Training, learned: Learned) -> None:
        """Become fitted to these rows, as tuning has decided."""
        self._take(training, learned.whole)
        self._has_copies = learned.has_copies
        self._rows.transform(learned.ranking.apply, learned.whole and learned.whole.columns)
        self._move_to(fit_space(self._rows, learned.geometry, learned.ranking, learned.weights))
        self._settle(learned.choice)

    def _state(self) -> dict[str, Any]:
        table = describe_rows(self._training.heading, self._training.block())
        return {"table": table} | describe_learned(self._learned, self._size_name)

    def _restore(self, state: Record) -> None:
        training = self._read_stored(state)
        given = self.scale, self.metric_params
        self._resume(training, read_learned(state, training.heading, self._size_name, *given))
        self._adopt_columns(training.heading.schema)

    @property
    def _is_tuned(self) -> bool:
        return is_auto(self._fitted_params[self._size_name])

    def _open_window(self) -> Window:
        """Return the window that the settings describe, with no sizes yet."""
        ties = getattr(self, "ties", "share")
        check_choice("weights", self.weights, ("auto", *KERNELS))
        check_choice("ties", ties, TIES)
        weights = (
            ("peaked" if self._is_tuned else "uniform") if is_auto(self.weights) else self.weights
        )
        return Window(np.empty(0), self._size_name == "radius", weights, ties, self._seed())

    def _tuning_sample(self, window: Window) -> Sample:
        """Return the rows to score. An empty ``window.sizes`` is still to be chosen."""
        if len(window.sizes):
            most = min(CHOICE_ROWS, _CHOICE_CELLS // len(window.sizes))
        else:
            most = tuning_rows(self._rows.total)
            window = window._replace(
                sizes=auto_ks(self._rows, window.drops_copies), by_radius=False
            )
        if self._is_tuned:
            most = affordable_rows(self._finder, window, most, self._visits_rows())
        return self._rows.sample(most, self._emphasis() if self._is_tuned else None)

    def _visits_rows(self) -> bool:
        """Return whether a decision looks at every voting row, not just at each site's totals."""
        return False

    def _tune(self, spaces: list[Space], window: Window) -> Choice:
        """Return the best size and setting, and leave the rows indexed in the best space."""
        choices, sample = [], None
        for space in spaces:
            self._move_to(space)
            if len(window.sizes) == 1 and not self._is_tuned:
                (setting,) = self._trial(window, self._rows.sample(1)).settings
                return Choice(window.named_sizes()[0], setting, 0.0, {})
            sample = sample or self._tuning_sample(window)
            tried = (
                window
                if len(window.sizes)
                else window._replace(sizes=self._auto_sizes(sample, window))
            )
            trial = self._trial(tried, sample)
            choices.append(choose(self._finder, tried, sample, trial, self._threads))
        best = best_choice(choices)
        if best != len(spaces) - 1:
            self._move_to(spaces[best])
        return choices[best]

    def _own_window(self, window: Window) -> Window:
        """Return the window for `loo_curve_`: the textbook leaves out one row, copies or not."""
        return window._replace(drops_copies=self._has_copies and self._is_tuned)

    def _emphasis(self) -> FloatArray | None:
        """Return how much likelier each row should be to be sampled for tuning, if any is."""
        return None

    def _reduce(self) -> None:
        """Drop any rows that the tuned model is not to keep."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
