"""What every smoother answers, from a curve that is linear in the targets."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, is_finite
from localmethods.decisions.calibration import check_level, check_quantiles, error_scores
from localmethods.decisions.estimator import Regressor
from localmethods.decisions.losses import Loss
from localmethods.decisions.piloted import Piloted
from localmethods.records import Record
from localmethods.search.plans import Plan
from localmethods.search.repeats import once_each
from localmethods.search.sharded import ShardedSearcher
from localmethods.shards.lazy import takes_shards
from localmethods.shards.sources import Raw
from localmethods.smoothing.bands import Bands, Residuals
from localmethods.smoothing.listing import Listing
from localmethods.smoothing.remoteness import Remoteness
from localmethods.smoothing.sharded import ShardedSites
from localmethods.smoothing.sites import Curve, Sites, merge_rows
from localmethods.tables.copies import has_copies
from localmethods.tables.ranking import Ranking
from localmethods.tables.rows import Rows
from localmethods.tables.schema import Schema, warn

_RESIDUAL_ROWS = 4000
_TRACE_SITES = 5000
_EXACT_SITES = 1000
_FLATTERY = 4.0
"""In rows: how much each tuned setting after the first lowers the leave-one-out squares."""


class Smoother(Regressor, Piloted, metaclass=ABCMeta):
    """With several targets, each result has an axis for them after that of the queries."""

    _has_classes = False
    _loss: Loss | None = None
    _largest_error = np.inf
    _n_tuned = 0
    """How many settings were chosen from the rows."""

    @abstractmethod
    def _fit_curve(self, sites: Sites, state: Record | None) -> Curve:
        """Check the settings, choose any that are neither given nor saved, and return the curve."""

    @abstractmethod
    def _smoothness(self) -> dict[str, Any]:
        """Return what `_fit_curve` chose, to be saved."""

    @abstractmethod
    def _sharper_curve(self, share: float) -> Curve:
        """Return a curve that smooths over about this share of the rows that the fit does."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, counts: Any = None) -> Self:
        """Fit the curve, and choose how smooth it is unless that was given.

        Parameters
        ----------
        X : table of shape (n_rows,) or (n_rows, n_columns)
            Rows with a gap are left out, with a warning.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance. Zero drops the row.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        self._fit(Raw(X, y, sample_weight, counts))
        return self

    def _obstacle(self) -> str:
        return type(self).__name__

    def _start(self, state: Record | None) -> None:
        rows, table = self._rows, self._table
        self._targets = targets = self._training.targets
        is_label = self._label_columns(rows.table.schema)
        self._columns, self._n_numbers = np.argsort(is_label, kind="stable"), int((~is_label).sum())
        self._has_copies = state.get("has_copies", bool) if state else has_copies(rows, targets)
        self._center, self._spread = _center_and_spread(rows, targets)
        sites = merge_rows(
            rows, self._columns, self._n_numbers, self._standardized(), self._has_copies
        )
        if table and not (table.is_small and self._has_copies):
            scaling = np.array([self._center, self._spread])
            growth = table.totals.columns.total / rows.total
            sites = ShardedSites(sites, table, self._columns, scaling, growth)
        self._curve = self._fit_curve(sites, state)
        self._held = sites.held() if isinstance(sites, ShardedSites) else []

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"has_copies": self._has_copies} | self._smoothness()

    def _standardized(self, rows: Any = slice(None)) -> FloatArray:
        scores: FloatArray = self._targets[rows] - self._center
        scores /= self._spread
        return scores

    def _refuse_few(self, sites: Sites, least: int, what: str) -> None:
        if len(sites) < least:
            raise ValueError(
                f"{what} needs at least {least} distinct x; the rows have {len(sites)}"
                f"{' (1 sample)' * (len(self._rows) == 1)}."
            )

    def _label_columns(self, schema: Schema) -> BoolArray:
        """Return which columns are only the same or different, or refuse to have any."""
        if schema.is_category.any():
            raise ValueError(
                f"{type(self).__name__} needs numbers or dates, but column "
                f"{schema.names[schema.is_category.argmax()]!r} holds categories. "
                "Leave it out, or use LocalPolynomial."
            )
        return schema.is_category

    def _points(self, X: Any) -> FloatArray:
        self._check_fitted()
        cells = self._rows.table.schema.encode(X, type(self).__name__)
        return np.ascontiguousarray(
            cells[:, self._columns] if len(self._columns) > 1 else cells, np.float64
        )

    def _answer(
        self, X: Any, answer: Callable[[FloatArray], FloatArray], may_be_empty: bool = True
    ) -> FloatArray:
        """Return ``answer(points)``, with NaN for incomplete queries, and warn of empty windows."""
        points = self._points(X)
        if len(points) and is_finite(points):
            result = found = once_each(answer, points)
        else:
            is_complete = ~np.isnan(points).any(axis=1)
            found = answer(
                points[is_complete] if is_complete.any() else self._curve.sites.points[:1]
            )
            result = np.full((len(points), *found.shape[1:]), np.nan)
            result[is_complete] = found[: np.count_nonzero(is_complete)]
        is_suspect = may_be_empty and not is_finite(found)
        if is_suspect and (empty := np.isnan(found).reshape(len(found), -1).any(axis=1).sum()):
            warn(
                f"{empty:,} of {len(points):,} queries have no training row within the kernel's "
                "reach; their answer is NaN. Widen the bandwidth, or use the Gaussian kernel."
            )
        return result

    def _shaped(self, values: FloatArray) -> FloatArray:
        return values[:, 0] if self._training.heading.is_flat else values

    def _restored(self, values: FloatArray) -> FloatArray:
        """Undo the standardising of an array that has the targets as its axis 1."""
        shape = (-1,) + (1,) * (values.ndim - 2)
        return np.asarray(values * self._spread.reshape(shape) + self._center.reshape(shape))

    def _predict(self, points: FloatArray) -> FloatArray:
        if self._loss is None:
            return self._restored(self._curve.values(points))
        return self._listing().summarize(points, self._targets, self._loss.minimize)

    @takes_shards
    def predict(self, X: Any) -> FloatArray:
        """Return the curve at each row of X, or NaN for a row with a gap."""
        return self._shaped(self._answer(X, self._predict))

    def _need_mean(self, method: str) -> None:
        if self._loss is not None:
            raise ValueError(f"{method} is for the mean curve, so it needs loss='squared'.")

    @takes_shards
    def derivative(self, X: Any, order: int = 1) -> FloatArray:
        """Return the curve's derivative, shape (n_queries,); for times it is per second.

        With several columns there is a last axis for them, on which a category has 0.
        """
        self._need_mean("derivative")
        if isinstance(order, bool) or not isinstance(order, Integral) or order < 1:
            raise ValueError(f"order must be 1 or more; got {order!r}.")

        def answer(points: FloatArray) -> FloatArray:
            slopes = self._curve.derivative(points, int(order)) * self._spread
            result = np.zeros((len(points), slopes.shape[2], points.shape[1]))
            result[:, :, self._columns[: slopes.shape[1]]] = slopes.transpose(0, 2, 1)
            return result if points.shape[1] > 1 else result[:, :, 0]

        return self._shaped(self._answer(X, answer))

    @property
    def df_(self) -> float:
        """The effective degrees of freedom: the trace of the smoother matrix."""

        def trace() -> float:
            curve = self._plain_curve()
            is_quick = curve.sites.points.shape[1] == 1
            return curve.degrees_of_freedom(
                curve.sites
                if is_quick and curve.sites.growth == 1
                else curve.sites.sample(_TRACE_SITES)
            )

        return self._once("df", trace)

    def _plain_curve(self) -> Curve:
        """Return the curve before any robust reweighting."""
        return self._curve

    def _left_out(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return some rows' leave-one-out errors, and the variance of each over the noise's."""
        sites, targets = self._curve.sites, self._standardized(rows)
        distinct, back = np.unique(at := self._rows.sites_of(rows), return_inverse=True)
        values, leverage, _ = (each[back] for each in self._curve.at(sites.points[distinct]))
        damping = sites.masses[at] / self._plain_curve().sites.masses[at]
        rest = np.fmax(1 - leverage * sites.units[at] * damping, 1e-12)
        errors = (targets - values) / rest[:, None]
        # The curve passes through a row that has no other in reach. The nearest predicts it.
        least = 1e-9 if len(sites) <= _EXACT_SITES else 1e-6
        if len(alone := np.flatnonzero(rest < least)) and len(sites) > 1:
            errors[alone] = targets[alone] - sites.means[self._remoteness().beside(at[alone])]
        worst = 1.25 * np.ptp(targets, axis=0)
        return errors.clip(-worst, worst), np.minimum(1 / rest, 2.0)

    def _residuals(self) -> Residuals:
        def find() -> Residuals:
            sample = self._rows.sample(_RESIDUAL_ROWS).singly(self._rows, self._has_copies)
            sites, (errors, inflation) = self._curve.sites, self._left_out(sample.rows)
            flattery = 1 + _FLATTERY * max(self._n_tuned - 1, 0) / sites.size
            points = sites.points[self._rows.sites_of(sample.rows)]
            return Residuals(sample, points, errors, inflation / flattery)

        return self._once("residuals", find)

    @property
    def loo_scores_(self) -> Any:
        """The mean curve's leave-one-out errors, each beside that of the overall mean."""
        sample, _, own, _ = self._residuals()
        errors = np.stack([own, self._standardized(sample.rows)]) * self._spread
        scores = error_scores(errors, sample.masses)
        return scores[0] if self._training.heading.is_flat else scores

    def _bands(self) -> Bands:
        def learn() -> Bands:
            remoteness, shards, threads = self._remoteness(), None, self._threads
            if self._table and not self._table.is_small:
                shards = ShardedSearcher(
                    self._table, Ranking(), remoteness.distance, Plan(), threads
                )
                self._held.append(shards.shards)
            doubt, residuals = partial(remoteness.doubt, shards), self._residuals()
            return Bands(
                self._curve, self._sharper_curve, residuals, doubt, self._largest_error, threads
            )

        return self._once("bands", learn)

    def _remoteness(self) -> Remoteness:
        return self._once(
            "remoteness", lambda: Remoteness(self._rows, self._columns, self._curve, self._threads)
        )

    @takes_shards
    def confidence_interval(self, X: Any, level: float = 0.95) -> FloatArray:
        """Return bounds that hold the true curve at each query with probability ``level``.

        They are those of a curve that smooths less, and so has little bias, widened if need be to
        hold this one. The noise may vary with x. The shape is (n_queries, 2).
        """
        self._need_mean("confidence_interval")
        level = check_level(level)
        bounds = self._answer(X, lambda points: self._bands().confidence(points, level))
        return self._shaped(self._restored(bounds))

    @takes_shards
    def predict_interval(self, X: Any, level: float = 0.9) -> FloatArray:
        """Return bounds that hold a new row's target with probability ``level``, shape (n, 2).

        Their width follows the noise nearby, and each side is calibrated on its own.
        """
        level = check_level(level)
        bounds = self._answer(X, lambda points: self._bands().prediction(points, level))
        return self._shaped(self._restored(bounds))

    def _listing(self) -> Listing:
        if self._table:
            raise ValueError(
                "That lists every row in reach of a query, and this table is in shards. Use "
                "predict_interval, or fit a sample in memory."
            )
        return Listing(self._rows, self._curve)

    def _deviations(self) -> FloatArray:
        """Return every row's residual, stretched to undo the curve's pull toward it."""
        errors, inflation = self._left_out(np.arange(len(self._rows)))
        return np.asarray(errors / np.sqrt(inflation)[:, None] * self._spread)

    @takes_shards
    def predict_quantiles(self, X: Any, q: Any) -> FloatArray:
        """Return the target's quantiles near each query, shape (n_queries, len(q)).

        They are those of the nearby rows under the kernel's weights. Unless the fit is a local
        constant, each row is first moved along the curve to the query.
        """
        levels = check_quantiles(q)

        def answer(points: FloatArray) -> FloatArray:
            offsets: FloatArray = np.zeros((1, 1))
            values = self._targets
            if getattr(self._curve, "degree", 1):
                values = self._once("deviations", self._deviations)
                offsets = self._restored(self._curve.values(points))
            found = self._listing().summarize(
                points, values, lambda lists: lists.quantiles(levels.ravel())
            )
            return found + offsets[:, :, None]

        quantiles = self._answer(X, answer)
        return self._shaped(quantiles if levels.ndim else quantiles[..., 0])

    @takes_shards
    def typicality(self, X: Any) -> FloatArray:
        """Return the share of training rows whose nearest rows are at least as far off.

        It is near 0 for a query far from the data, and about uniform for rows like the training
        rows.
        """
        return self._answer(X, lambda points: self._remoteness().typicality(points), False)

    @takes_shards
    def explain(self, X: Any) -> Any:
        """Return a frame with a line for each row that counts in each query's fit, nearest first.

        Its columns are ``query`` and ``row`` (positions in X and in the training table),
        ``distance`` (in bandwidths), ``vote``, the target, the row's own columns, and each column's
        share of the distance. Votes sum to 1, and the mean curve is their sum times the targets;
        beyond a local constant some are negative.
        """
        self._check_fitted()
        table = self._rows.table.schema.table(X)
        points = self._points(table)
        targets = dict(zip(self._training.heading.target_names, self._targets.T, strict=True))
        return self._listing().explain(points, self._remoteness(), targets, table.library)


def _center_and_spread(rows: Rows, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each target's mean and standard deviation, or its size if it is constant."""
    centers, spreads, shares = [], [], rows.masses / rows.masses.sum()
    for column in targets.T:
        low, high = column.min(), column.max()
        scores = (column - column[0]) / (high / 2 - low / 2 or 1.0)
        mean = np.einsum("i,i", shares, scores)
        scores -= mean
        centers.append(column[0] + mean * (high / 2 - low / 2))
        spreads.append(
            np.sqrt(np.einsum("i,i,i", shares, scores, scores)) * (high / 2 - low / 2)
            or abs(high)
            or 1.0
        )
    return np.array(centers), np.array(spreads)
