"""Kernels as small steps on lanes, for the kernel sum.

A kernel takes in one *gap* for each column (``include``), and gives the height of their product
(``value``) times 2 to the power ``shift``. Its ``depth`` is the shift that would bring that height
near 1, so that a sum far out in the tail need not underflow. A category that differs costs it a
factor (``discount``), which the Gaussian takes as minus its log.

For a box it gives the gaps at which it is highest and lowest (``extremes``), and a bound on the
error of interpolating it across the box, as a share of that highest value (``misfit``).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.engine.jit import inlined, record
from localmethods.engine.lanes import (
    Lanes,
    filled,
    maximum,
    minimum,
    multiply_add,
    power_of_two,
    root,
    rounded,
    where,
)

ORDER = 16
"""The most Chebyshev points along one side of a box."""

GAUSSIAN_GAP = math.sqrt(0.5 / math.log(2))
"""The gap of one standard deviation: in this unit the Gaussian is 2 to the power −gap²."""

HERMITE_OFFSET = 6.2
"""From any a ≥ 0 outward, |He₁₆(u)| exp(−u²/2) is at most (a² + this)⁸ exp(−a²/2)."""

MILLS_CENTER = 5.0

_EXPONENTIAL_OFFSET = 5.9
"""From any a ≥ 0 outward, t¹⁶ exp(−t) is at most (a + this)¹⁶ exp(−a)."""
_LEBESGUE = 2.8
"""The most by which interpolation at ``ORDER`` points magnifies an error."""
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(13))
_REMAINDER = 2 / math.factorial(ORDER)


@inlined
def exp2(exponents: Lanes) -> Lanes:
    """Return 2 to powers of at most 1023, to a bit or two. NaN, or under −1022.5, gives 0."""
    exponents = maximum(exponents, -1023.0)
    whole = rounded(exponents)
    part = exponents - whole
    square = part * part
    even = multiply_add(square, _TAYLOR[12], _TAYLOR[10])
    odd = multiply_add(square, _TAYLOR[11], _TAYLOR[9])
    for power in (8, 6, 4, 2):
        even = multiply_add(square, even, _TAYLOR[power])
        odd = multiply_add(square, odd, _TAYLOR[power - 1])
    return multiply_add(part, multiply_add(part, even, odd), 1.0) * power_of_two(whole)


@inlined
def _horner(coefficients: FloatArray, at: Lanes) -> Lanes:
    value = filled(coefficients[0])
    for power in range(1, len(coefficients)):
        value = multiply_add(value, at, coefficients[power])
    return value


@inlined
def _nearest(low: Lanes, high: Lanes) -> Lanes:
    return maximum(maximum(low, 0.0 - high), 0.0)


@inlined
def _remainder(square: Lanes) -> Lanes:
    """Bound interpolation's error, given the square of a quarter of the width times a frequency."""
    for _ in range(3):
        square = square * square
    return square * _REMAINDER


@inlined
def _gaussian_misfit(low: Lanes, high: Lanes) -> Lanes:
    near, quarter = _nearest(low, high) / GAUSSIAN_GAP, (high - low) / (4 * GAUSSIAN_GAP)
    return _remainder(quarter * quarter * multiply_add(near, near, HERMITE_OFFSET))


@inlined
def sharpness_misfit(misfit: Lanes, square: Lanes, ratio: float) -> Lanes:
    """Return a Gaussian's ``misfit`` once it is interpolated in the squared sharpness too.

    ``square`` is that of the least gap, and ``ratio`` the greatest sharpness over the least.
    """
    quarter = multiply_add(square, math.log(2), _EXPONENTIAL_OFFSET) * ((ratio * ratio - 1) / 4)
    return multiply_add(misfit, _LEBESGUE, _remainder(quarter * quarter))


@inlined
def _compact_misfit(kernel: Any, low: Lanes, high: Lanes, highest: Lanes) -> Lanes:
    is_broken = ((low <= 1.0) & (high > 1.0)) | ((low < -1.0) & (high >= -1.0))
    if kernel.has_corner:
        is_broken = is_broken | ((low < 0.0) & (high > 0.0))
    misfit = filled(0.0)
    if kernel.frequency:
        quarter = minimum(high - low, 2.0) * (kernel.frequency / 4)
        misfit = _remainder(quarter * quarter) / highest
    return where(is_broken, np.inf, misfit)


@record
class Gaussian(NamedTuple):
    """The normal kernel, which adds up squared gaps and takes one exponential."""

    absent: float = np.inf
    """The total of a row that is left out."""

    def neutral(self) -> Lanes:
        return filled(0.0)

    def include(self, so_far: Lanes, gap: Lanes) -> Lanes:
        return multiply_add(gap, gap, so_far)

    def discount(self, so_far: Lanes, differs: Lanes, cost: Lanes) -> Lanes:
        return where(differs, so_far + cost, so_far)

    def depth(self, included: Lanes) -> Lanes:
        return included

    def value(self, included: Lanes, shift: Lanes) -> Lanes:
        return exp2(shift - included)

    def extremes(self, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
        return _nearest(low, high), maximum(high, 0.0 - low)

    def misfit(self, low: Lanes, high: Lanes) -> Lanes:
        return _gaussian_misfit(low, high)


@record
class GaussianIntegral(NamedTuple):
    """The normal distribution function."""

    mills: FloatArray
    """A polynomial for the lower tail over the Gaussian, in (a − c) / (a + c), times a + c."""
    absent: float = 0.0

    def neutral(self) -> Lanes:
        return filled(1.0)

    def include(self, so_far: Lanes, gap: Lanes) -> Lanes:
        size = minimum(abs(gap), 40.0)
        scale = 1.0 / (size + MILLS_CENTER)
        ratio = _horner(self.mills, (size - MILLS_CENTER) * scale) * scale
        tail = ratio * exp2(0.0 - size * size)
        return so_far * where(gap > 0.0, 1.0 - tail, tail)

    def discount(self, so_far: Lanes, differs: Lanes, cost: Lanes) -> Lanes:
        return so_far

    def depth(self, included: Lanes) -> Lanes:
        return filled(0.0)

    def value(self, included: Lanes, shift: Lanes) -> Lanes:
        return included

    def extremes(self, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
        return high, low

    def misfit(self, low: Lanes, high: Lanes) -> Lanes:
        return where(low > 8.0, 0.0, _gaussian_misfit(low, high))


@record
class Compact(NamedTuple):
    """A kernel that ends at gaps of ±1, or its distribution function.

    It is a polynomial in the distance from the end, which keeps small values precise.
    """

    coefficients: FloatArray
    """From the highest power down."""
    is_integral: bool
    has_corner: bool
    """Whether the two halves are different polynomials."""
    frequency: float
    """For a cosine, which is only close to a polynomial of low degree."""
    absent: float = 0.0

    def neutral(self) -> Lanes:
        return filled(1.0)

    def include(self, so_far: Lanes, gap: Lanes) -> Lanes:
        inside = 1.0 - abs(gap)
        value = where(inside >= 0.0, _horner(self.coefficients, inside), 0.0)
        if self.is_integral:
            value = where(gap > 0.0, 1.0 - value, value)
        return so_far * value

    def discount(self, so_far: Lanes, differs: Lanes, cost: Lanes) -> Lanes:
        return where(differs, so_far * cost, so_far)

    def depth(self, included: Lanes) -> Lanes:
        return filled(0.0)

    def value(self, included: Lanes, shift: Lanes) -> Lanes:
        return included

    def extremes(self, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
        if self.is_integral:
            return high, low
        return _nearest(low, high), maximum(high, 0.0 - low)

    def misfit(self, low: Lanes, high: Lanes) -> Lanes:
        highest = self.include(self.neutral(), self.extremes(low, high)[0])
        return _compact_misfit(self, low, high, highest)


@record
class RadialTricube(NamedTuple):
    """Loess's weight, (1 − r³)³ at the Euclidean length r of the gaps. It is no product."""

    absent: float = np.inf

    def neutral(self) -> Lanes:
        return filled(0.0)

    def include(self, so_far: Lanes, gap: Lanes) -> Lanes:
        return multiply_add(gap, gap, so_far)

    def discount(self, so_far: Lanes, differs: Lanes, cost: Lanes) -> Lanes:
        return so_far

    def depth(self, included: Lanes) -> Lanes:
        return filled(0.0)

    def value(self, included: Lanes, shift: Lanes) -> Lanes:
        inside = maximum(1.0 - included * root(included), 0.0)
        return inside * inside * inside

    def extremes(self, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
        return _nearest(low, high), maximum(high, 0.0 - low)

    def misfit(self, low: Lanes, high: Lanes) -> Lanes:
        return filled(np.inf)
