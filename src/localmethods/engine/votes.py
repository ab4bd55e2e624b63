"""Turns sorted lists of nearby sites into neighbourhoods, and adds up their votes.

One list serves any number of neighbourhoods, one for each k or radius, and that is how a single
search gives a whole leave-one-out curve. Neighbourhood ``query * n_sizes + size`` is a prefix of
its query's list.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined, record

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


SHAPES = {
    "uniform": VoteKernel(1, 0),
    "triangular": VoteKernel(1, 1),
    "epanechnikov": VoteKernel(2, 1),
    "biweight": VoteKernel(2, 2),
    "triweight": VoteKernel(2, 3),
    "tricube": VoteKernel(3, 3),
    "cosine": VoteKernel(0, 2),
    "optcosine": VoteKernel(0, 1),
}
"""The named kernels that reach zero, for votes and for densities."""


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
    """For each query, the site from which rows are left out, or −1."""
    left_out: FloatArray
    """How many: one, or all of the site's."""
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


@inlined
def tie_slack(distance: Any, rounding: Any) -> Any:
    """Return how far from this distance another may be, and differ only by rounding."""
    return distance * RELATIVE_TIE + rounding


@inlined
def _voters(found: Candidates, counts: FloatArray, query: int, entry: int) -> float:
    """Return the number of rows at an entry's site that are not left out."""
    site = np.uint64(found.sites[np.uint64(entry)])
    return counts[site] - (found.left_out[query] if site == found.own[query] else 0.0)  # type: ignore[no-any-return]


@inlined
def _mark_own(found: Candidates, counts: FloatArray, query: int) -> int:
    """Return the entry of the query's own site, or −1, and silence it if no row is left there."""
    if found.own[query] >= 0:
        for entry in range(found.starts[query], found.starts[query + 1]):
            if found.sites[entry] == found.own[query]:
                found.presence[entry] = _voters(found, counts, query, entry) > 0
                return entry
    return -1


@inlined
def _tied_with(
    found: Candidates, counts: FloatArray, query: int, last: int
) -> tuple[int, int, float, float]:
    """Return the entries as far off as ``last``, and their rows up to it and past it."""
    distances, width = found.distances, found.distances[last]
    slack = tie_slack(width, found.rounding[query])
    start, stop, before, after = last + 1, last + 1, 0.0, 0.0
    while start > found.starts[query] and distances[start - 1] >= width - slack:
        start -= 1
        before += _voters(found, counts, query, start)
    while stop < found.starts[query + 1] and distances[stop] <= width + slack:
        after += _voters(found, counts, query, stop)
        stop += 1
    return start, stop, before, after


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
        begin, stop, rounding = found.starts[query], found.starts[query + 1], found.rounding[query]
        own = _mark_own(found, counts, query)
        last, total, nearest = begin - 1, 0.0, -1.0
        for size in range(len(sizes)):
            hood, limit = query * len(sizes) + size, sizes[size]
            inside = limit - tie_slack(limit, rounding) if limit < np.inf else limit
            while last + 1 < stop and (
                distances[last + 1] < inside if by_radius else total < limit
            ):
                last += 1
                total += _voters(found, counts, query, last)
                if nearest < 0 and total > 0:
                    nearest = distances[last]
            tie, end, voting, portion, edge = last + 1, last + 1, total, 1.0, limit
            if not by_radius:
                tie, end, before, after = _tied_with(found, counts, query, last)
                voting = total + after if all_vote else min(total + after, limit)
                if before + after > 0:
                    portion = (voting - total + before) / (before + after)
                edge = distances[end] if end < stop else found.beyond[query]
            if cuts.kernel.outer < 0:
                edge = nearest if nearest > rounding else -rounding
            cuts.begins[hood], cuts.ties[hood], cuts.ends[hood] = begin, tie, end
            cuts.portions[hood], cuts.edges[hood], cuts.sizes[hood] = portion, edge, voting
            cuts.widths[hood] = distances[last] if last >= begin else 0.0
            cuts.own_votes[hood] = cuts.vote(found, hood, own) if begin <= own < end else 0.0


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
    """Empty if each site has one entry."""
    labels: IntArray
    weights: FloatArray


@inlined
def _is_within(cuts: Cuts, one: int, other: int) -> bool:
    is_shorter = cuts.ties[one] <= cuts.ties[other] and cuts.ends[one] <= cuts.ends[other]
    return bool(cuts.begins[one] == cuts.begins[other] and is_shorter)


@compiled
def tally_classes(
    found: Candidates, cuts: Cuts, classes: ClassWeights, by_distance: bool, totals: FloatArray
) -> None:
    """Add up each class's votes, or votes times distances, in shape (classes, neighbourhoods)."""
    for hood in range(len(cuts.ends)):
        first = counted = cuts.begins[hood]
        # Equal votes only ever grow with k, so a neighbourhood starts from the one before.
        if hood and cuts.kernel.outer == 0 and _is_within(cuts, hood - 1, hood):
            counted = cuts.ends[hood - 1]
            is_whole = cuts.portions[hood - 1] == 1 and cuts.ties[hood] >= counted
            first = counted if is_whole else cuts.ties[hood - 1]
            for code in range(len(totals)):
                totals[code, hood] = totals[code, hood - 1]
        for entry in range(first, cuts.ends[hood]):
            vote = cuts.vote(found, hood, entry)
            if entry < counted:
                vote -= cuts.vote(found, hood - 1, entry)
            if by_distance:
                vote *= found.distances[entry]
            site = np.uint64(found.sites[np.uint64(entry)])
            start, stop = site, site + np.uint64(1)
            if len(classes.starts):
                start, stop = np.uint64(classes.starts[start]), np.uint64(classes.starts[stop])
            for at in range(start, stop):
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
