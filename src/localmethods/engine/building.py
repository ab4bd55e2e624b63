"""Builds the k-d tree, a level of nodes at a time.

A split falls between values, never inside a run of equal ones, so a category is not scattered over
the tree. It keeps the order of the rows on each side.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import WIDTH, maximum, minimum
from localmethods.engine.tree import COPIES, LEAF, Tree

LEAF_SIZE = 32
BRANCH = 0
"""Stands for a child's node number until its level has been numbered."""

_FAN_OUT = 10
_SAMPLE_SIZE = 12


class Splitting(NamedTuple):
    """The rows being sorted into a tree, and how much a gap in each column counts."""

    points: FloatArray
    factors: FloatArray
    caps: FloatArray
    has_missing: bool
    rows: IntArray
    spare: IntArray


@inlined
def _sampled(job: Splitting, start: int, stop: int, draw: int, draws: int) -> int:
    # The jitter keeps periodic data from showing the same value in every draw.
    position = (draw * 65536 + (draw * 40503 + start) % 65536) * (stop - start) // (draws * 65536)
    return job.rows[start + position]  # type: ignore[no-any-return]


@inlined
def _choose_split(job: Splitting, start: int, stop: int, spreads: FloatArray) -> tuple[int, float]:
    """Return the column that varies most in a sample, or -1 if none varies, and a pivot."""
    draws = _SAMPLE_SIZE if stop - start < 1024 else 8 * _SAMPLE_SIZE
    for column in range(len(spreads)):
        spreads[column] = 0.0
    previous = job.points[_sampled(job, start, stop, draws // 2, draws)]
    for draw in range(draws):
        point = job.points[_sampled(job, start, stop, draw * 5 % draws, draws)]
        for column in range(len(spreads)):
            gap = maximum(abs(point[column] - previous[column]), 0.0)
            spreads[column] += minimum(gap, job.caps[column])
        previous = point
    best, widest = -1, 0.0
    for column in range(len(spreads)):
        if spreads[column] * job.factors[column] > widest:
            best, widest = column, spreads[column] * job.factors[column]
    total, known, low, high = 0.0, 0, np.inf, -np.inf
    for draw in range(draws):
        value = job.points[_sampled(job, start, stop, draw, draws), best]
        if value == value:
            total, known = total + value, known + 1
            low, high = minimum(low, value), maximum(high, value)
    mean = total / max(known, 1)
    return best, mean if low <= mean < high else low


@inlined
def _is_copy(job: Splitting, point: FloatArray, other: FloatArray) -> bool:
    for column in range(len(point)):
        a, b = point[column], other[column]
        if a != b and (a == a or b == b) and job.factors[column] > 0:
            return False
    return True


@inlined
def _partition(job: Splitting, start: int, stop: int, column: int, pivot: float) -> int:
    """Move rows at or below the pivot to the front; with no column, copies of a sampled row."""
    rows, spare, points = job.rows, job.spare, job.points
    model = points[_sampled(job, start, stop, 1, 2)]
    # Unsigned positions spare Numba its test for negative ones.
    left = right = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        row = np.uint32(rows[at])
        if column >= 0:
            goes_left = points[row, np.uint64(column)] <= pivot
        else:
            goes_left = _is_copy(job, points[row], model)
        rows[left] = spare[right] = row
        left += np.uint64(goes_left)
        right += np.uint64(not goes_left)
    for moved in range(right - np.uint64(start)):
        rows[left + np.uint64(moved)] = spare[np.uint64(start) + np.uint64(moved)]
    return int(np.int64(left))


@compiled
def split_nodes(
    job: Splitting,
    spans: IntArray,
    sizes: IntArray,
    cuts: IntArray,
    children: IntArray,
    spreads: FloatArray,
) -> None:
    """Divide each span of rows among the children of a new node. ``spreads`` is scratch."""
    for node in range(len(spans)):
        edges, kinds = cuts[node], children[node]
        edges[0], edges[1], kinds[0] = spans[node, 0], spans[node, 1], LEAF
        # Aiming at a power of the fan-out leaves the many low nodes full and the few high ones not.
        capacity = LEAF_SIZE
        while capacity * _FAN_OUT < edges[1] - edges[0]:
            capacity *= _FAN_OUT
        count = 1
        while count < WIDTH:
            part, largest = -1, capacity
            for lane in range(count):
                if kinds[lane] != COPIES and edges[lane + 1] - edges[lane] > largest:
                    part, largest = lane, edges[lane + 1] - edges[lane]
            if part < 0:
                break
            start, stop = np.int64(edges[part]), np.int64(edges[part + 1])
            column, pivot = _choose_split(job, start, stop, spreads)
            # One missing value in a box voids its bound in that column, so they go apart first.
            middle, threshold = stop, np.inf if job.has_missing and column >= 0 else pivot
            for _ in range(2):
                middle = _partition(job, start, stop, column, threshold)
                if middle < stop or column < 0:
                    break
                threshold = pivot
            kinds[part] = COPIES if column < 0 else LEAF
            if middle < stop:
                for lane in range(count, part, -1):
                    edges[lane + 1], kinds[lane] = edges[lane], kinds[lane - 1]
                edges[part + 1], kinds[part + 1] = middle, LEAF
                count += 1
        sizes[node] = count
        for lane in range(count):
            if kinds[lane] == LEAF and edges[lane + 1] - edges[lane] > LEAF_SIZE:
                kinds[lane] = BRANCH


@compiled
def fill_nodes(tree: Tree, points: FloatArray, first_node: int, stop_node: int) -> None:
    """Copy in the leaves of these nodes and find their boxes. Lower levels must be done."""
    n_columns = points.shape[1]
    for node in range(first_node, stop_node):
        for lane in range(tree.sizes[node]):
            child = tree.children[node, lane]
            start = np.int64(tree.cuts[node, lane])
            size = tree.sizes[child] if child >= 0 else tree.cuts[node, lane + 1] - start
            for column in range(n_columns):
                low, high, missing = np.inf, -np.inf, 0
                offset = start * n_columns + column * size
                for at in range(size):
                    if child >= 0:
                        below = tree.boxes[child, column, 0, at]
                        above = tree.boxes[child, column, 1, at]
                    else:
                        row = np.uint32(tree.rows[np.uint64(start + at)])
                        below = above = np.float64(points[row, column])
                        tree.coordinates[np.uint64(offset + at)] = below
                    low, high = minimum(below, low), maximum(above, high)
                    missing += below != below
                if missing:
                    low, high = (np.nan, np.nan) if missing == size else (-np.inf, np.inf)
                tree.boxes[node, column, 0, lane], tree.boxes[node, column, 1, lane] = low, high
