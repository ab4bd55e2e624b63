"""Counts rows into the bins of a histogram."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray, in_order, offsets
from localmethods.engine.counting import BLOCK, Edges, count_rows
from localmethods.engine.lanes import aligned
from localmethods.sums.tallies import tally
from localmethods.tables.observations import Observations, merged, times, total_of

_MOST_DENSE_BINS = 2**22


class Counted(NamedTuple):
    """The weight in every bin, or if those are very many, in the occupied ones."""

    counts: FloatArray
    occupied: Any
    has_others: bool
    """Whether any row is in no bin."""
    sizes: tuple[float, float]
    """The number of rows, and their weight."""


def count_bins(rows: Observations, edges: list[FloatArray]) -> Counted:
    """Return the weight between each column's edges."""
    weights, sizes = times(rows.counts, rows.weights), np.array([len(each) for each in edges])
    totals, n_bins = (total_of(rows.counts), total_of(weights)), math.prod((sizes - 1).tolist())
    if n_bins > _MOST_DENSE_BINS:
        bins = bins_of(rows.cells, edges)
        is_inside = (bins >= 0).all(axis=1)
        return Counted(*by_bin(bins[is_inside], weights[is_inside]), not is_inside.all(), totals)
    joined = Edges(np.concatenate(edges), offsets(sizes), np.array(list(map(_even_step, edges))))
    copies = 8 if n_bins < 2**11 else 1

    def add(cells: FloatArray, weights: FloatArray, stride: int, table: FloatArray) -> None:
        scratch = aligned(3, BLOCK)
        scratch[:] = np.arange(BLOCK) % copies
        count_rows(cells, weights, stride, joined, scratch, table.reshape(-1, copies))

    table = tally(add, rows.cells, weights, (n_bins + 1) * copies, rows.threads)
    counts = table.reshape(-1, copies).sum(axis=1)
    return Counted(counts[:-1].reshape(sizes - 1), None, bool(counts[-1]), totals)


def by_bin(bins: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weight in each distinct bin, and those bins, ascending."""
    if not len(bins):
        return np.zeros(0), bins
    found = merged(bins, weights, np.broadcast_to(1.0, len(bins)))
    return np.array(found.counts), found.points


def bins_of(cells: FloatArray, edges: list[FloatArray]) -> FloatArray:
    """Return each cell's bin, or −1."""
    bins = np.empty(cells.shape)
    for column, own in enumerate(edges):
        after: Any = partial(own[:-1].searchsorted, side="right")
        found = in_order(after, cells[:, column]) - 1
        bins[:, column] = np.where(cells[:, column] <= own[-1], found, -1)
    return bins


def weight_in(
    occupied: FloatArray, weights: FloatArray, bins: FloatArray, edges: list[FloatArray]
) -> FloatArray:
    """Return the weight in some bins, given the occupied ones in ascending order."""
    # Column by column, a bin's place among the occupied prefixes stands for all that came before.
    known: IntArray = np.zeros(len(occupied), np.int64)
    asked, is_found = np.zeros(len(bins), np.int64), (bins >= 0).all(axis=1)
    for own, wanted, size in zip(occupied.T, bins.T, map(len, edges), strict=True):
        keys, wanted = known * size + own, asked * size + wanted
        known = np.cumsum(np.diff(keys, prepend=keys[0]) > 0)
        places = in_order(keys.searchsorted, wanted).clip(max=len(keys) - 1)
        asked, is_found = known[places], is_found & (keys[places] == wanted)
    return np.asarray(weights[asked] * is_found)


def _even_step(edges: FloatArray) -> float:
    """Return the bins' width if the edges are multiples of it to the last bit, or else 0."""
    step = (edges[-1] - edges[0]) / (len(edges) - 1)
    is_even = (np.arange(len(edges) - 1) * step + edges[0] == edges[:-1]).all()
    is_clear = 1e-300 < step < math.inf and step > 16 * np.spacing(abs(edges).max())
    return float(step) if is_even and is_clear else 0.0
