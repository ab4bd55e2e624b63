"""Mixed derivatives of the normal density, added up over pairs of rows."""

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled
from localmethods.engine.kernels import GAUSSIAN_GAP, exp2
from localmethods.engine.lanes import WIDTH, bits, filled, load, multiply_add, store

DEGREES = 7
FACTORS = 4
"""The most columns in which one derivative is taken."""

_FARTHEST = 100.0


@compiled
def add_derivatives(
    columns: FloatArray,
    weights: FloatArray,
    rows: IntArray,
    factors: IntArray,
    hermite: FloatArray,
    totals: FloatArray,
) -> None:
    """Pair each of these rows with every later one, and add each derivative to its lanes.

    ``columns`` and ``weights`` end in ``WIDTH`` rows of weight 0. ``hermite`` is scratch, ones of
    shape (columns, ``DEGREES``, ``WIDTH``), and a derivative is the product of ``FACTORS`` of its
    entries, which ``factors`` gives by their flat offsets.
    """
    for row in rows:
        for start in range(row + 1, len(weights) - WIDTH, WIDTH):
            squares = filled(0.0)
            for column in range(len(columns)):
                gap = load(columns[column], start) - columns[column, row]
                squares = multiply_add(gap, gap, squares)
                before, last = filled(1.0), gap
                for degree in range(1, DEGREES):
                    store(hermite, (column * DEGREES + degree) * WIDTH, last)
                    before, last = last, multiply_add(gap, last, before * -degree)
            if not bits(squares < _FARTHEST):
                continue
            height = exp2(squares * -(GAUSSIAN_GAP**2)) * (load(weights, start) * weights[row])
            for at in range(len(factors)):
                left = load(hermite, factors[at, 0]) * load(hermite, factors[at, 1])
                right = load(hermite, factors[at, 2]) * load(hermite, factors[at, 3])
                store(
                    totals, at * WIDTH, multiply_add(left * right, height, load(totals, at * WIDTH))
                )
