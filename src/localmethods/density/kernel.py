"""`KernelDensity`."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.safe import ROUNDING_FLOOR, untied
from localmethods.bandwidth.selection import select
from localmethods.density import cumulative, gridding, modes
from localmethods.density.adaptive import FORMS, NeighborReach, adapt
from localmethods.density.base import Density
from localmethods.density.mixture import Mixture
from localmethods.density.pilot import ShardedObservations
from localmethods.density.settings import by_column, is_method, is_pair, is_single, read_bandwidth
from localmethods.density.sharded import ShardedMixture, narrowed, spread_over
from localmethods.density.support import (
    Support,
    describe_support,
    read_support,
    restore_support,
)
from localmethods.engine.threads import thread_count
from localmethods.records import Record
from localmethods.search.repeats import once_each
from localmethods.shards.lazy import takes_shards
from localmethods.shards.sources import is_mapped
from localmethods.shards.table import ShardedTable
from localmethods.sums.kernels import Kernel, KernelLike
from localmethods.sums.spread import Spread, read_spread
from localmethods.sums.summation import check_rtol
from localmethods.tables.copying import copied
from localmethods.tables.observations import Observations, times
from localmethods.tables.schema import Schema, listed

_WIDEST_IN_A_FOLD = 100
_MOST_FOLDS = 10_000


class KernelDensity(Density):
    """A kernel density estimate in any number of columns.

    Parameters
    ----------
    bandwidth : str, float, sequence, dict or matrix, default="auto"
        The kernel's standard deviation in the data's units: one for all columns, one for each, or a
        covariance matrix. Or a method of `select_bandwidth`.
    kernel : str, callable or Kernel, default="gaussian"
    adaptive : {"abramson", "breiman", "balloon"}, optional
        Widens the kernels where rows are sparse: each row's by a pilot density or by the distance
        to its neighbours, or each query's by that distance. A balloon does not integrate to 1.
    bounds : pair, sequence of pairs or dict, optional
        ``(low, high)``, with None for an open end. Kernels are reflected there.
    period : float, sequence or dict, optional
        The length after which a column wraps around, such as 24 for hours.
    transform : {"log", "logit"}, sequence or dict, optional
        The scale on which to estimate, and on which the bandwidth is then measured. It starts from
        the bounds, which are 0, or 0 and 1, unless given.
    rtol : float, default=1e-6
        The greatest relative error of any density, however far out. 0 gives the direct sum.
    n_neighbors : int or "auto", default="auto"
        For "breiman" and "balloon". "auto" is the root of the number of rows, up to 50.
    n_jobs : int, default=-1

    Attributes
    ----------
    bandwidth_ : ndarray of shape (n_columns,)
        The kernel's standard deviation in each column; if adaptive, a typical kernel's.
    bandwidth_matrix_ : ndarray of shape (n_columns, n_columns)
        Its covariance.

    Examples
    --------
    >>> density = KernelDensity(bandwidth=1.0).fit([0.0, 1.0, 5.0])
    >>> density.pdf([0.0, 3.0]).round(4)
    array([0.2136, 0.0375])
    >>> density.ppf([0.5, 0.99]).round(4)
    array([1.2621, 6.8808])
    """

    def __init__(
        self,
        bandwidth: Any = "auto",
        kernel: KernelLike = "gaussian",
        adaptive: str | None = None,
        bounds: Any = None,
        period: Any = None,
        transform: Any = None,
        rtol: float = 1e-6,
        *,
        n_neighbors: int | str = "auto",
        n_jobs: int | None = -1,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.adaptive = adaptive
        self.bounds = bounds
        self.period = period
        self.transform = transform
        self.rtol = rtol
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    @property
    def transform(self) -> Any:
        # scikit-learn takes whatever has this attribute for a transformer, so None stays hidden.
        if vars(self).get("transform") is None:
            raise AttributeError("This KernelDensity has no transform.")
        return vars(self)["transform"]

    @transform.setter
    def transform(self, value: Any) -> None:
        self.__dict__["transform"] = value

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {name: vars(self)[name] for name in sorted(inspect.signature(type(self)).parameters)}

    def _learn(self, rows: Observations) -> None:
        kernel, rtol = Kernel(self.kernel), check_rtol(self.rtol)
        if self.adaptive is not None and self.adaptive not in FORMS:
            raise ValueError(
                f"Unknown adaptive form {self.adaptive!r}. Use {listed(FORMS)} or None."
            )
        rows = rows.complete()
        support = read_support(rows, self.bounds, self.period, vars(self)["transform"])
        given, rows = rows.cells, rows.moved(support.points)
        if is_chosen := is_method(self.bandwidth):
            bandwidth = select(rows, self.bandwidth, kernel, support.folds)
        else:
            bandwidth = read_bandwidth(self.bandwidth, rows.schema, rows.high - rows.low)
        spread = Spread(kernel, bandwidth)
        _check_folding(rows.schema, support, spread)
        settings = spread, support.folds, rtol, rows.threads
        if self.adaptive is None:
            vars(rows).pop("distinct", None)  # Makes room for the copy.
            points = copied(given, rows.threads) if rows.cells is given else rows.cells
            mixture = Mixture(points, rows.masses, *settings)
        else:
            mixture = Mixture(rows.distinct.points, rows.distinct.masses, *settings)
            least = _least_scale(rows, spread) if is_chosen else 0.0
            mixture = adapt(mixture, rows.distinct, self.adaptive, self.n_neighbors, least)
        mixture.ends = rows.low, rows.high
        if isinstance(rows, ShardedObservations):
            # In one column the selector has already seen every row.
            is_open = is_chosen and self.bandwidth == "auto" and len(spread.widths) > 1
            mixture = (narrowed if is_open and rows.growth > 1 else spread_over)(rows, mixture)
        self._adopt(mixture, support)

    def _obstacle(self) -> str:
        return f"adaptive={self.adaptive!r}" * (self.adaptive is not None)

    def _adopt(self, mixture: Mixture, support: Support) -> None:
        self._mixture, self._support = mixture, support
        self._held = [mixture.parts] if isinstance(mixture, ShardedMixture) else []
        self.bandwidth_ = mixture.spread.widths.copy()

    def _state(self) -> dict[str, Any]:
        mixture, balloon = self._mixture, self._mixture.balloon
        centers, masses = mixture.stored()
        return {
            "table": self._describe_columns(),
            "axes": describe_support(self._support),
            "centers": centers,
            "masses": masses,
            "bandwidth": mixture.spread.bandwidth,
            "scales": mixture.scales,
            "balloon": balloon.described() if isinstance(balloon, NeighborReach) else None,
        }

    def _restore(self, state: Record) -> None:
        n_columns = len(self._read_columns(state.part("table")).columns)
        support = restore_support(state.parts("axes", n_columns))
        points = state.array("centers", [None, n_columns]).astype(np.float64, copy=False)
        masses = state.per_row("masses", len(points))
        mixture = Mixture(
            points,
            masses if masses.strides[0] else times(masses, 1 / len(points)),
            Spread(Kernel(self.kernel), read_spread(state, n_columns)),
            support.folds,
            check_rtol(self.rtol),
            thread_count(self.n_jobs),
            state.floats("scales", len(points), low=0.0) if "scales" in state else None,
        )
        _check_folding(self._schema, support, mixture.spread)
        # A kernel folds once for each length of a column between its ends.
        lengths = np.array([fold.width for fold in support.folds])
        anchors = np.array([0.0 if fold.is_open else fold.anchor for fold in support.folds])
        if (abs(mixture.ends - anchors) + mixture.reach(1.0) > _MOST_FOLDS * lengths).any():
            raise state.fault("centers")
        if is_mapped(points) and not self._obstacle():
            rows = ShardedObservations.of(
                ShardedTable.of_cells(self._schema, points, masses), mixture.threads
            )
            mixture = spread_over(rows, replace(mixture, points=rows.cells, masses=rows.masses))
        if "balloon" in state:
            mixture.balloon = NeighborReach.read(state.part("balloon"), mixture)
        self._adopt(mixture, support)

    @property
    def bandwidth_matrix_(self) -> FloatArray:
        self._check_fitted()
        return self._mixture.spread.matrix

    def _log_density(self, cells: FloatArray, floor: float = -math.inf) -> FloatArray:
        return once_each(
            partial(gridding.log_density, self._mixture, self._support, floor=floor), cells
        )

    def _proper(self, method: str) -> Mixture:
        self._check_fitted()
        if self._mixture.balloon is not None:
            raise ValueError(
                f"A balloon estimate does not integrate to 1, so it has no {method}. "
                "Use adaptive='abramson' or 'breiman'."
            )
        return self._mixture

    @takes_shards
    def cdf(self, X: Any) -> FloatArray:
        """Return the mass at or below each row of X in every column.

        A periodic column counts from the start of its turn. Where there is no formula, as for a
        bandwidth matrix in three columns, it is counted from a million draws, to about 5e-4.
        """
        mixture = self._proper("cdf")
        below = partial(cumulative.cdf, mixture)
        return self._answer(X, lambda cells: once_each(below, self._support.forward(cells)), True)

    def ppf(self, q: Any) -> Any:
        """Return the quantiles of a density of one column, in the shape of ``q``."""
        mixture, levels = self._proper("ppf"), np.asarray(q, np.float64)
        if self.n_features_in_ > 1:
            raise ValueError("Quantiles need one column. Take it with marginal(column) first.")
        if ((levels < 0) | (levels > 1)).any():
            raise ValueError(
                f"q must be between 0 and 1, such as 0.5; got {levels.min():g} to {levels.max():g}."
            )
        points = np.where(np.isnan(levels.ravel()), np.nan, cumulative.ppf(mixture, levels.ravel()))
        cells = self._support.axes[0].backward(points)
        return self._schema.columns[0].between(cells).reshape(levels.shape)[()]

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw rows from the density, in the form in which the training rows came."""
        points = self._proper("sample").draw(self._uniforms(n_samples, random_state))
        return self._as_given(self._support.backward(points))

    def grid(self, size: Any = None, limits: Any = None) -> tuple[Any, FloatArray]:
        """Return evenly spaced points and the density at them, to within 1e-3 of the highest.

        A transformed column is evenly spaced on its transformed scale.

        Parameters
        ----------
        size : int, sequence or dict, optional
            The points along each axis. By default 1,024 in one column and 256 in two, or more if
            the density needs more to be seen.
        limits : pair, sequence of pairs or dict, optional
            The ends of each axis. By default they take in every row's kernel.

        Returns
        -------
        axes : ndarray for one column, else a list of one for each
        density : ndarray
            ``density[i, j]`` is at ``axes[0][i]`` and ``axes[1][j]``.
        """
        self._check_fitted()
        axes = gridding.lay_out(self._mixture, self._support, self._schema, size, limits)
        values = self._mixture.total(gridding.on_grid, self._support, axes)
        shown = [
            column.between(cells) for column, cells in zip(self._schema.columns, axes, strict=True)
        ]
        return shown[0] if len(shown) == 1 else shown, values

    def levels(self, mass: Any) -> Any:
        """Return the density above which each given share of the mass lies, for contours."""
        mixture, shares = self._proper("levels"), np.asarray(mass, np.float64)
        if not ((shares > 0) & (shares < 1)).all():
            raise ValueError(f"mass must be between 0 and 1, such as 0.9; got {mass!r}.")
        draws = mixture.even_draws(16 if self.n_features_in_ <= 2 else 14)
        return np.quantile(np.exp(self._log_density(self._support.backward(draws))), 1 - shares)

    def modes(self, prominence: float = 0.05) -> Any:
        """Return the peaks, highest first, in the form in which the training rows came.

        A peak counts if no higher one can be reached from it without a dip of ``prominence`` times
        the highest.
        """
        self._check_fitted()
        if self.n_features_in_ > modes.MOST_COLUMNS:
            raise ValueError(
                f"modes takes up to {modes.MOST_COLUMNS} columns. Take a marginal first."
            )
        if not isinstance(prominence, Real) or not 0 <= float(prominence) <= 1:
            raise ValueError(f"prominence must be between 0 and 1; got {prominence!r}.")
        draws = self._support.backward(self._mixture.even_draws(14))
        return self._as_given(modes.find_modes(draws, self._support, self._log_density, prominence))

    def marginal(self, columns: Any) -> Self:
        """Return the density of one column or a list of them, by name or position."""
        mixture = self._proper("marginal")
        kept = self._schema.positions(columns, "marginal")
        if not kept or len(set(kept)) < len(kept):
            raise ValueError(f"marginal needs one or more different columns; got {columns!r}.")
        return self._derived(mixture.marginal(kept), kept)

    def conditional(self, given: Mapping[Any, Any]) -> Self:
        """Return the density of the other columns, given a dict of values by name or position."""
        mixture, schema = self._proper("conditional"), self._schema
        if not isinstance(given, Mapping):
            raise TypeError(f"conditional takes a dict such as {{{schema.names[0]!r}: 1.5}}.")
        fixed = schema.positions(list(given), "conditional")
        if not 0 < len(set(fixed)) == len(fixed) < self.n_features_in_:
            raise ValueError("conditional needs a value for some of the columns, but not for all.")
        cells = np.array(
            [[schema.columns[at].cell(v) for at, v in zip(fixed, given.values(), strict=True)]]
        )
        if not np.isfinite(cells).all():
            raise ValueError(
                f"conditional needs finite values, with none missing; got {dict(given)!r}."
            )
        support, result = Support([self._support.axes[at] for at in fixed]), None
        if support.holds(cells)[0]:
            result = mixture.conditional(fixed, support.points(cells)[0])
        if result is None:
            raise ValueError(
                f"The density is 0 at {dict(given)!r}, so nothing is conditional on it."
            )
        return self._derived(result, [at for at in range(self.n_features_in_) if at not in fixed])

    def _derived(self, mixture: Mixture, kept: list[int]) -> Self:
        """Return a fitted density of some columns, whose settings are those of these columns."""
        schema, settings = self._schema.of(kept), self.get_params(deep=False)
        for name, is_shared in ("bounds", is_pair), ("period", is_single), ("transform", is_single):
            each = by_column(settings[name], self._schema, name, is_shared)
            chosen = {
                column: each[at]
                for column, at in zip(schema.names, kept, strict=True)
                if each[at] is not None
            }
            settings[name] = chosen or None
        spread = mixture.spread
        settings["bandwidth"] = spread.widths.copy() if spread.root is None else spread.matrix
        result = type(self)(**settings)
        result._forget()
        result._adopt(mixture, Support([self._support.axes[at] for at in kept]))
        result._adopt_schema(schema, is_flat=len(kept) == 1)
        return result


def _check_folding(schema: Schema, support: Support, spread: Spread) -> None:
    for name, fold, width in zip(schema.names, support.folds, spread.widths, strict=True):
        if width > _WIDEST_IN_A_FOLD * fold.width:
            raise ValueError(
                f"The bandwidth {width:g} of column {name!r} is over {_WIDEST_IN_A_FOLD} times "
                f"its whole length, {fold.width:g}. Give it in the column's own units."
            )


def _least_scale(rows: Observations, spread: Spread) -> float:
    """Return the factor below which an adaptive kernel would show the rounding of a column."""
    steps = [untied(Line(rows.column(at))).step for at in range(len(spread.widths))]
    return min(1.0, float(max(ROUNDING_FLOOR * np.array(steps) / spread.slice_widths)))
