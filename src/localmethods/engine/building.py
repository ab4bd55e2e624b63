"""Builds the k-d tree, by splitting nodes from the top and then filling them in from the bottom.

A split falls between values, never inside a run of equal ones, so a category is not scattered over
the tree. It keeps the order of the rows on each side.
"""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import WIDTH, filled, maximum, minimum, store
from localmethods.engine.tree import COPIES, LEAF, Tree

BRANCH = 0
"""Stands for a child's node number until that node has been made."""

_SAMPLE_SIZE = 12


class Shape(NamedTuple):
    """The most rows in a leaf, and about how many children a node should have."""

    leaf_size: int
    fan_out: int


def search_shape(n_rows: int, n_columns: int) -> Shape:
    """Return the shape that serves a search for neighbours.

    With more columns a box rules out less, and with very many rows its memory counts.
    """
    return Shape(32 if n_columns <= 16 and n_rows < 2**22 else 64, 10)


class Nodes(NamedTuple):
    """The shape of a tree, or of part of one, as in `Tree`."""

    sizes: IntArray
    cuts: IntArray
    children: IntArray


def empty_nodes(start: int, stop: int, goes_deep: bool) -> Nodes:
    """Return room for the nodes over these rows.

    Of n rows, at most n / 33 nodes have only leaves, n / 15 are full, and n / 100 are neither.
    """
    room = 1 + goes_deep * (stop - start) // 9
    cuts = np.zeros((room, WIDTH + 1), np.int64)
    cuts[0, :2] = start, stop
    return Nodes(np.empty(room, np.int32), cuts, np.empty((room, WIDTH), np.int64))


class Splitting(NamedTuple):
    """The rows being sorted into a tree, and how much a gap in each column counts."""

    points: FloatArray
    factors: FloatArray
    caps: FloatArray
    has_missing: bool
    shape: Shape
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
            # Where no known value varies, a gap beside a value is still something to split on.
            is_half_known = (point[column] == point[column]) != (
                previous[column] == previous[column]
            )
            spreads[column] += minimum(gap, job.caps[column]) + is_half_known * 1e-290
        previous = point
    best, widest = -1, 0.0
    for column in range(len(spreads)):
        if spreads[column] * job.factors[column] > widest:
            best, widest = column, spreads[column] * job.factors[column]
    if best < 0:
        return best, 0.0
    low, high = np.inf, -np.inf
    for draw in range(draws):
        value = job.points[_sampled(job, start, stop, draw, draws), best]
        low, high = minimum(value, low), maximum(value, high)
    # The middle of the range keeps boxes fat, and that of a sample's keeps the halves fair.
    middle = low / 2 + high / 2
    return best, middle if middle < high else low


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


@inlined
def _divide(job: Splitting, edges: IntArray, kinds: IntArray, spreads: FloatArray) -> int:
    """Split the rows between a node's first two edges, largest part first. Return the parts."""
    # Aiming at a power of the fan-out leaves the many low nodes full and the few high ones not.
    capacity = job.shape.leaf_size
    while capacity * job.shape.fan_out < edges[1] - edges[0]:
        capacity *= job.shape.fan_out
    count = 1
    while count < WIDTH:
        part, largest = -1, capacity
        for lane in range(count):
            if kinds[lane] != COPIES and edges[lane + 1] - edges[lane] > largest:
                part, largest = lane, edges[lane + 1] - edges[lane]
        if part < 0:
            break
        start, stop = edges[part], edges[part + 1]
        column, pivot = _choose_split(job, start, stop, spreads)
        # One missing value in a box voids its bound in that column, so they go apart first.
        threshold = np.inf if job.has_missing and column >= 0 else pivot
        middle = stop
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
    return count


@compiled
def split_nodes(job: Splitting, nodes: Nodes, goes_deep: bool, spreads: FloatArray) -> int:
    """Divide the first node, and if ``goes_deep`` all below it. Return the number of nodes.

    Otherwise the children that need dividing are marked ``BRANCH``. ``spreads`` is scratch.
    """
    sizes, cuts, children = nodes
    node, count = 0, 1
    while node < count:
        for lane in range(WIDTH):
            children[node, lane] = LEAF
        sizes[node] = _divide(job, cuts[node], children[node], spreads)
        for lane in range(sizes[node]):
            if (
                children[node, lane] == LEAF
                and cuts[node, lane + 1] - cuts[node, lane] > job.shape.leaf_size
            ):
                children[node, lane] = count if goes_deep else BRANCH
                if goes_deep:
                    cuts[count, 0], cuts[count, 1] = cuts[node, lane], cuts[node, lane + 1]
                    count += 1
        node += 1
    return count


@compiled
def fill_nodes(tree: Tree, points: FloatArray, first_node: int, stop_node: int) -> None:
    """Copy in the leaves of these nodes and find their boxes. Later nodes must be done."""
    n_columns = points.shape[1]
    for node in range(stop_node - 1, first_node - 1, -1):
        for at in range(0, 2 * n_columns * WIDTH, WIDTH):
            store(tree.boxes[node], at, filled(0.0))
        for lane in range(tree.sizes[node]):
            child = tree.children[node, lane]
            start = tree.cuts[node, lane]
            size = tree.sizes[child] if child >= 0 else tree.cuts[node, lane + 1] - start
            for column in range(n_columns):
                low, high, missing = np.inf, -np.inf, 0
                for at in range(size):
                    if child >= 0:
                        below = tree.boxes[child, column, 0, at]
                        above = tree.boxes[child, column, 1, at]
                    else:
                        row = np.uint32(tree.rows[np.uint64(start + at)])
                        below = above = np.float64(points[row, column])
                        block = at & -WIDTH
                        offset = (start + block) * n_columns + column * min(size - block, WIDTH)
                        if len(tree.coordinates):
                            tree.coordinates[np.uint64(offset + at - block)] = below
                    low, high = minimum(below, low), maximum(above, high)
                    missing += below != below
                if missing:
                    low, high = (np.nan, np.nan) if missing == size else (-np.inf, np.inf)
                tree.boxes[node, column, 0, lane], tree.boxes[node, column, 1, lane] = low, high
