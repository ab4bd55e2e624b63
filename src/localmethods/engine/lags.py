"""The distances between all pairs of sorted values, through a lattice that skips empty stretches.

A place on the lattice is a whole number held in a float, so that no outlier can overflow it.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.binning import shares
from localmethods.engine.jit import compiled, inlined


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


@compiled
def bin_sorted(
    values: FloatArray, weights: FloatArray, stride: int, origin: float, rate: float, out: Occupied
) -> int:
    """Share each value's weight among three places, and return how many places are used."""
    size, current = 0, np.nan
    left = middle = right = 0.0
    for at in range(len(values)):
        position = min(max((values[at] - origin) * rate, -1e300), 1e300)
        place = np.rint(position)
        if place != current:
            if at:
                size = _append(out, size, current, (left, middle, right))
            current, left, middle, right = place, 0.0, 0.0, 0.0
        weight, parts = weights[np.uint64(at * stride)], shares(position - place)
        left, middle, right = (
            left + weight * parts[0],
            middle + weight * parts[1],
            right + weight * parts[2],
        )
    return _append(out, size, current, (left, middle, right))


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
