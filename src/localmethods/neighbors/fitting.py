"""How the kNN and radius estimators are fitted: check, sort, learn a distance, index, tune."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.neighbors.column_weights import Lesson
from localmethods.neighbors.finding import KERNELS, TIES, Window
from localmethods.neighbors.geometry import Space, is_auto
from localmethods.neighbors.indexed import Indexed, check_choice
from localmethods.neighbors.tuning import (
    Choice,
    Trial,
    affordable_rows,
    auto_ks,
    best_choice,
    choose,
    tuning_rows,
)
from localmethods.tables.copies import has_copies
from localmethods.tables.rows import Rows, Sample, Training

CHOICE_ROWS = 100_000
_CHOICE_CELLS = 2**24


class SelfTuning(Indexed, metaclass=ABCMeta):
    """Table to points, points to neighbourhood, neighbourhood to decision.

    A subclass supplies the middle step, from `knn` or `radius`, and the last, from `classifying`
    or `regressing`.
    """

    weights: Any

    _size_name: str
    _is_tuned: bool

    @abstractmethod
    def _given_sizes(self, rows: Rows) -> FloatArray:
        """Return the ks or radii that the user named, checked and ascending."""

    @abstractmethod
    def _auto_sizes(self, sample: Sample, window: Window) -> FloatArray:
        """Return the ks or radii to try when the user named none."""

    @abstractmethod
    def _read_targets(self, training: Training) -> None:
        """Keep the targets, and check the parameters of the decision."""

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
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance: it multiplies a row's vote, and zero drops the row.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        self._forget()
        self._is_tuned = is_tuned = is_auto(getattr(self, self._size_name))
        window = self._open_window(is_tuned)
        training = self._read(X, y, sample_weight, counts, merges=window.ties != "random")
        rows = training.rows
        self._n_given, self._is_flat = training.n_given, training.is_flat
        self._target_names = training.target_names
        if not is_tuned:
            window = window._replace(sizes=self._given_sizes(rows))
        self._read_targets(training)
        self._has_copies = has_copies(rows, training.target_columns())
        spaces = self._spaces(self._lesson if is_tuned else None, window.seed)
        space, choice = self._tune(spaces, self._own_window(window))
        self._adopt(choice.setting)
        self._window = window.at(choice.size)._replace(drops_copies=self._has_copies)
        self._lazy = {"curve": choice.curve} if choice.curve else {}
        setattr(self, f"{self._size_name}_", choice.size)
        self.feature_weights_ = space.weights
        self.best_params_ = self.get_params() | space.settled._asdict() | choice.setting
        self.best_params_ |= {self._size_name: choice.size, "weights": window.weights}
        self._reduce(space)
        self._adopt_columns(rows.table.schema)
        return self

    def _open_window(self, is_tuned: bool) -> Window:
        """Return the window that the settings describe, with no sizes yet."""
        ties = getattr(self, "ties", "share")
        check_choice("weights", self.weights, ("auto", *KERNELS))
        check_choice("ties", ties, TIES)
        weights = ("peaked" if is_tuned else "uniform") if is_auto(self.weights) else self.weights
        return Window(np.empty(0), self._size_name == "radius", weights, ties, self._seed())

    def _tuning_sample(self, window: Window) -> Sample:
        """Return the rows to score. An empty ``window.sizes`` is still to be chosen."""
        if len(window.sizes):
            most = min(CHOICE_ROWS, _CHOICE_CELLS // len(window.sizes))
        else:
            most = tuning_rows(self._rows)
            window = window._replace(
                sizes=auto_ks(self._rows, window.drops_copies), by_radius=False
            )
        if self._is_tuned:
            most = affordable_rows(self._finder, window, most, self._visits_rows())
        return self._rows.sample(most, self._emphasis() if self._is_tuned else None)

    def _visits_rows(self) -> bool:
        """Return whether a decision looks at every voting row, not just at each site's totals."""
        return False

    def _tune(self, spaces: list[Space], window: Window) -> tuple[Space, Choice]:
        """Return the best space, size and setting, and leave the rows indexed in that space."""
        choices, sample = [], None
        for space in spaces:
            self._move_to(space)
            if len(window.sizes) == 1 and not self._is_tuned:
                (setting,) = self._trial(window, self._rows.sample(1)).settings
                return space, Choice(window.named_sizes()[0], setting, 0.0, {})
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
        return spaces[best], choices[best]

    def _own_window(self, window: Window) -> Window:
        """Return the window for `loo_curve_`: the textbook leaves out one row, copies or not."""
        return window._replace(drops_copies=self._has_copies and self._is_tuned)

    def _emphasis(self) -> FloatArray | None:
        """Return how much likelier each row should be to be sampled for tuning, if any is."""
        return None

    def _reduce(self, space: Space) -> None:
        """Drop any rows that the tuned model is not to keep."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
