"""`Histogram`."""

from numbers import Integral
from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray, frozen
from localmethods.bandwidth.bins import RULES, edges_by_rule
from localmethods.bandwidth.lines import Line
from localmethods.density.base import Density
from localmethods.density.counting import Counted, bins_of, by_bin, count_bins, weight_in
from localmethods.density.settings import by_column, is_pair, is_single, read_ends
from localmethods.records import Record
from localmethods.tables.columns import Column
from localmethods.tables.frames import Table
from localmethods.tables.observations import Observations
from localmethods.tables.schema import Schema, listed, warn

MOST_EDGES = 10**7
"""The most bins that the user may ask for, added over the columns."""

_NO_ROWS = "No row lies within the histogram's limits or edges."


class Histogram(Density):
    """The density that is each bin's share of the rows over its volume.

    A bin holds its lower edge, and the last one its upper edge too.

    Parameters
    ----------
    bins : str, int, array of edges, or a sequence or dict of these, default="auto"
        "sturges", "scott", "fd" (Freedman and Diaconis), "wand" (plug-in), "cv" (cross-validation),
        or "auto", which is Wand's rule with its edges between any rounded values. Where a rule
        would make very many bins, as beside an outlier, each run of empty ones becomes one.
    limits : pair, sequence of pairs or dict, optional
        The outer edges; by default the range of the rows. Rows beyond are left out, with a warning.
    n_jobs : int, default=-1

    Attributes
    ----------
    edges_ : ndarray for one column, else a list of one for each
    counts_ : ndarray
        The rows in each bin, with weights scaled to a mean of 1. It has an axis for each column,
        unless there are over 4,194,304 bins; then it lists only the ``occupied_`` ones.
    occupied_ : ndarray of shape (n_occupied, n_columns)
        The position of each bin that is not empty.

    Examples
    --------
    >>> histogram = Histogram(bins=[0, 1, 3]).fit([0.5, 1.5, 2.0, 2.5])
    >>> histogram.counts_, histogram.pdf([0.2, 2.9, 4.0])
    (array([1., 3.]), array([0.25 , 0.375, 0.   ]))
    """

    _occupied: FloatArray | None

    def __init__(self, bins: Any = "auto", limits: Any = None, *, n_jobs: int | None = -1) -> None:
        self.bins = bins
        self.limits = limits
        self.n_jobs = n_jobs

    def _learn(self, rows: Observations) -> None:
        schema, n_columns = rows.schema, rows.cells.shape[1]

        def is_shared(bins: Any) -> bool:
            if is_single(bins):
                return True
            _refuse_many(len(bins) - 1)
            if not all(map(is_single, bins)):
                return False
            return len(bins) != n_columns or not all(
                isinstance(each, Integral | str | None) for each in bins
            )

        bins = by_column(self.bins, schema, "bins", is_shared)
        _refuse_many(sum(_asked(each) for each in bins))
        limits = by_column(self.limits, schema, "limits", is_pair)
        ends = np.array(
            [read_ends(*each, "limits") for each in zip(limits, schema.columns, strict=True)]
        )
        # With its edges given, counting shows whether any row has a gap, which saves a pass.
        is_given = all(
            not is_single(each) or (isinstance(each, Integral) and np.isfinite(pair).all())
            for each, pair in zip(bins, ends, strict=True)
        )
        rows = rows if is_given else rows.complete()
        self._edges = [_read_edges(rows, at, bins[at], ends) for at in range(n_columns)]
        total, has_others = self._count(rows)
        if has_others:
            if (complete := rows.complete()) is not rows:
                total, has_others = self._count(complete)
            if not self.counts_.any():
                raise ValueError(_NO_ROWS)
            if has_others:
                outside = total - self.counts_.sum()
                is_weighted = complete.weights.strides[0]
                part = (
                    f"{outside / total:.3%} of the weight"
                    if is_weighted
                    else f"{outside:,.0f} of {total:,.0f} rows"
                )
                warn(f"Left out {part}, which is beyond the limits or edges.")
        self._finish(schema)

    def _finish(self, schema: Schema) -> None:
        self._total = float(self.counts_.sum())
        shown = [
            column.between(edges.copy())
            for column, edges in zip(schema.columns, self._edges, strict=True)
        ]
        self.edges_ = shown[0] if len(shown) == 1 else shown

    def _state(self) -> dict[str, Any]:
        return {
            "table": self._describe_columns(),
            "axes": [{"edges": edges} for edges in self._edges],
            "counts": self.counts_,
            "occupied": None if self._occupied is None else self.occupied_,
        }

    def _restore(self, state: Record) -> None:
        schema = self._read_columns(state.part("table"))
        axes = state.parts("axes", len(schema.columns))
        self._edges = [_given_edges(each.floats("edges", None), Column("")) for each in axes]
        shape, self._occupied = [len(edges) - 1 for edges in self._edges], None
        if "occupied" in state:
            places = state.array("occupied", [None, len(shape)], "i", -1, np.array(shape) - 1)
            shape, self._occupied = [len(places)], np.array(places, np.float64)
        self.counts_ = state.floats("counts", *shape, low=-1e-300)
        self._finish(schema)

    def _count(self, rows: Observations) -> tuple[float, bool]:
        """Fill the bins. Return the number of rows, and whether any is in none."""
        parts: list[Counted] = rows.each(count_bins, self._edges)
        total, mass = (sum(each.sizes[at] for each in parts) for at in (0, 1))
        self._occupied, counts = parts[0].occupied, parts[0].counts
        if len(parts) > 1 and self._occupied is None:
            counts = np.sum([each.counts for each in parts], axis=0)
        elif len(parts) > 1:
            places, counts = (np.concatenate([each[at] for each in parts]) for at in (1, 0))
            counts, self._occupied = by_bin(places, counts)
        self.counts_ = counts if total == mass else counts * (total / mass)
        return total, any(each.has_others for each in parts)

    @property
    def occupied_(self) -> IntArray:
        self._check_fitted()
        return (
            np.argwhere(self.counts_) if self._occupied is None else self._occupied.astype(np.intp)
        )

    def _log_density(self, cells: FloatArray) -> FloatArray:
        found = bins_of(cells, self._edges)
        bins = found.astype(np.intp)
        if self._occupied is None:
            counts = self.counts_[tuple(bins.T)]
        else:
            counts = weight_in(self._occupied, self.counts_, found, self._edges)
        with np.errstate(divide="ignore"):
            logs = np.log(counts * (bins >= 0).all(axis=1) / self._total)
        for edges, column in zip(self._edges, bins.T, strict=True):
            logs -= np.log(np.diff(edges))[column]
        return np.asarray(logs)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Draw rows from the density, in the form in which the training rows came."""
        uniforms = self._uniforms(n_samples, random_state)
        ladder = np.cumsum(self.counts_[self.counts_ > 0])
        bins = self.occupied_[np.searchsorted(ladder, uniforms[:, 0] * ladder[-1])]
        cells = [
            edges[found] + np.diff(edges)[found] * share
            for edges, found, share in zip(self._edges, bins.T, uniforms.T[1:], strict=True)
        ]
        return self._as_given(np.column_stack(cells))


def _asked(bins: Any) -> int:
    """Return how many bins the user has asked for in one column."""
    return int(bins) if isinstance(bins, Integral) else 0 if is_single(bins) else len(bins) - 1


def _refuse_many(count: int) -> None:
    if count > MOST_EDGES:
        raise ValueError(
            f"bins must add up, over the columns, to a number from 1 to {MOST_EDGES:,}, which is "
            f"what memory allows; got {count:,}."
        )


def _read_edges(rows: Observations, at: int, bins: Any, ends: FloatArray) -> FloatArray:
    column, bins = rows.schema.columns[at], "auto" if bins is None else bins
    if not is_single(bins):
        if np.isfinite(ends[at]).any():
            raise ValueError(f"Column {column.name!r} has its edges given, so takes no limits.")
        return _given_edges(bins, column)
    is_rule = isinstance(bins, str) and bins in RULES
    if not is_rule and not (isinstance(bins, Integral) and int(bins) >= 1):
        raise ValueError(
            f"bins must be a number from 1 up, the edges, or one of {listed(RULES)}. Got {bins!r}."
        )
    is_fixed = np.isfinite(ends[at])
    is_chosen = np.arange(len(ends)) == at
    if is_rule and ((rows.low < ends[:, 0]) | (rows.high > ends[:, 1])).any():
        rows = inside if len((inside := rows.within(ends)).cells) else rows
    if is_rule or not is_fixed.any():
        rows.refuse_constant(
            "A bin width", "Give the edges, or limits and a number of bins.", is_chosen
        )
    low, high = (
        ends[at] if is_fixed.all() else np.where(is_fixed, ends[at], [rows.low[at], rows.high[at]])
    ).tolist()
    if not low < high or (is_rule and (low > rows.high[at] or high < rows.low[at])):
        raise ValueError(_NO_ROWS)
    if is_rule:
        line = Line(rows.column(at))
        return np.unique(edges_by_rule(line, bins, low, high, tuple(is_fixed), len(ends)))
    edges = np.linspace(low, high, int(bins) + 1)
    if not (np.diff(edges) > 0).all():
        raise ValueError(
            f"Column {column.name!r} varies too little for floats to hold {bins} bins."
        )
    return edges


def _given_edges(bins: Any, column: Column) -> FloatArray:
    edges = column.encode(Table(bins, "bins").column(0))
    if len(edges) < 2 or not (np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise ValueError(
            f"The edges for column {column.name!r} must be two or more finite values that increase."
        )
    return frozen(edges)
