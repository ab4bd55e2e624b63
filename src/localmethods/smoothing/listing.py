"""The rows behind a curve, one by one: for quantiles, other losses and explanations."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, offsets, ranges
from localmethods.decisions.explanation import as_frame, target_names
from localmethods.decisions.losses import Distributions
from localmethods.engine.threads import report
from localmethods.search.sizes import check_list_lengths
from localmethods.smoothing.remoteness import Remoteness
from localmethods.smoothing.sites import Curve
from localmethods.tables.rows import Rows

MOST_LINES = 2**25

_PAIRS_AT_ONCE = 2**19
_NEGLIGIBLE = 1e-12


class Listing:
    """Lists the rows whose weight at a query is not negligible."""

    def __init__(self, rows: Rows, curve: Curve) -> None:
        self._rows, self._curve = rows, curve

    def _batches(self, points: FloatArray) -> Iterator[FloatArray]:
        size = max(1, _PAIRS_AT_ONCE // (len(self._rows) * points.shape[1]))
        for start in range(0, len(points), size):
            report("Listing", start, len(points))
            yield points[start : start + size]
        report("Listing", len(points), len(points))

    def _members(
        self, rates: FloatArray, masses: FloatArray
    ) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the query, the row and the weight of each member, given each site's rate."""
        rows, sizes = self._rows, abs(rates)
        queries, sites = np.nonzero(sizes > _NEGLIGIBLE * sizes.max(axis=1, keepdims=True))
        counts = rows.starts[sites + 1] - rows.starts[sites]
        members = ranges(rows.starts[sites], counts)
        weights = np.repeat(rates[queries, sites], counts) * masses[members]
        return np.repeat(queries, counts), members, weights

    def summarize(
        self, points: FloatArray, values: FloatArray, summary: Callable[[Distributions], FloatArray]
    ) -> FloatArray:
        """Return a summary of the rows' values under the kernel, with the targets as axis 1."""
        parts = []
        for batch in self._batches(points):
            queries, members, weights = self._members(
                self._curve.nearness(batch), self._rows.masses
            )
            starts = offsets(np.bincount(queries, minlength=len(batch)))
            lists = (Distributions(starts, column[members], weights) for column in values.T)
            parts.append(np.stack([summary(each) for each in lists], axis=1))
        return np.concatenate(parts)

    def explain(
        self,
        points: FloatArray,
        remoteness: Remoteness,
        targets: Mapping[Any, FloatArray],
        library: Any,
    ) -> Any:
        """Return the account of each point's fit. With a gap or no row in reach it has no lines."""
        rows = self._rows
        check_list_lengths(
            lambda some: self._accounts(points[some], remoteness, targets),
            len(points),
            len(rows),
            MOST_LINES,
        )
        return as_frame(
            self._accounts(points, remoteness, targets),
            np.empty(0, _line_type(targets)),
            rows,
            remoteness.distance,
            np.nan_to_num(remoteness.cells(points)),
            library or rows.table.schema.library,
        )

    def _accounts(
        self, points: FloatArray, remoteness: Remoteness, targets: Mapping[Any, FloatArray]
    ) -> AnyArray:
        rows, names, kind = self._rows, target_names(list(targets)), _line_type(targets)
        lists, total = np.empty(len(points), object), 0
        lists.fill(np.empty(0, kind))
        complete = iter(np.flatnonzero(~np.isnan(points).any(axis=1)))
        for batch in self._batches(points[~np.isnan(points).any(axis=1)]):
            sites = self._curve.sites
            rates = np.nan_to_num(self._curve.shares(batch)) / np.maximum(sites.masses, 1e-300)
            queries, members, votes = self._members(rates, sites.row_masses)
            if (total := total + len(members)) > MOST_LINES:
                raise ValueError(
                    f"That explanation has over {MOST_LINES:,} lines. Ask for fewer queries."
                )
            terms = remoteness.distance.terms(
                rows.cells_of(members), remoteness.cells(batch)[queries]
            )
            assert terms is not None
            lines = np.empty(len(members), kind)
            lines["row"], lines["vote"] = members, votes
            lines["distance"] = remoteness.distance.finish(terms.sum(axis=1))
            for name, values in zip(names, targets.values(), strict=True):
                lines[name] = values[members]
            lines = lines[np.lexsort((lines["distance"], queries))]
            for own in np.split(lines, np.searchsorted(queries, np.arange(1, len(batch)))):
                lists[next(complete)] = own
        return lists


def _line_type(targets: Mapping[Any, FloatArray]) -> np.dtype[Any]:
    numbers = "distance", "vote", *target_names(list(targets))
    return np.dtype([("row", np.int64), *((name, np.float64) for name in numbers)])
