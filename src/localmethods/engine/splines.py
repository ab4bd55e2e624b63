"""The cubic smoothing spline, as two sweeps of an information filter.

What the rows on one side of a point say about the curve's value f and slope s there is a cost
a (f + m s − u)² + c (s − b)². Every update of a, m and c adds or multiplies numbers of one sign, so
nothing cancels however close two knots are. A band matrix, with its 1 / gap, loses every digit.
"""

from typing import NamedTuple

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined

Evidence = tuple[float, float, float, float, float]
"""a, m, u, c and b."""


class Knots(NamedTuple):
    """Ascending, distinct places, with the weight and the mean target at each."""

    places: FloatArray
    weights: FloatArray
    values: FloatArray
    rate: float
    """What turns a gap between places into the unit of ``looseness``."""
    looseness: float
    """One over the penalty."""


@inlined
def _moved(evidence: Evidence, gap: float, looseness: float) -> Evidence:
    """Return the evidence at a point this far on, after the curve has had room to bend."""
    a, m, u, c, b = evidence
    bend, m = abs(gap) * looseness, m - gap / 2
    a /= 1.0 + a * bend * gap * gap / 12
    kept = 1.0 / (1.0 + bend * c)
    a /= 1.0 + bend * a * m * m * kept
    return a, m * kept - gap / 2, u - m * b * bend * c * kept, c * kept, b


@inlined
def _fused(one: Evidence, other: Evidence) -> Evidence:
    (a1, m1, u1, c1, b1), (a2, m2, u2, c2, b2) = one, other
    a = a1 + a2
    first, second = (a1 / a, a2 / a) if a > 0 else (0.0, 0.0)
    lever = a1 * second * (m1 - m2)
    c = c1 + c2 + lever * (m1 - m2)
    b = (c1 * b1 + c2 * b2 + lever * (u1 - u2)) / c if c > 0 else 0.0
    return a, first * m1 + second * m2, first * u1 + second * u2, c, b


@inlined
def _stored(states: FloatArray, at: int) -> Evidence:
    return states[at, 0], states[at, 1], states[at, 2], states[at, 3], states[at, 4]


@compiled
def sweep(knots: Knots, step: int, states: FloatArray) -> None:
    """Write, at each knot, the evidence of it and all before it (step 1) or after it (step −1)."""
    size = len(knots.places)
    at = 0 if step > 0 else size - 1
    evidence, previous = (0.0, 0.0, 0.0, 0.0, 0.0), knots.places[at]
    for _ in range(size):
        evidence = _moved(evidence, (knots.places[at] - previous) * knots.rate, knots.looseness)
        evidence = _fused(evidence, (knots.weights[at], 0.0, knots.values[at], 0.0, 0.0))
        for part in range(5):
            states[at, part] = evidence[part]
        previous, at = knots.places[at], at + step


@compiled
def read_spline(
    knots: Knots, states: FloatArray, queries: FloatArray, after: IntArray, out: FloatArray
) -> None:
    """Write the variance, the value, and as many derivatives as there is room for.

    ``states`` are those of both sweeps, and ``after`` is the first knot beyond each query.
    """
    for at in range(len(queries)):
        query, next_knot = queries[at], after[at]
        left = right = (0.0, 0.0, 0.0, 0.0, 0.0)
        if next_knot > 0:
            gap = (query - knots.places[next_knot - 1]) * knots.rate
            left = _moved(_stored(states[0], next_knot - 1), gap, knots.looseness)
        if next_knot < len(knots.places):
            gap = (query - knots.places[next_knot]) * knots.rate
            right = _moved(_stored(states[1], next_knot), gap, knots.looseness)
        a, m, u, c, slope = _fused(left, right)
        value = u - m * slope
        out[at, 0], out[at, 1] = 1.0 / a + m * m / c, value
        if out.shape[1] > 2:
            a, m, u, c, b = left
            force = a * (value + m * slope - u) * (next_knot < len(knots.places))
            bending = m * force + c * (slope - b) * (next_knot < len(knots.places))
            out[at, 2] = slope
            out[at, 3], out[at, 4] = bending * knots.looseness, -force * knots.looseness
