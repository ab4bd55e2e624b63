"""The cover tree: balls within balls, which rule rows out by the triangle inequality alone.

A node's children are centred on its own centre and on other rows, chosen so that no two centres
are within half its radius, or within the usual distance to its centre if that is less. Each row
goes to the nearest. This is the nearest-ancestor tree of Izbicki and Shelton (2015), with at most
``FAN`` children to a node, which keeps building from going quadratic in many dimensions.

The loops run compiled on a metric of the engine, and as plain Python on the user's function.
"""

import math
from typing import Any, NamedTuple

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.metrics import Row
from localmethods.engine.offering import Meeting, offer_row

FAN = 16

_PRIME = 2_654_435_761
_ROUNDING = 1e-10
_LOPSIDED = 0.9


class Cover(NamedTuple):
    """Flat arrays, with the root as node 0 and a node's children side by side."""

    rows: IntArray
    """The row numbers in tree order. A node's centre comes first, and the rest ascend."""
    gaps: FloatArray
    """In that order, each row's distance to the centre of its leaf."""
    starts: IntArray
    stops: IntArray
    firsts: IntArray
    """Node i has the children from ``firsts[i]`` to ``firsts[i + 1]``. A leaf has none."""
    radii: FloatArray
    lifts: FloatArray
    """The distance from each node's centre to its parent's."""
    power: float
    """The metric's surrogate is the distance to this power."""


class Workshop(NamedTuple):
    """Scratch space for building: three entries for each row, then three for each child."""

    owners: IntArray
    nearest: FloatArray
    spare_rows: IntArray
    centers: IntArray
    places: IntArray
    between: FloatArray


class Pending(NamedTuple):
    """Scratch space for a search: a stack of nodes, their centres' distances and their bounds."""

    nodes: IntArray
    distances: FloatArray
    bounds: FloatArray


@inlined
def _true(surrogate: float, power: float) -> float:
    if power == 1:
        return surrogate
    return math.sqrt(surrogate) if power == 2 else surrogate ** (1 / power)


@inlined
def _between(cover: Cover, metric: Any, points: Any, one: int, other: int) -> float:
    return _true(
        metric.measure(Row(points[cover.rows[one]]), points[cover.rows[other]]), cover.power
    )


@inlined
def _separation(cover: Cover, node: int) -> float:
    logs, count = 0.0, 0
    for at in range(cover.starts[node], cover.stops[node]):
        if cover.gaps[at] > 0:
            logs, count = logs + math.log(cover.gaps[at]), count + 1
    return min(float(cover.radii[node]) / 2, math.exp(logs / count))


@inlined
def _pick_centers(cover: Cover, metric: Any, points: Any, node: int, shop: Workshop) -> int:
    """Give each of a node's rows the nearest of some centres, and return how many those are."""
    start, stop = int(cover.starts[node]), int(cover.stops[node])
    for at in range(start, stop):
        shop.owners[at], shop.nearest[at] = 0, cover.gaps[at]
    shop.centers[0], count, separation = start, 1, _separation(cover, node)
    for step in range(stop - start):
        center = start + step * _PRIME % (stop - start)
        if shop.nearest[center] <= separation:
            continue
        shop.between[0] = cover.gaps[center]
        for older in range(1, count):
            shop.between[older] = _between(cover, metric, points, center, shop.centers[older])
        shop.centers[count], shop.owners[center], shop.nearest[center] = center, count, 0.0
        for at in range(start, stop):
            if at != center and shop.between[shop.owners[at]] <= 2 * shop.nearest[at]:
                gap = _between(cover, metric, points, center, at)
                # Ties are dealt round, or a metric of few values would make the tree a chain.
                is_dealt = gap == shop.nearest[at] and (at * _PRIME >> 12) % (count + 1) == 0
                if gap < shop.nearest[at] or is_dealt:
                    shop.owners[at], shop.nearest[at] = count, gap
        count += 1
        if count == FAN:
            break
    return count


@inlined
def _split(cover: Cover, node: int, count: int, shop: Workshop) -> int:
    """Sort a node's rows into its children, and return their number: 0 if that gains nothing."""
    start, stop, first = cover.starts[node], cover.stops[node], cover.firsts[node]
    for child in range(count):
        shop.places[child] = 0
    for at in range(start, stop):
        shop.places[shop.owners[at]] += 1
        shop.spare_rows[at] = cover.rows[at]
    if count == FAN and shop.places[0] > _LOPSIDED * (stop - start):
        return 0
    place = start
    for child in range(count):
        cover.starts[first + child], cover.stops[first + child] = place, place + shop.places[child]
        cover.radii[first + child], cover.lifts[first + child] = (
            0.0,
            cover.gaps[shop.centers[child]],
        )
        shop.places[child], place = place + 1, place + shop.places[child]
    for at in range(start, stop):
        child = shop.owners[at]
        place = cover.starts[first + child] if at == shop.centers[child] else shop.places[child]
        shop.places[child] += at != shop.centers[child]
        cover.rows[place], cover.gaps[place] = shop.spare_rows[at], shop.nearest[at]
        cover.radii[first + child] = max(cover.radii[first + child], shop.nearest[at])
    return count


@compiled
def grow(
    cover: Cover, metric: Any, points: Any, node: int, leaf_size: int, budget: int, shop: Workshop
) -> int:
    """Split nodes from this one on until ``budget`` rows have been sorted, and return the next.

    The tree is whole once that is ``firsts`` of itself.
    """
    if node == 0:
        for at in range(1, len(cover.rows)):
            cover.gaps[at] = _between(cover, metric, points, 0, at)
            cover.radii[0] = max(cover.radii[0], cover.gaps[at])
    while node < cover.firsts[node] and budget > 0:
        size, count = int(cover.stops[node] - cover.starts[node]), 0
        if size > leaf_size and 0 < cover.radii[node] < math.inf:
            count = _split(cover, node, _pick_centers(cover, metric, points, node, shop), shop)
        cover.firsts[node + 1] = cover.firsts[node] + count
        node, budget = node + 1, budget - size
    return node


@inlined
def _excess(one: float, other: float, radius: float) -> float:
    """Return a lower bound on the distance to a ball, from two distances to a third point."""
    return abs(one - other) - radius - _ROUNDING * (one + other)


@compiled
def search_cover(
    cover: Cover, metric: Any, rule: Any, meeting: Meeting, stretch: float, pending: Pending
) -> int:
    """Offer the rule every row within its reach over ``stretch``, and count the rows measured."""
    rows, gaps, starts, stops, firsts, radii, lifts, power = cover
    nodes, distances, bounds = pending
    measured = len(meeting.queries)
    for query in range(len(meeting.queries)):
        distances[0] = _true(offer_row(meeting, metric, rule, query, rows[0]), power)
        nodes[0], bounds[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node, own = nodes[top], distances[top]
            reach = _true(rule.reach(query), power) / stretch
            if bounds[top] > reach:
                continue
            if firsts[node] == firsts[node + 1]:
                size = int(stops[node] - starts[node]) - 1
                size = size if radii[node] > 0 else min(size, rule.most_copies())
                for at in range(starts[node] + 1, starts[node] + 1 + size):
                    if not _excess(own, gaps[at], 0.0) > reach:
                        offer_row(meeting, metric, rule, query, rows[at])
                        measured += 1
                continue
            bottom, least = top, own
            for child in range(firsts[node], firsts[node + 1]):
                if _excess(own, lifts[child], radii[child]) > reach:
                    continue
                distance = own
                if child > firsts[node]:
                    row = rows[starts[child]]
                    distance = _true(offer_row(meeting, metric, rule, query, row), power)
                    least, measured = min(least, distance), measured + 1
                if stops[child] - starts[child] == 1:
                    continue
                at = top
                while at > bottom and distances[at - 1] < distance:
                    nodes[at], distances[at] = nodes[at - 1], distances[at - 1]
                    at -= 1
                nodes[at], distances[at] = child, distance
                top += 1
            for at in range(bottom, top):
                # A row is nearer to its own centre than to any sibling's.
                past_sibling = _excess(distances[at], least, 0.0) / 2
                bounds[at] = max(distances[at] * (1 - _ROUNDING) - radii[nodes[at]], past_sibling)
    return measured
