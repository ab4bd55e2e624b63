"""`Loess`."""

import copy
import math
from numbers import Real
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, offsets, thinned
from localmethods.bandwidth.searching import least_along
from localmethods.records import Record
from localmethods.smoothing.base import Smoother
from localmethods.smoothing.kernel import check_degree
from localmethods.smoothing.loess_curve import LoessCurve
from localmethods.smoothing.reach import Reach
from localmethods.smoothing.sites import Curve, Sites, merge_rows
from localmethods.tables.schema import warn
from localmethods.tables.training import TrainingTable

_REWEIGHTINGS = 3
_BINS = 4096
_SAMPLE_SITES = 1500
_WIDEST_SPAN = 2.0
_PILOT_SPAN = 0.25
_SLACK_FOR_WEIGHTS = 10.0
"""Errors of interpolation are local, and a window averages away what they do to the weights."""
_CROWDED = 0.75
"""Where this share of a window would lose all weight, its rows are the signal, not outliers."""


class Loess(Smoother):
    """A polynomial fitted to the rows nearest each query, under tricube weights, as R's ``loess``.

    Where the rows support the degree, fits are those of R's ``surface = "direct"``, to within 1e-4
    of the target's spread. Several columns are each divided by their 10% trimmed deviation.

    Parameters
    ----------
    span : float or "auto", default="auto"
        The share of the rows in each window. Above 1, the window holds all, and its radius grows as
        the root of the span. "auto" chooses it by leave-one-out.
    degree : {0, 1, 2}, default=2
    robust : bool, default=False
        Whether to reweight three times by the bisquare of the residuals, so that outliers count for
        little or nothing. It takes one target.
    n_jobs : int, default=-1

    Attributes
    ----------
    span_ : float
    df_ : float
        Of the fit before any reweighting.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> y = np.where(x == 9, 100, x + np.cos(2 * x))
    >>> Loess(span=0.6, degree=1, robust=True).fit(x, y).predict([9.0]).round()
    array([9.])
    """

    _curve: LoessCurve

    def __init__(
        self,
        span: float | str = "auto",
        degree: int = 2,
        robust: bool = False,
        *,
        n_jobs: int | None = -1,
    ) -> None:
        self.span = span
        self.degree = degree
        self.robust = robust
        self.n_jobs = n_jobs

    def _fit_curve(self, sites: Sites, state: Record | None) -> Curve:
        self._degree = check_degree(self.degree, 2)
        self._refuse_few(sites, max(self._degree + 1, 2), f"Loess of degree {self._degree}")
        if self.robust and sites.means.shape[1] > 1:
            raise ValueError(
                "A robust fit weights rows by their residuals, so it takes one target."
            )
        self._scales = _trimmed_spreads(self._rows.table)[self._columns]
        self._least_rows = math.comb(sites.n_numbers + self._degree, self._degree) + 1
        if sites.n_numbers > 2 and 4 * self._least_rows > self._rows.total:
            warn(
                f"Loess of degree {self._degree} in {sites.n_numbers} columns fits "
                f"{self._least_rows - 1} terms, which {self._rows.total:,.0f} rows can hardly "
                "support. Use fewer columns, a lower degree, or LocalPolynomial."
            )
        self._largest_error = np.inf
        if state:
            self.span_ = state.number("span", 1e-300, 1e300)
        elif isinstance(self.span, str) and self.span == "auto":
            self.span_ = self._chosen(sites)
        else:
            self.span_ = self._checked(self.span)
        self._first = self._make(sites, self.span_)
        return self._reweighted(self._first) if self.robust else self._first

    def _smoothness(self) -> dict[str, Any]:
        return {"span": self.span_}

    def _checked(self, span: Any) -> float:
        if isinstance(span, bool) or not isinstance(span, Real) or not 0 < float(span) < math.inf:
            raise ValueError(
                f"span must be a positive share of the rows, such as 0.3, or 'auto'; got {span!r}."
            )
        if float(span) * self._rows.total + 1e-5 < self._least_rows and float(span) <= 1:
            raise ValueError(
                f"span={span} leaves fewer than the {self._least_rows} rows that a window needs "
                f"for degree {self._degree}. Use {self._least_rows / self._rows.total:.3g} or more."
            )
        return float(span)

    def _make(self, sites: Sites, span: float, counts: FloatArray | None = None) -> LoessCurve:
        counts = self._rows.table.counts if counts is None else counts
        reach = Reach(sites.points, counts, self._scales, span, self._threads)
        return LoessCurve(sites, reach, self._degree, self._threads)

    def _chosen(self, sites: Sites) -> float:
        # A usual window must hold enough distinct x, however many rows are tied at each.
        counts = self._rows.table.counts
        tied = float(np.einsum("s,s", counts, counts)) / self._rows.total**2
        least = min(self._least_rows * max(2 / min(self._rows.total, sites.size), tied), 1.0)
        if not self.robust:
            return self._cross_validated(sites, least)
        # Outliers would decide the criterion, so a first robust fit takes their weight away.
        span = max(_PILOT_SPAN, least)
        for _ in range(2):
            span = self._cross_validated(
                self._reweighted(self._make(sites, span), is_hard=True).sites, least
            )
        return span

    def _cross_validated(self, sites: Sites, least: float) -> float:
        rate, kept = 1.0, np.flatnonzero(sites.masses)
        few, counts = sites.take(kept), self._rows.table.counts[kept]
        if sites.n_numbers == 1 and len(few) > _BINS:
            few = few.binned(_BINS)
            counts, least = few.masses / few.units, max(least, 30 / _BINS)
        elif len(few) > _SAMPLE_SITES and sites.n_numbers > 1:
            rate = (_SAMPLE_SITES / len(few)) ** (
                sites.n_numbers / (sites.n_numbers + 4 + 4 * (self._degree // 2))
            )
            counts, few = thinned(counts, _SAMPLE_SITES), few.sample(_SAMPLE_SITES)
            least = min(2 * self._least_rows / counts.sum(), 1.0)

        def risk(log_span: float) -> float:
            return self._make(few, math.exp(log_span), counts).risk()

        stride = 0.12 if sites.n_numbers == 1 else 0.3
        span = math.exp(least_along(risk, math.log(least), math.log(_WIDEST_SPAN), stride, 0))
        return span if span > 1 else span * rate

    def _reweighted(self, curve: LoessCurve, is_hard: bool = False) -> LoessCurve:
        rows, targets = self._rows, self._standardized()
        for turn in range(_REWEIGHTINGS):
            rough = copy.copy(curve)
            rough.slack = _SLACK_FOR_WEIGHTS
            fits = rough.values(curve.sites.points)[:, 0]
            sizes = np.repeat(fits, np.diff(rows.starts)) if rows.is_merged else fits
            np.abs(np.subtract(targets[:, 0], sizes, out=sizes), out=sizes)
            typical = _median(sizes, rows.counts)
            if typical <= 1e-12 and sizes.max() <= 1e-9:
                break
            limit = 6 * max(typical, 1e-12)
            crowd = _crowd(sizes > limit, curve.reach.span)
            if len(crowd) and self._n_numbers == 1:
                # They are judged by their own median, or a mostly flat y would lose all the rest.
                typical = max(_median(sizes[crowd], rows.counts[crowd]), typical)
                sizes[crowd] *= limit / (6 * typical)
            damping = _bisquare(sizes, limit)
            if is_hard and turn == _REWEIGHTINGS - 1:
                damping = np.sign(damping)
            sites = merge_rows(
                rows, self._columns, self._n_numbers, targets, self._has_copies, damping
            )
            curve = LoessCurve(sites, curve.reach, self._degree, self._threads)
            self._largest_error = 4.5 * typical
        return curve

    def _plain_curve(self) -> Curve:
        return self._first

    def _sharper_curve(self, share: float) -> Curve:
        least = min(2 * self._least_rows / min(self._rows.total, self._first.sites.size), 1.0)
        return self._make(self._curve.sites, max(min(self.span_, _WIDEST_SPAN) * share, least))


def _crowd(is_far: BoolArray, span: float) -> IntArray:
    """Return the rows of the windows in which nearly all are far from the curve."""
    size = max(int(len(is_far) * min(span, 1.0)), 2)
    if np.count_nonzero(is_far) <= _CROWDED * size:
        return np.empty(0, np.intp)
    totals = offsets(is_far.view(np.int8))
    is_crowded = np.pad(totals[size:] - totals[:-size] > _CROWDED * size, size - 1)
    totals = offsets(is_crowded.view(np.int8))
    return np.flatnonzero(totals[size:] > totals[:-size])


def _bisquare(sizes: FloatArray, limit: float) -> FloatArray:
    """Turn sizes into R's robustness weights, which are rounded at both ends."""
    is_whole, is_kept, weights = sizes < 0.001 * limit, sizes <= 0.999 * limit, sizes
    weights *= 1 / limit
    np.subtract(1, np.square(weights, out=weights), out=weights)
    weights *= is_kept
    weights[is_whole] = 1.0
    return np.asarray(np.square(weights, out=weights))


def _median(values: FloatArray, counts: FloatArray) -> float:
    if not counts.strides[0] or counts.max() == 1:
        middle = (len(values) - 1) // 2
        parted = np.partition(values, middle)
        return float(parted[middle] + parted[len(values) // 2 :].min()) / 2
    order = np.argsort(values)
    ends = np.cumsum(counts[order])
    return float(values[order[np.searchsorted(ends, [ends[-1] / 2, (ends[-1] + 1) / 2])]].mean())


def _trimmed_spreads(table: TrainingTable) -> FloatArray:
    """Return R's scale for each of several columns, or failing that the standard deviation."""
    spreads = np.ones(table.cells.shape[1])
    for at, column in enumerate(table.cells.T if len(spreads) > 1 else ()):
        order = np.argsort(column)
        ends = np.cumsum(table.counts[order])
        trimmed = math.ceil(0.1 * ends[-1] - 1e-9)
        kept = np.diff(ends.clip(trimmed, max(ends[-1] - trimmed, trimmed)), prepend=trimmed)
        values = column[order].astype(np.float64) - column[order[len(order) // 2]]
        spread = np.sqrt(np.cov(values, fweights=kept.astype(np.int64))) if kept.sum() > 1 else 0.0
        spreads[at] = spread or table.moments.sd[at] or 1e150
    return spreads
