"""What a kernel sum is given, and the space in which it works."""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import inlined
from localmethods.engine.kernels import ORDER
from localmethods.engine.lanes import WIDTH, Lanes, aligned, load, maximum, minimum, store
from localmethods.engine.series import MOST_COLUMNS, Boxes, Series, Sources

BLOCK = 128
"""The most rows that are summed at a time."""


class Job(NamedTuple):
    """What is summed, and how exactly."""

    sources: Sources
    boxes: Boxes
    series: Series
    tolerance: float
    n_numbers: int
    """The columns after these hold categories."""
    extras: Any
    """`monomials.Monomials`, or `monomials.Nothing`, to sum after the weights' own columns."""


class Queries(NamedTuple):
    """Queries in groups, with one in each lane: every shape is (groups, ..., ``WIDTH``)."""

    points: FloatArray
    factors: FloatArray
    """What turns a difference in each column into a gap; for a category, its cost."""
    homes: IntArray
    """A leaf near each query."""
    own_rows: IntArray
    """The row that each query leaves out, or −1."""
    sums: FloatArray
    """The results, which start at 0, times 2 to the power of ``shifts``."""
    shifts: FloatArray
    """They start where the total weight would stand for a sum too small to matter."""


class Scratch(NamedTuple):
    """One thread's working space."""

    points: FloatArray
    terms: FloatArray
    heights: FloatArray
    foothold: FloatArray
    """A lower bound on the first sum."""
    stack: IntArray


def empty_scratch(depth: int, n_columns: int) -> Scratch:
    """Return working space for a tree of this many levels."""
    heights = aligned(MOST_COLUMNS, ORDER, WIDTH)
    heights.fill(1.0)
    stack = np.empty((depth + 1) * WIDTH, np.int64)
    points = np.empty((BLOCK, n_columns))
    return Scratch(points, aligned(BLOCK, WIDTH), heights, aligned(WIDTH), stack)


@inlined
def gap_range(boxes: Boxes, group: Queries, box: int, column: int) -> tuple[Lanes, Lanes]:
    """Return the least and the greatest gap, with its sign, from the queries to a box's rows."""
    query, factor = load(group.points, column * WIDTH), load(group.factors, column * WIDTH)
    low, high = query - boxes.highs[box, column], query - boxes.lows[box, column]
    if not len(boxes.sharpness):
        return low * factor, high * factor
    blunt, sharp = factor * boxes.sharpness[box, 0], factor * boxes.sharpness[box, 1]
    return minimum(low * blunt, low * sharp), maximum(high * blunt, high * sharp)


@inlined
def add_to(sums: FloatArray, slot: int, values: Lanes) -> None:
    """Add to one of a group's sums."""
    store(sums, slot * WIDTH, load(sums, slot * WIDTH) + values)
