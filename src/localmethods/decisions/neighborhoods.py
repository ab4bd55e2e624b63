"""A batch of neighbourhoods: what every decision is made from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, offsets, ranges
from localmethods.engine.votes import Candidates, Cuts, write_votes
from localmethods.tables.rows import Rows

_MOST_MEMBERS = 2**19


class Members(NamedTuple):
    """The rows that vote in some neighbourhoods, one by one, with the lists end to end."""

    starts: IntArray
    hoods: IntArray
    rows: IntArray
    sites: IntArray
    distances: FloatArray
    votes: FloatArray


@dataclass(frozen=True)
class Neighborhoods:
    """One neighbourhood for each query and size, query after query."""

    rows: Rows
    cells: FloatArray
    """The queries."""
    own_rows: IntArray | None
    """For leave-one-out, the training row that each query is."""
    found: Candidates
    cuts: Cuts
    widen: Callable[["Neighborhoods", IntArray], Iterator[tuple[IntArray, "Neighborhoods"]]]
    """Yields some neighbourhoods again, out to the next distance and with equal votes."""

    def __len__(self) -> int:
        return len(self.cuts.ends)

    @property
    def n_sizes(self) -> int:
        return len(self) // len(self.cells)

    def own(self) -> IntArray:
        """Return the row that each leave-one-out neighbourhood leaves out."""
        assert self.own_rows is not None
        return np.repeat(self.own_rows, self.n_sizes)

    def some_cuts(self, hoods: IntArray | slice) -> Cuts:
        """Return the cuts of some neighbourhoods."""
        return Cuts._make([*(values[hoods] for values in self.cuts[:-1]), self.cuts.kernel])

    def members(self) -> Iterator[tuple[slice, Members]]:
        """Yield the voting rows of as many neighbourhoods at a time as fit in memory."""
        site_sizes = self.rows.starts[self.found.sites + 1] - self.rows.starts[self.found.sites]
        before = offsets(site_sizes)
        ends = np.cumsum(before[self.cuts.ends] - before[self.cuts.begins])
        start = 0
        while start < len(self):
            done = ends[start - 1] if start else 0
            stop = max(start + 1, int(np.searchsorted(ends, done + _MOST_MEMBERS)))
            yield slice(start, stop), self._members(slice(start, stop), site_sizes)
            start = stop

    def _members(self, part: slice, site_sizes: IntArray) -> Members:
        cuts = self.some_cuts(part)
        lengths = cuts.ends - cuts.begins
        entries = ranges(cuts.begins, lengths)
        votes = np.empty(len(entries))
        write_votes(self.found, cuts, votes)
        sizes = site_sizes[entries]
        hoods = np.repeat(np.repeat(np.arange(part.start, part.stop), lengths), sizes)
        rows = ranges(self.rows.starts[self.found.sites[entries]], sizes)
        counts = self.rows.counts[rows]
        if self.own_rows is not None:
            counts = counts - (rows == self.own_rows[hoods // self.n_sizes])
        votes = np.repeat(votes, sizes) * counts * self.rows.weights[rows]
        kept = np.flatnonzero(votes > 0)
        hoods, entries = hoods[kept], np.repeat(entries, sizes)[kept]
        starts = np.searchsorted(hoods, np.arange(part.start, part.stop + 1))
        sites, distances = self.found.sites[entries], self.found.distances[entries]
        return Members(starts, hoods, rows[kept], sites, distances, votes[kept])
