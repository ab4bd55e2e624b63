"""Turns sorted lists of nearby sites into neighbourhoods, and adds up their votes.

One list serves any number of neighbourhoods, one for each k or radius, and that is how a single
search gives a whole leave-one-out curve. Neighbourhood ``query * n_sizes + size`` is a prefix of
its query's list.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, record

RELATIVE_TIE = 1e-11
"""Distances this close, relative to their size, differ only by rounding."""


@record
class VoteKernel(NamedTuple):
    """A vote of (1 − u^inner)^outer at the fraction u of the way to a neighbourhood's edge.

    An ``inner`` of 0 stands for cos(πu / 2)^outer, and an ``outer`` of −1 for inverse distance.
    """

    inner: int
    outer: int

    def height(self, fraction: float) -> float:
        base = fraction
        for _ in range(self.inner - 1):
            base *= fraction
        base = 1.0 - base if self.inner else np.cos(0.5 * np.pi * fraction)
        height = base
        for _ in range(self.outer - 1):
            height *= base
        return height


class Candidates(NamedTuple):
    """The sites near each query, nearest first, with the lists end to end."""

    starts: IntArray
    sites: IntArray
    distances: FloatArray
    beyond: FloatArray
    """For each query, the distance to the first site that is not listed, or infinity."""
    rounding: FloatArray
    """For each query, the absolute error that its distances may have."""
    own: IntArray
    """For each query, the site from which one row is left out, or −1."""
    presence: FloatArray
    """For each entry, the share of the site's rows that may vote."""


@record
class Cuts(NamedTuple):
    """Where each neighbourhood ends in its list, and what its members' votes are."""

    begins: IntArray
    ties: IntArray
    """The first entry at the last distance. From there on each vote is cut to ``portions``."""
    ends: IntArray
    portions: FloatArray
    widths: FloatArray
    """The distance to the last member."""
    edges: FloatArray
    """Where votes reach zero; for inverse distance, the nearest member's distance."""
    sizes: FloatArray
    """The number of rows that vote, with a shared vote counted once."""
    own_votes: FloatArray
    """The vote of the row left out, where it shares a site and must be taken off again."""
    kernel: VoteKernel

    def vote(self, found: Candidates, hood: int, entry: int) -> float:
        """Return the vote of a row of weight 1 at this entry's site."""
        at = np.uint64(entry)
        vote = found.presence[at] * (self.portions[hood] if entry >= self.ties[hood] else 1.0)
        distance, edge = found.distances[at], self.edges[hood]
        if self.kernel.outer > 0:
            vote *= self.kernel.height(distance / edge)
        elif self.kernel.outer < 0 and distance > abs(edge):
            # A negative edge marks a match: rows within rounding of 0 take the whole vote.
            vote *= max(edge, 0.0) / distance
        return vote  # type: ignore[no-any-return]


@compiled
def find_cuts(
    found: Candidates,
    counts: FloatArray,
    sizes: FloatArray,
    by_radius: bool,
    all_vote: bool,
    cuts: Cuts,
) -> None:
    """Cut each list at each of the ascending ``sizes``, which are radii or numbers of rows."""
    distances = found.distances
    for query in range(len(found.own)):
        begin, stop, own = found.starts[query], found.starts[query + 1], found.own[query]
        rounding = found.rounding[query]
        last, total, shared, nearest = begin - 1, 0.0, -1, -1.0
        for size in range(len(sizes)):
            hood, limit = query * len(sizes) + size, sizes[size]
            inside = limit * (1 - RELATIVE_TIE) - rounding
            while last + 1 < stop and (
                distances[last + 1] < inside if by_radius else total < limit
            ):
                last += 1
                total += counts[found.sites[last]] - (found.sites[last] == own)
                if nearest < 0 and total > 0:
                    nearest = distances[last]
            width = distances[last] if last >= begin else 0.0
            tie, end, fewer, more = last + 1, last + 1, total, total
            slack = width * RELATIVE_TIE + rounding
            while not by_radius and tie > begin and distances[tie - 1] >= width - slack:
                tie -= 1
                fewer -= counts[found.sites[tie]] - (found.sites[tie] == own)
            while not by_radius and end < stop and distances[end] <= width + slack:
                more += counts[found.sites[end]] - (found.sites[end] == own)
                end += 1
            size_reached = more if by_radius or all_vote else min(more, limit)
            edge = limit if by_radius else distances[end] if end < stop else found.beyond[query]
            if cuts.kernel.outer < 0:
                edge = nearest if nearest > rounding else -rounding
            cuts.begins[hood], cuts.ties[hood], cuts.ends[hood] = begin, tie, end
            cuts.portions[hood] = (size_reached - fewer) / (more - fewer) if more > fewer else 1.0
            cuts.widths[hood], cuts.edges[hood], cuts.sizes[hood] = width, edge, size_reached
            if size == 0 and own >= 0:
                for entry in range(begin, stop):
                    if found.sites[entry] == own:
                        shared = entry
                        found.presence[entry] *= counts[own] > 1
                        break
            cuts.own_votes[hood] = cuts.vote(found, hood, shared) if begin <= shared < end else 0.0


@compiled
def write_votes(found: Candidates, cuts: Cuts, votes: FloatArray) -> None:
    """Write every member's vote, neighbourhood after neighbourhood."""
    at = 0
    for hood in range(len(cuts.ends)):
        for entry in range(cuts.begins[hood], cuts.ends[hood]):
            votes[at] = cuts.vote(found, hood, entry)
            at += 1


class ClassWeights(NamedTuple):
    """The weight of each class at each site, as a sparse matrix with a row for each site."""

    starts: IntArray
    labels: IntArray
    weights: FloatArray


@compiled
def tally_classes(
    found: Candidates, cuts: Cuts, classes: ClassWeights, by_distance: bool, totals: FloatArray
) -> None:
    """Add up each class's votes, or votes times distances, in shape (classes, neighbourhoods)."""
    for hood in range(len(cuts.ends)):
        for entry in range(cuts.begins[hood], cuts.ends[hood]):
            vote = cuts.vote(found, hood, entry)
            if by_distance:
                vote *= found.distances[entry]
            site = np.uint64(found.sites[np.uint64(entry)])
            for at in range(
                np.uint64(classes.starts[site]), np.uint64(classes.starts[site + np.uint64(1)])
            ):
                totals[np.uint64(classes.labels[at]), hood] += vote * classes.weights[at]


@compiled
def tally_values(
    found: Candidates, cuts: Cuts, weights: FloatArray, values: FloatArray, totals: FloatArray
) -> None:
    """Add up the weighted votes, then those times each column of the sites' values."""
    for hood in range(len(cuts.ends)):
        for entry in range(cuts.begins[hood], cuts.ends[hood]):
            site = np.uint64(found.sites[np.uint64(entry)])
            vote = cuts.vote(found, hood, entry) * weights[site]
            totals[hood, 0] += vote
            for column in range(values.shape[1]):
                totals[hood, column + 1] += vote * values[site, column]


@compiled
def write_quantiles(
    starts: IntArray, values: FloatArray, weights: FloatArray, levels: FloatArray, out: FloatArray
) -> None:
    """Write the weighted quantiles of each sorted run, averaging where two values fit equally."""
    for run in range(len(starts) - 1):
        start, stop = starts[run], starts[run + 1]
        total = 0.0
        for at in range(start, stop):
            total += weights[at]
        for position, level in enumerate(levels):
            at, passed = start, 0.0
            while at < stop:
                passed += weights[at]
                if passed >= (level - RELATIVE_TIE) * total or at + 1 == stop:
                    is_between = at + 1 < stop and passed <= (level + RELATIVE_TIE) * total
                    out[run, position] = (values[at] + values[at + is_between]) / 2
                    break
                at += 1
