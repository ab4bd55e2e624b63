"""The distance to the k-th nearest row, found by counting, with no list of the rows before it.

A box that lies wholly nearer than a thin shell is counted at once, so only the rows around the
shell are measured. The shell moves, as the counts so far suggest, until it holds the k-th.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined, record
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    bits,
    filled,
    first,
    load,
    lowest_bit,
    maximum,
    store,
    total,
    where,
)
from localmethods.engine.tree import Points, Tree, child_bounds

_TRIES = 24
_SHELL_ROWS = 16.0


class Counts(NamedTuple):
    """How many rows each point stands for, in the tree's order."""

    each: FloatArray
    """Followed by ``WIDTH`` of padding."""
    before: FloatArray
    """The total up to each point, and to the end."""


class Shell(NamedTuple):
    """Scratch space, with room for every point."""

    distances: FloatArray
    counts: FloatArray
    lanes: FloatArray
    stack: IntArray


@record
class _FarCorners(NamedTuple):
    corners: FloatArray

    def zero(self) -> Lanes:
        return filled(0.0)

    def difference(self, column: int, value: float) -> Lanes:
        low = load(self.corners, 2 * column * WIDTH)
        high = load(self.corners, (2 * column + 1) * WIDTH)
        return maximum(high - value, value - low)


@inlined
def _gather(
    tree: Tree,
    metric: Any,
    counts: Counts,
    point: FloatArray,
    ends: tuple[float, float],
    shell: Shell,
) -> tuple[float, float, int]:
    """List the points between two distances. Return the rows nearer, those listed, and the size."""
    inner, outer = ends
    nearer, listed, size, in_leaves = 0.0, 0.0, 0, filled(0.0)
    shell.stack[0], depth = 0, 1
    while depth:
        depth -= 1
        node = shell.stack[depth]
        reached = bits(child_bounds(tree, metric, node, point) <= outer)
        whole = bits(metric.measure(_FarCorners(tree.boxes[node]), point) < inner)
        while reached:
            lane = lowest_bit(reached)
            reached &= reached - 1
            start, stop = tree.cuts[node, lane], tree.cuts[node, lane + 1]
            if whole >> lane & 1:
                nearer += counts.before[np.uint64(stop)] - counts.before[np.uint64(start)]
            elif tree.children[node, lane] >= 0:
                shell.stack[depth] = tree.children[node, lane]
                depth += 1
            else:
                for at in range(start, stop, WIDTH):
                    rows = Points(tree.coordinates, at * len(point), min(stop - at, WIDTH))
                    distances = where(first(stop - at), metric.measure(rows, point), np.nan)
                    in_leaves = in_leaves + where(distances < inner, load(counts.each, at), 0.0)
                    hits = bits((distances >= inner) & (distances <= outer))
                    if hits:
                        store(shell.lanes, 0, distances)
                    while hits:
                        hit = np.uint64(lowest_bit(hits))
                        hits &= hits - 1
                        count = counts.each[np.uint64(at) + hit]
                        shell.distances[size], shell.counts[size] = shell.lanes[hit], count
                        listed, size = listed + count, size + 1
    return nearer + total(in_leaves), listed, size


@inlined
def _select(shell: Shell, size: int, rank: float) -> float:
    """Return the least listed distance up to which there are so many rows."""
    distances, counts, pivot = shell.distances, shell.counts, np.inf
    while size:
        pivot, less, equal = distances[size * 5 // 13], 0.0, 0.0
        for at in range(np.uint64(size)):
            less += counts[at] * (distances[at] < pivot)
            equal += counts[at] * (distances[at] == pivot)
        if less < rank <= less + equal:
            break
        side, kept = -1.0 if rank <= less else 1.0, np.uint64(0)
        rank -= (less + equal) * (side > 0)
        for at in range(np.uint64(size)):
            distance = distances[at]
            distances[kept], counts[kept] = distance, counts[at]
            kept += np.uint64(side * distance > side * pivot)
        size = np.int64(kept)  # type: ignore[assignment]
    return pivot


@inlined
def _furthest(tree: Tree, metric: Any, point: FloatArray, lanes: FloatArray) -> float:
    store(lanes, 0, metric.measure(_FarCorners(tree.boxes[0]), point))
    furthest = 0.0
    for lane in range(tree.sizes[0]):
        furthest = max(furthest, lanes[lane])
    return furthest


@compiled
def select_kth(
    tree: Tree,
    metric: Any,
    counts: Counts,
    queries: FloatArray,
    k: float,
    shell: Shell,
    out: FloatArray,
) -> None:
    """Write each query's surrogate to its k-th row. Neighbouring queries should stand together."""
    # The rows within a surrogate are taken to grow as this power of it.
    guess, growth = 0.0, queries.shape[1] / metric.norm.power
    for query in range(len(queries)):
        # The k-th lies between low and high, up to which there are so many rows.
        low, high = 0.0, _furthest(tree, metric, queries[query], shell.lanes)
        rows_low, rows_high, half, power = 0.0, counts.before[-1], 0.0, growth
        for attempt in range(_TRIES + 1):
            if not low < guess < high:
                guess, half = np.sqrt(low) * np.sqrt(high) if low else high / 64, 0.0
            inner, outer = max(guess - half, low), min(guess + half, high)
            if attempt == _TRIES or rows_high - rows_low <= 4 * _SHELL_ROWS:
                inner, outer = low, high
            ends = inner, outer
            nearer, listed, size = _gather(tree, metric, counts, queries[query], ends, shell)
            if nearer >= k:
                edge, rows = high, rows_high = inner, nearer
            elif nearer + listed < k:
                edge, rows = low, rows_low = outer, nearer + listed
            else:
                break
            if low > 0 and rows_high < counts.before[-1]:
                power = np.log((rows_high + 0.5) / (rows_low + 0.5)) / np.log(high / low)
            guess = edge * (k / (rows + 0.5)) ** (1 / power)
            spare = _SHELL_ROWS + min(abs(k - rows) / 5, 8 * _SHELL_ROWS)
            half = guess * spare / (k * max(power, 0.5)) * (abs(k - rows) <= k / 4 + _SHELL_ROWS)
        out[query] = guess = _select(shell, size, k - nearer)
        if outer > inner and guess > 0:
            growth += (min(max(listed / k * guess / (outer - inner), 0.3), 8.0) - growth) / 4
