"""Evaluates curves that are made of pieces."""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled
from localmethods.engine.lanes import WIDTH, bits, load, lowest_bit, multiply_add

PIECE_TERMS = 6


class Lines(NamedTuple):
    """Straight lines between ascending edges."""

    edges: FloatArray
    """They end in ``WIDTH`` of infinity."""
    heights: FloatArray
    """Shape (n_edges, n_curves)."""
    slopes: FloatArray
    """From each edge onward, and NaN from the last."""
    rate: float
    hints: IntArray
    """The last edge at or before each multiple of 1 / ``rate`` from the first."""


def lines_through(edges: FloatArray, heights: FloatArray) -> Lines:
    """Return the lines that join these heights."""
    slopes = np.diff(heights, axis=0, append=np.nan) / np.diff(edges, append=np.nan)[:, None]
    rate = len(edges) / (edges[-1] - edges[0])
    hints = np.searchsorted(edges, edges[0] + np.arange(len(edges)) / rate) - 1
    return Lines(np.append(edges, np.full(WIDTH, np.inf)), heights, slopes, rate, hints.clip(0))


@compiled
def interpolate(lines: Lines, values: FloatArray, out: FloatArray) -> None:
    """Write the lines at finite values, in shape (n_values, n_curves), and NaN beyond them."""
    edges = lines.edges
    for at in range(len(values)):
        value = values[at]
        place = lines.hints[
            np.uint64(min(max((value - edges[0]) * lines.rate, 0.0), len(lines.hints) - 1.0))
        ]
        # Counting a whole run of edges at once leaves no branch to mispredict.
        passed = WIDTH
        while passed == WIDTH:
            passed = lowest_bit(~bits(load(edges, place + 1) <= value))
            place += passed
        edge = np.uint64(place)
        along = value - edges[edge] if value >= edges[0] else np.nan
        for curve in range(out.shape[1]):
            out[at, curve] = multiply_add(
                lines.slopes[edge, curve], along, lines.heights[edge, curve]
            )


@compiled
def evaluate_pieces(
    start: float, rate: float, pieces: FloatArray, values: FloatArray, out: FloatArray
) -> None:
    """Write polynomials on equal intervals, in shape (n_curves, n_values), and NaN beyond.

    ``pieces`` has shape (n_pieces, n_curves, ``PIECE_TERMS``), with the highest power first.
    """
    for at in range(len(values)):
        place = (values[at] - start) * rate
        is_inside = 0.0 <= place < len(pieces)
        piece = np.uint64(place if is_inside else 0.0)
        share = place - piece if is_inside else np.nan
        for curve in range(len(out)):
            value = pieces[piece, curve, 0]
            for power in range(1, PIECE_TERMS):
                value = multiply_add(value, share, pieces[piece, curve, power])
            out[curve, at] = value
