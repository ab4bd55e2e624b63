"""Evaluates polynomials that lie end to end on equal intervals."""

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled
from localmethods.engine.lanes import multiply_add

PIECE_TERMS = 6


@compiled
def evaluate_pieces(
    start: float, rate: float, pieces: FloatArray, values: FloatArray, out: FloatArray
) -> None:
    """Write shape (n_curves, n_values), and NaN off the pieces.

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
