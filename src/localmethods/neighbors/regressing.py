"""The last step of a local regressor: from neighbours to values, quantiles and intervals."""

from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.decisions.calibration import check_level, check_quantiles, error_scores
from localmethods.decisions.estimator import Regressor
from localmethods.decisions.explanation import Describer, free_name, target_names
from localmethods.decisions.losses import read_loss
from localmethods.decisions.neighborhoods import Members, Neighborhoods
from localmethods.decisions.numbers import Fitting, NumberTarget
from localmethods.engine.slopes import Design
from localmethods.neighbors.answering import LocalEstimator
from localmethods.neighbors.column_weights import Lesson
from localmethods.neighbors.finding import Window
from localmethods.neighbors.geometry import is_auto
from localmethods.neighbors.intervals import ErrorModel, wide_k
from localmethods.neighbors.tuning import Trial, check_open_value, choose, open_values
from localmethods.shards.lazy import takes_shards
from localmethods.tables.arranging import Training
from localmethods.tables.rows import Sample

_RIDGES = (100.0, 20.0, 4.0, 1.0, 0.2, 0.02)
_MOST_TUNED_SLOPES = 14


class Regressing(Regressor, LocalEstimator):
    """With several targets, results have the targets along their second axis."""

    degree: Any
    ridge: Any
    slope_columns: Any
    loss: Any
    quantile: Any

    _has_classes = False

    def _read_targets(self, training: Training, totals: list[Any] | None) -> None:
        if self.degree not in ("auto", 0, 1):
            raise ValueError(f"degree must be 'auto', 0 or 1; got {self.degree!r}.")
        check_open_value("ridge", self.ridge, least=0.0)
        self._loss = read_loss(self.loss, self.quantile)
        self._target = NumberTarget(training.rows, training.targets, *totals or ())

    def _lesson(self) -> Lesson:
        return Lesson(self._target.values, None, None, self._has_copies)

    def _visits_rows(self) -> bool:
        return self._loss is not None

    def _slope_factors(self) -> FloatArray:
        """Return each column's factor in the distance. The ridge thus spares what counts most."""
        factors = self._finder.distance.column_factors(self._rows.table)
        return factors / (factors.max() or 1.0)

    def _slope_names(self) -> list[Any]:
        table = self._rows.table
        if not is_auto(self.slope_columns):
            chosen = table.schema.positions(self.slope_columns, "slope_columns")
        else:
            sd = table.moments.sd
            sizes = self._slope_factors() * np.where(table.schema.is_category, 0.5 * (sd > 0), sd)
            relative = (sizes / (sizes.max() or 1.0)).round(9)
            order = np.argsort(-relative, kind="stable")[: np.count_nonzero(sizes)]
            chosen = sorted(order[: _MOST_TUNED_SLOPES if self._is_tuned else None].tolist())
        return [table.schema.names[at] for at in chosen]

    def _fitting_for(self, setting: dict[str, Any]) -> Fitting:
        if not setting["degree"] or not setting["slope_columns"]:
            return Fitting()
        schema = self._rows.table.schema
        columns = np.array(schema.positions(setting["slope_columns"], "slope_columns"))
        return Fitting(
            Design(columns, self._slope_factors()[columns], schema.is_category[columns]),
            setting["ridge"],
        )

    def _open_settings(self) -> list[dict[str, Any]]:
        can_slope = self._finder.distance.has_columns
        if self.degree == 1 and not can_slope:
            raise ValueError(
                "degree=1 needs a dense table and a distance that goes column by column, which "
                "sparse rows, and precomputed and tangent distances, do not have."
            )
        constant: list[dict[str, Any]] = [] if self.degree == 1 else [{"degree": 0}]
        if not (self.degree == 1 or (is_auto(self.degree) and self._is_tuned and can_slope)):
            return constant
        ridges = open_values(self.ridge, _RIDGES, 0.0, self._is_tuned)
        names = self._slope_names()
        return constant + [
            {"degree": 1, "ridge": ridge, "slope_columns": names} for ridge in ridges
        ]

    def _trial(self, window: Window, sample: Sample) -> Trial:
        settings = self._open_settings()
        if self._loss is not None and len(settings) > 1:
            # Another loss costs a sort in each neighbourhood, so it only picks the size.
            squared = self._trial_of(settings, is_squared=True)
            settings = [choose(self._finder, window, sample, squared, self._threads).setting]
        return self._trial_of(settings, is_squared=self._loss is None)

    def _trial_of(self, settings: list[dict[str, Any]], is_squared: bool) -> Trial:
        target, loss = self._target, None if is_squared else self._loss
        fittings = [self._fitting_for(setting) for setting in settings]
        design = fittings[-1].design
        ridges = [fitting.ridge for fitting in fittings if fitting.design is not None]
        # Several targets count equally, whatever their units.
        units = target.deviations() if target.values.shape[1] > 1 else np.ones(1)
        if loss is None:
            units = units**2

        def losses(hoods: Neighborhoods) -> FloatArray:
            if loss is not None:
                fits = [target.decide(hoods, fittings[0], loss)]
            else:
                fits = [target.means(hoods)] * (len(fittings) - len(ridges))
                if design is not None:
                    fits.extend(target.linear_fits(hoods, design, ridges)[:, :, 0])
            guesses = np.where(hoods.cuts.sizes[:, None] > 0, fits, target.mean)
            truth = np.broadcast_to(target.values[hoods.own()], guesses.shape)
            each = (truth - guesses) ** 2 if loss is None else loss(truth.ravel(), guesses.ravel())
            return np.asarray((each.reshape(guesses.shape) / units).mean(axis=2).T)

        return Trial(settings, losses, len(fittings) * self._width(fittings[-1]) // 4)

    def _width(self, fitting: Fitting) -> int:
        n_slopes = 0 if fitting.design is None else len(fitting.design.columns)
        return int((4 + n_slopes) * self._target.values.shape[1])

    def _adopt(self, setting: dict[str, Any]) -> None:
        self._fitting = self._fitting_for(setting)

    def _shaped(self, values: FloatArray) -> FloatArray:
        return values[:, 0] if self._training.heading.is_flat else values

    def _fits(self, cells: FloatArray, own_rows: IntArray | None = None) -> list[FloatArray]:
        """Return the predictions, shape (n_queries, n_targets), and the neighbourhoods' widths."""

        def answer(hoods: Neighborhoods) -> tuple[FloatArray, FloatArray]:
            return self._target.decide(hoods, self._fitting, self._loss), hoods.cuts.widths

        return self._collect(cells, answer, own_rows, self._width(self._fitting))

    def _predict(self, cells: FloatArray, own_rows: IntArray | None = None) -> FloatArray:
        def answer(hoods: Neighborhoods) -> tuple[FloatArray]:
            return (self._target.decide(hoods, self._fitting, self._loss),)

        return self._shaped(self._collect(cells, answer, own_rows, self._width(self._fitting))[0])

    @takes_shards
    def predict(self, X: Any) -> FloatArray:
        """Return the value of least expected loss, shape (n_queries,) or (n_queries, n_targets)."""
        return self._predict(self._encode(X))

    @takes_shards
    def predict_quantiles(self, X: Any, q: Any) -> FloatArray:
        """Return quantiles of the neighbours' targets, shape (n_queries, len(q)).

        These describe the neighbourhood, and are too narrow when it is small. For a range that
        holds new rows at a stated rate, use `predict_interval`.
        """
        levels = check_quantiles(q)
        flat = levels.ravel()

        def answer(hoods: Neighborhoods) -> tuple[FloatArray]:
            return (
                self._target.summarize(hoods, self._fitting, lambda lists: lists.quantiles(flat)),
            )

        (quantiles,) = self._collect(
            self._encode(X), answer, None, self._width(self._fitting) + len(flat)
        )
        return self._shaped(quantiles if levels.ndim else quantiles[..., 0])

    def _loo_fits(self) -> list[FloatArray]:
        return self._on_calibration_rows("fits", self._fits)

    def predict_interval(self, X: Any, level: float = 0.9) -> FloatArray:
        """Return bounds that hold the target with probability ``level``, shape (n_queries, 2).

        The interval is wider where leave-one-out errors nearby are larger, and where the query's
        neighbours are further off than usual. Each side is calibrated on its own.
        """
        return self._with_interval(X, level)[1]

    @takes_shards
    def _with_interval(self, X: Any, level: float) -> tuple[FloatArray, FloatArray]:
        """Return `predict` and `predict_interval`, from one search."""

        def error_model() -> ErrorModel:
            sample = self._calibration_rows()
            fits, widths = self._loo_fits()
            errors = self._target.values[sample.rows] - fits
            return ErrorModel(
                self._finder, sample, errors, widths, self._scores, self._has_copies, self._threads
            )

        level, cells = check_level(level), self._encode(X)
        fits, widths = self._fits(cells)
        errors = self._once("errors", error_model).bounds(cells, widths, level, self._threads)
        lower, upper = fits + errors[..., 0], fits + errors[..., 1]
        if len(unlike := self._with_rare_gaps(cells)):
            low, high = self._spread_around(cells[unlike], level)
            lower[unlike] = np.minimum(lower[unlike], low)
            upper[unlike] = np.maximum(upper[unlike], high)
        if np.isfinite(errors).all():
            lower = np.where(self._target.least < 0, lower, np.maximum(lower, 0.0))
        if self.loss != "pinball":
            lower, upper = np.minimum(lower, fits), np.maximum(upper, fits)
        return self._shaped(fits), self._shaped(np.stack([lower, upper], axis=2))

    def _spread_around(self, cells: FloatArray, level: float) -> FloatArray:
        """Return the central range of many neighbours' targets, shape (2, n_queries, n_targets)."""
        tails = np.array([1 - level, 1 + level]) / 2
        window = Window(
            np.array([min(max(self._typical_k(), wide_k(level)), self._rows.total)], float)
        )

        def answer(hoods: Neighborhoods) -> tuple[FloatArray]:
            return (self._target.summarize(hoods, Fitting(), lambda lists: lists.quantiles(tails)),)

        (ranges,) = self._finder.collect(cells, window, answer, self._threads)
        return np.moveaxis(ranges[:, 0], 2, 0)

    def _loo_scores(self) -> Any:
        sample = self._calibration_rows()
        fits, mean = self._loo_fits()[0], self._target.mean
        truth = self._target.values[sample.rows]
        errors = np.stack([truth - np.where(np.isnan(fits), mean, fits), truth - mean])
        scores = error_scores(errors, sample.masses)
        return scores[0] if self._training.heading.is_flat else scores

    def _describer(self, hoods: Neighborhoods) -> Describer:
        adjusted = self._target.adjuster(hoods, self._fitting)
        names = target_names(self._training.heading.target_names)

        def describe(members: Members) -> dict[str, AnyArray]:
            columns = dict(zip(names, self._target.values[members.rows].T, strict=True))
            if self._fitting.design is not None:
                for name, values in zip(names, adjusted(members).T, strict=True):
                    columns[free_name(f"{name}_adjusted", columns)] = values
            return columns

        return describe
