"""`SmoothingSpline`."""

import math
from functools import cache
from numbers import Real
from typing import Any

from scipy.optimize import brentq

from localmethods.bandwidth.searching import least_along
from localmethods.records import Record
from localmethods.smoothing.base import Smoother
from localmethods.smoothing.sites import CRITERIA, Curve, Sites
from localmethods.smoothing.spline_curve import SplineCurve
from localmethods.tables.schema import listed

_BINS = 512
_EXACT_SITES = 2000
_STIFFEST = 1e3
"""Times the weight: a penalty at which the spline is all but a line."""
_MOST_FREEDOM = 0.9
"""Of the observations. Toward interpolation GCV is a ratio of two zeros, and often dips falsely."""


class SmoothingSpline(Smoother):
    """The natural cubic spline that minimises Σ w (y − f(x))² + penalty × ∫ f″², in O(n).

    Tied x are merged, weights are scaled to a mean of 1, and the curve is a line beyond the data.

    Parameters
    ----------
    penalty : float or {"auto", "gcv", "loo"}, default="auto"
        In the units of x cubed, with times in seconds. "auto" is "gcv".
    df : float, optional
        The effective degrees of freedom, in place of a penalty: from 2 for a line to the number of
        distinct x for interpolation.
    n_jobs : int, default=-1

    Attributes
    ----------
    penalty_ : float
    df_ : float

    Examples
    --------
    >>> spline = SmoothingSpline(1.0).fit([0, 1, 1, 2, 3, 4], [0, 1, 3, 2, 5, 4])
    >>> spline.predict([0, 2, 4]).round(4)
    array([0.31  , 2.8635, 4.5535])
    """

    _curve: SplineCurve

    def __init__(
        self, penalty: float | str = "auto", df: float | None = None, *, n_jobs: int | None = -1
    ) -> None:
        self.penalty = penalty
        self.df = df
        self.n_jobs = n_jobs

    def _fit_curve(self, sites: Sites, state: Record | None) -> Curve:
        if sites.points.shape[1] > 1:
            raise ValueError(
                f"A smoothing spline takes one column; got {sites.points.shape[1]}. "
                "For more, use LocalPolynomial or Loess."
            )
        self._refuse_few(sites, 3, "A smoothing spline")
        cube, penalty = float(sites.spans[0]) ** 3, self.penalty
        is_chosen = isinstance(penalty, str) and penalty in ("auto", *CRITERIA)
        if self.df is not None and penalty != "auto":
            raise ValueError("Give a penalty or df, not both.")
        if state:
            scaled = float(state.number("unit_penalty", 0.0))
        elif self.df is not None:
            scaled = self._for_freedom(sites, self.df)
        elif is_chosen:
            scaled = self._chosen(sites, "gcv" if penalty == "auto" else str(penalty))
        elif isinstance(penalty, Real) and not isinstance(penalty, bool) and float(penalty) >= 0:
            scaled = float(penalty) / cube
        else:
            raise ValueError(
                f"penalty must be 0 or more, or one of {listed(('auto', *CRITERIA))}; "
                f"got {penalty!r}."
            )
        self.penalty_, self._unit_penalty = scaled * cube, scaled
        return SplineCurve(sites, scaled, self._threads)

    def _smoothness(self) -> dict[str, Any]:
        return {"unit_penalty": self._unit_penalty}

    def _chosen(self, sites: Sites, criterion: str) -> float:
        n_bins = _BINS if len(sites) > _EXACT_SITES else len(sites)
        highest = math.log(_STIFFEST * sites.masses.sum())
        while True:
            binned = sites.binned(n_bins)
            most = _MOST_FREEDOM * sites.size if binned is sites else len(binned) / 8

            def risk(log_penalty: float, binned: Sites = binned) -> float:
                return SplineCurve(binned, math.exp(log_penalty), self._threads).risk(criterion)

            lowest = min(_log_penalty(binned, min(most, len(binned) - 0.01), 0.05, 1), highest - 1)
            best = least_along(risk, lowest, highest, 1.0, 1e-5 if binned is sites else 0.01)
            if binned is sites or best > lowest + 1:
                return math.exp(best)
            n_bins, highest = 8 * n_bins, best + 3

    def _for_freedom(self, sites: Sites, df: Any) -> float:
        if isinstance(df, bool) or not isinstance(df, Real) or not 2 <= float(df) <= len(sites):
            raise ValueError(
                f"df must be from 2 to the number of distinct x, {len(sites):,}; got {df!r}."
            )
        if df in (2, len(sites)):
            return math.inf if df == 2 else 0.0
        return math.exp(_log_penalty(sites, float(df), 1e-9, self._threads))

    def _sharper_curve(self, share: float) -> Curve:
        sites = self._curve.sites
        penalty = min(self._curve.penalty, float(sites.masses.sum()))
        # The window goes as the fourth root of the penalty. A spline's bias falls a little later.
        return SplineCurve(sites, penalty * share**5, self._threads)


def _log_penalty(sites: Sites, df: float, precision: float, threads: int) -> float:
    """Return the log of the penalty that gives these degrees of freedom."""

    @cache
    def excess(log_penalty: float) -> float:
        curve = SplineCurve(sites, math.exp(log_penalty), threads)
        return math.log(curve.degrees_of_freedom(sites) / df)

    # Where x is spread evenly, df − 1 is about (penalty / n)^(−1/4) / √8.
    start = math.log(sites.masses.sum() / (64 * (df - 1) ** 4))
    step = math.copysign(1.0, excess(start))
    while excess(start + step) * step > 0:
        if abs(start + step) > 180:
            return start + step
        start, step = start + step, 2 * step
    return float(brentq(excess, start, start + step, xtol=precision))
