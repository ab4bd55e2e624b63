"""The distances between all pairs of sorted values, through a lattice that skips empty stretches.

A place on the lattice is a whole number held in a float, so that no outlier can overflow it.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.binning import shares
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import (
    WIDTH,
    bits,
    filled,
    load,
    maximum,
    minimum,
    multiply_add,
    total,
)


class Occupied(NamedTuple):
    """The places that hold any weight, ascending."""

    places: FloatArray
    weights: FloatArray


@inlined
def _append(out: Occupied, size: int, place: float, parts: tuple[float, float, float]) -> int:
    """Add shares for the three places around this one, which may overlap those before."""
    if size:
        size -= int(min(max(out.places[size - 1] - place + 2.0, 0.0), 3.0))
    for step in range(3):
        out.places[size + step] = place + (step - 1)
        out.weights[size + step] += parts[step]
    return size + 3


@inlined
def _position(value: Any, origin: float, rate: float) -> Any:
    return minimum(maximum((value - origin) * rate, -1e300), 1e300)


@compiled
def bin_sorted(
    values: FloatArray, weights: FloatArray, stride: int, origin: float, rate: float, out: Occupied
) -> int:
    """Share each value's weight among three places, and return how many places are used."""
    size = at = 0
    while at < len(values):
        place = np.rint(_position(values[at], origin, rate))
        left = middle = right = 0.0
        if (
            at + WIDTH <= len(values)
            and _position(values[at + WIDTH - 1], origin, rate) < place + 0.5
        ):
            lefts = middles = rights = filled(0.0)
            while at + WIDTH <= len(values):
                offsets = _position(load(values, at), origin, rate) - place
                if bits(offsets > 0.5):
                    break
                many, parts = load(weights, at) if stride else filled(weights[0]), shares(offsets)
                lefts = multiply_add(many, parts[0], lefts)
                middles = multiply_add(many, parts[1], middles)
                rights = multiply_add(many, parts[2], rights)
                at += WIDTH
            left, middle, right = total(lefts), total(middles), total(rights)
        while at < len(values):
            offset = _position(values[at], origin, rate) - place
            if offset > 0.5:
                break
            weight, (a, b, c) = weights[np.uint64(at * stride)], shares(offset)
            left, middle, right = left + weight * a, middle + weight * b, right + weight * c
            at += 1
        size = _append(out, size, place, (left, middle, right))
    return size


@compiled
def add_lags(these: Occupied, those: Occupied, totals: FloatArray) -> None:
    """Add the product of weights to ``totals[lag]``, wherever one of those lies ``lag`` ahead."""
    start = stop = 0
    for at in range(len(these.places)):
        place, weight = these.places[at], these.weights[at]
        while start < len(those.places) and those.places[start] < place:
            start += 1
        while stop < len(those.places) and those.places[stop] - place < len(totals):
            stop += 1
        if start >= stop:
            continue
        first, weights = int(those.places[start] - place), those.weights[start:stop]
        if those.places[stop - 1] - those.places[start] == len(weights) - 1:
            run = totals[first : first + len(weights)]
            for step in range(len(run)):
                run[step] += weight * weights[step]
        else:
            places = those.places[start:stop]
            for step in range(len(weights)):
                totals[np.uint32(places[step] - place)] += weight * weights[step]
