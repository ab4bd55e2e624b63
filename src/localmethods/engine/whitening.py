"""A change of coordinates that rounds each row alike, wherever it stands in its batch."""

from typing import NamedTuple

from localmethods.arrays import FloatArray
from localmethods.engine.jit import compiled, inlined


class Whitening(NamedTuple):
    """Takes points to ``(points - center) @ matrix.T``. An empty matrix leaves them as they are."""

    center: FloatArray
    matrix: FloatArray


@inlined
def whiten_row(whitening: Whitening, point: FloatArray, out: FloatArray) -> None:
    """Write one point's new coordinates."""
    for axis in range(len(out)):
        value = 0.0 if len(whitening.matrix) else point[axis]
        for column in range(len(whitening.matrix)):
            value += whitening.matrix[axis, column] * (point[column] - whitening.center[column])
        out[axis] = value


@compiled
def whiten(whitening: Whitening, points: FloatArray, out: FloatArray) -> None:
    """Write every point's."""
    for row in range(len(points)):
        whiten_row(whitening, points[row], out[row])
