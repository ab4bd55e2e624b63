"""Keeps, for every site, the nearest of the prototypes chosen so far.

A site is *settled* when most of its k nearest prototypes are of its class, however ties fall: the
distance to each of those is first raised by what rounding could make of it.
"""

from typing import Any, NamedTuple

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.metrics import Row
from localmethods.engine.votes import tie_slack


class Guard(NamedTuple):
    """The lists, nearest first and in shape (sites, k), with what is known of each site."""

    distances: FloatArray
    prototypes: IntArray
    """−1 for an empty place."""
    codes: IntArray
    rounding: FloatArray


class Offers(NamedTuple):
    """Site ``sites[i]`` is offered the prototypes from ``starts[i]`` to ``starts[i + 1]``."""

    sites: IntArray
    starts: IntArray
    prototypes: IntArray
    distances: FloatArray


@inlined
def _insert(guard: Guard, site: int, prototype: int, distance: float) -> None:
    distances, prototypes = guard.distances[site], guard.prototypes[site]
    if guard.codes[prototype] == guard.codes[site]:
        distance += 2 * tie_slack(distance, guard.rounding[site])
    at = len(distances)
    while at > 0 and distances[at - 1] > distance:
        if at < len(distances):
            distances[at], prototypes[at] = distances[at - 1], prototypes[at - 1]
        at -= 1
    if at < len(distances):
        distances[at], prototypes[at] = distance, prototype


@inlined
def _is_settled(guard: Guard, site: int) -> bool:
    friends = 0
    for prototype in guard.prototypes[site]:
        if prototype < 0:
            return False
        friends += guard.codes[prototype] == guard.codes[site]
    return bool(2 * friends > guard.prototypes.shape[1])


@compiled
def take_offers(guard: Guard, offers: Offers, is_settled: BoolArray) -> None:
    """Enter the prototypes in the lists, and say anew which of these sites are settled."""
    for at, site in enumerate(offers.sites):
        for entry in range(offers.starts[at], offers.starts[at + 1]):
            _insert(guard, site, offers.prototypes[entry], offers.distances[entry])
        is_settled[site] = _is_settled(guard, site)


@compiled
def keep_in_turn(guard: Guard, offers: Offers, is_kept: BoolArray) -> None:
    """Keep each site in turn, unless those of its offers that were kept before it settle it."""
    for at, site in enumerate(offers.sites):
        for entry in range(offers.starts[at], offers.starts[at + 1]):
            if is_kept[offers.prototypes[entry]]:
                _insert(guard, site, offers.prototypes[entry], offers.distances[entry])
        is_kept[site] = not _is_settled(guard, site)


@compiled
def keep_by_passes(
    guard: Guard, metric: Any, power: float, points: FloatArray, kept: IntArray, met: IntArray
) -> int:
    """Run Hart's passes over a few points, listing the prototypes in ``kept``; return how many.

    ``met`` counts the prototypes that each point has been measured against, and must start at 0.
    """
    n_kept, before = 0, -1
    while n_kept > before:
        before = n_kept
        for site in range(len(points)):
            if met[site] < 0:
                continue
            reach = guard.distances[site, -1] ** power
            for prototype in kept[met[site] : n_kept]:
                surrogate = metric.measure(Row(points[prototype]), points[site])
                if surrogate < reach:
                    _insert(guard, site, prototype, surrogate ** (1 / power))
                    reach = guard.distances[site, -1] ** power
            met[site] = n_kept
            if not _is_settled(guard, site):
                kept[n_kept], met[site] = site, -1
                n_kept += 1
    return n_kept
