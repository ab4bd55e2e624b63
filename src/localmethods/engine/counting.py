"""Counts rows into the bins of a histogram."""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    filled,
    load,
    minimum,
    multiply_add,
    rounded,
    store,
    where,
)

BLOCK = 32 * WIDTH


class Edges(NamedTuple):
    """Every column's edges, end to end."""

    values: FloatArray
    starts: IntArray
    steps: FloatArray
    """The width of a column's bins if its edges are NumPy's ``linspace``, or else 0."""


@inlined
def _even_bins(values: Lanes, edges: FloatArray, step: float) -> Lanes:
    """Return each value's bin, or NaN if it has none."""
    nearest = rounded((values - edges[0]) * (1.0 / step))
    # The same arithmetic as made the edges, so that a value on one goes to the bin above it.
    bins = where(values < nearest * step + edges[0], nearest - 1.0, nearest)
    is_inside = (values >= edges[0]) & (values <= edges[-1])
    return where(is_inside, minimum(bins, len(edges) - 2.0), np.nan)


@inlined
def _searched_bin(value: float, edges: FloatArray) -> float:
    first, size = 0, len(edges) - 1
    while size > 1:
        half = size // 2
        first += half * (edges[np.uint64(first + half)] <= value)
        size -= half
    return first if edges[0] <= value <= edges[-1] else np.nan


@compiled
def count_rows(
    cells: FloatArray,
    weights: FloatArray,
    stride: int,
    edges: Edges,
    scratch: FloatArray,
    table: FloatArray,
) -> None:
    """Add each row's weight to its bin in a table of shape (bins + 1, copies).

    The last bin is for rows outside. Rows take the copies in turn, so that a run of rows in one bin
    need not wait for each other. ``scratch`` has shape (3, ``BLOCK``), and ends in those turns.
    """
    places, bins, turns, flat = scratch[0], scratch[1], load(scratch[2], 0), table.flat
    for start in range(0, len(cells), BLOCK):
        block = cells[start : start + BLOCK]
        for column in range(cells.shape[1]):
            own = edges.values[edges.starts[column] : edges.starts[column + 1]]
            step = edges.steps[column]
            is_in_place = step > 0 and block.size == len(block) == BLOCK
            if not is_in_place:
                for row in range(len(block)):
                    bins[row] = (
                        block[row, column] if step else _searched_bin(block[row, column], own)
                    )
            for at in range(0, BLOCK, WIDTH):
                found = load(block, at) if is_in_place else load(bins, at)
                if step:
                    found = _even_bins(found, own, step)
                before = load(places, at) if column else filled(0.0)
                found = minimum(multiply_add(before, len(own) - 1.0, found), len(table) - 1.0)
                if column == cells.shape[1] - 1:
                    found = multiply_add(found, table.shape[1], turns)
                store(places, at, found)
        for row in range(len(block)):
            flat[np.uint32(np.int32(places[row]))] += weights[np.uint64((start + row) * stride)]
