"""The layout of the k-d tree, and its one traversal.

A node has up to ``WIDTH`` children, the outcome of several binary splits. It stores their tight
bounding boxes column by column, and a leaf stores its rows the same way, so one pass over the
columns measures a whole node or ``WIDTH`` rows.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined, record
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    aligned,
    bits,
    filled,
    first,
    load,
    lowest_bit,
    maximum,
    minimum,
    only,
    smallest,
    store,
    where,
)
from localmethods.engine.rules import Hits

LEAF = -1
COPIES = -2
"""A leaf, of any size, whose rows are all the same point and stand in ascending order."""


class Tree(NamedTuple):
    """Flat arrays, with the root as node 0 and every node before its children."""

    rows: IntArray
    """The row numbers in tree order."""
    coordinates: FloatArray
    """The leaves' points in that order, transposed ``WIDTH`` rows at a time, then padding."""
    sizes: IntArray
    """Each node's number of children."""
    cuts: IntArray
    """Child c of a node holds ``rows[cuts[node, c] : cuts[node, c + 1]]``."""
    children: IntArray
    """Each child's node number, ``LEAF`` or ``COPIES``."""
    boxes: FloatArray
    """Shape (nodes, columns, 2, WIDTH). NaN if all values are missing, infinite if some are."""


class Tiles(NamedTuple):
    """Parts of the tree, each of which meets every query before the next is read from memory.

    A root of up to ``size`` rows stands for its whole subtree, a larger one for its leaves alone.
    """

    roots: IntArray
    size: int


class Path(NamedTuple):
    """Scratch space: the nodes above the present one, and their unvisited children's bounds."""

    nodes: IntArray
    bounds: FloatArray
    distances: FloatArray


def empty_path(depth: int) -> Path:
    """Return scratch space for one thread to search a tree of this many levels."""
    lanes = aligned(depth + 1, WIDTH)
    return Path(np.empty(depth, np.int64), lanes[1:], lanes[0])


@record
class Points(NamedTuple):
    """``WIDTH`` rows of a matrix that is stored column by column, as a source."""

    coordinates: FloatArray
    offset: int
    stride: int

    def zero(self) -> Lanes:
        return filled(0.0)

    def difference(self, column: int, value: float) -> Lanes:
        return load(self.coordinates, self.offset + column * self.stride) - value

    def is_known(self, column: int) -> Lanes:
        return load(self.coordinates, self.offset + column * self.stride) > -np.inf


@record
class _Boxes(NamedTuple):
    corners: FloatArray

    def zero(self) -> Lanes:
        return filled(0.0)

    def difference(self, column: int, value: float) -> Lanes:
        low = load(self.corners, 2 * column * WIDTH)
        high = load(self.corners, (2 * column + 1) * WIDTH)
        return minimum(maximum(value, low), high) - value

    def is_known(self, column: int) -> Lanes:
        return load(self.corners, 2 * column * WIDTH) > -np.inf


@inlined
def child_bounds(tree: Tree, metric: Any, node: int, point: FloatArray) -> Lanes:
    """Return a lower bound for each child of a node, and NaN in the unused lanes."""
    return where(first(tree.sizes[node]), metric.measure(_Boxes(tree.boxes[node]), point), np.nan)


@inlined
def _closest(bounds: Lanes, is_open: Lanes) -> int:
    # Overflow can make every bound NaN.
    return lowest_bit(bits(bounds == smallest(where(is_open, bounds, np.inf))) or 1)


@compiled
def search(
    tree: Tree, metric: Any, rule: Any, queries: FloatArray, tiles: Tiles, path: Path
) -> int:
    """Offer the rule every row within its reach, and return how many rows were measured."""
    measured = 0
    for turn in range(len(tiles.roots) * len(queries)):
        query = turn % len(queries)
        point = queries[query]
        node = tiles.roots[turn // len(queries)]
        depth = 0
        is_whole = tree.cuts[node, tree.sizes[node]] - tree.cuts[node, 0] <= tiles.size
        bounds = child_bounds(tree, metric, node, point)
        if not is_whole:
            bounds = where(load(tree.children, node * WIDTH) >= 0, np.nan, bounds)
        while True:
            is_open = bounds <= rule.reach(query)
            leaves = bits(is_open)
            if leaves == 0:
                if depth == 0:
                    break
                depth -= 1
                node, bounds = path.nodes[depth], load(path.bounds, depth * WIDTH)
                continue
            # Nearest first draws the reach in soonest. Once it has come in, leaves are taken as
            # they come, which lets the processor work on several at once.
            if rule.reach(query) == np.inf or bits(
                is_open & (load(tree.children, node * WIDTH) >= 0)
            ):
                lane = _closest(bounds, is_open)
                is_open, leaves = only(lane), 1 << lane
                if tree.children[node, lane] >= 0:
                    path.nodes[depth] = node
                    store(path.bounds, depth * WIDTH, where(is_open, np.nan, bounds))
                    depth += 1
                    node = tree.children[node, lane]
                    bounds = child_bounds(tree, metric, node, point)
                    continue
            store(path.bounds, depth * WIDTH, bounds)
            bounds = where(is_open, np.nan, bounds)
            while leaves:
                lane = lowest_bit(leaves)
                leaves &= leaves - 1
                if path.bounds[np.uint64(depth), np.uint64(lane)] > rule.reach(query):
                    continue
                start = tree.cuts[node, lane]
                size = tree.cuts[node, lane + 1] - start
                wanted = (
                    min(size, rule.most_copies()) if tree.children[node, lane] == COPIES else size
                )
                measured += wanted
                for at in range(0, wanted, WIDTH):
                    points = Points(
                        tree.coordinates, (start + at) * len(point), min(size - at, WIDTH)
                    )
                    distances = metric.measure(points, point)
                    hits = bits((distances <= rule.reach(query)) & first(wanted - at))
                    if hits:
                        store(path.distances, 0, distances)
                        rule.take_hits(query, Hits(hits, path.distances, tree.rows, start + at))
    return measured


@compiled
def locate(tree: Tree, metric: Any, queries: FloatArray, cell: int, homes: IntArray) -> None:
    """Write where in the tree's order each query falls, to within about ``cell`` rows."""
    for query in range(len(queries)):
        node = 0
        while node >= 0:
            bounds = child_bounds(tree, metric, node, queries[query])
            lane = _closest(bounds, bounds == bounds)
            homes[query] = tree.cuts[node, lane]
            is_small = tree.cuts[node, lane + 1] - tree.cuts[node, lane] <= cell
            node = LEAF if is_small else tree.children[node, lane]
