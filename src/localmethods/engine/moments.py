"""Column statistics in two passes over a row-major matrix."""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray
from localmethods.engine.jit import compiled


class Moments(NamedTuple):
    """Statistics of each column's known values."""

    known: FloatArray
    low: FloatArray
    high: FloatArray
    mean: FloatArray
    sd: FloatArray
    is_whole: BoolArray


@compiled
def find_moments(
    cells: FloatArray, counts: FloatArray, stride: int, has_spread: bool, out: Moments
) -> None:
    """Fill in the statistics, which must start at 0 and the ends at ±infinity."""
    known, low, high, mean, sd, is_whole = out
    for row in range(len(cells)):
        repeats = counts[row * stride]
        for column in range(len(known)):
            value = cells[row, column]
            count = repeats if value == value else 0.0
            known[column] += count
            mean[column] += count * (value if count else 0.0)
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
            is_whole[column] &= not value > np.floor(value)
    for column in range(len(known)):
        if not known[column]:
            low[column] = high[column] = 0.0
        mean[column] = min(max(mean[column] / max(known[column], 1.0), low[column]), high[column])
    for row in range(len(cells) * has_spread):
        repeats = counts[row * stride]
        for column in range(len(known)):
            # Measured against the range, the square can neither overflow nor vanish.
            gap = (cells[row, column] - mean[column]) / (high[column] - low[column])
            sd[column] += repeats * gap * gap if gap == gap else 0.0
    for column in range(len(known)):
        variance = sd[column] / max(known[column] - 1.0, 1.0)
        sd[column] = np.sqrt(variance) * (high[column] - low[column])
