"""A polynomial fitted around each query, under any weights that give its moments."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from localmethods.arrays import FloatArray, frozen
from localmethods.engine.solving import Layout, solve_locally
from localmethods.engine.threads import run_chunks, serial_blas
from localmethods.smoothing.sites import OVERSHOOT, Curve, Fit, Sites
from localmethods.sums.powers import Powers

_NUMBERS_AT_ONCE = 2**22
_MOST_VARIANCE = 25.0
"""In variances of what a polynomial of the same degree over all the rows leaves unexplained."""
_LEAST_MISFIT = 1e-5
_CLOSE_MISFIT = 0.02
_SLOPE_STRICTNESS = 5.0


class LocalCurve(Curve):
    """The part that kernel smoothers and loess share."""

    tolerance: float

    def __init__(self, sites: Sites, degree: int, threads: int) -> None:
        self.sites, self.threads = sites, threads
        self.degree = degree if sites.n_numbers else 0
        n_targets = sites.means.shape[1]
        self.powers = Powers(
            sites.n_numbers, self.degree, n_targets, 1 + n_targets + sites.is_weighted
        )

    @abstractmethod
    def _moments(
        self, points: FloatArray, strictness: float
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the weight of a row at each point over that of all, the means, and their error."""

    @abstractmethod
    def _bandwidths(self, points: FloatArray) -> FloatArray:
        """Return what offsets are measured in at each point, shape (n_points or 1, n_numbers)."""

    @cached_property
    def _misfits(self) -> FloatArray:
        """How far each target is from one polynomial. The nearer, the further it extends."""
        sample = self.sites.sample(2000)
        numbers = sample.points[:, : sample.n_numbers]
        offsets = (numbers - numbers[len(numbers) // 2]) / (self.sites.spans + 1e-300)
        design = self.powers.design(offsets / self.powers.boosts)
        with serial_blas():
            solution, _, rank, _ = np.linalg.lstsq(design, sample.means)
        if len(sample) <= rank:
            return np.ones(sample.means.shape[1])
        squares = np.square(sample.means - design @ solution).sum(axis=0) / (len(sample) - rank)
        misfits = np.sqrt(squares + sample.scatter.sum() / sample.masses.sum())
        return np.asarray(misfits.clip(_LEAST_MISFIT, 1))

    def _solve(
        self, points: FloatArray, strictness: float = 1.0
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the coefficients as `solve_locally` does, the peak's share, and one row's.

        ``strictness`` is how much further the moments' error may move the answer than the fit.
        If it is infinite, they are exact.
        """
        peaks, means, errors = self._moments(points, strictness)
        n_terms, n_targets = self.powers.products.shape
        units = means[:, n_targets] if self.sites.is_weighted else self.sites.units[:1]
        lone = np.fmin(peaks * units, 1.0)
        coefficients = np.empty((len(means), n_targets + 1, n_terms))

        def solve(cap: float) -> None:
            layout = Layout(self.powers.gram, self.powers.products, self.powers.degrees, cap)

            def work(some: slice) -> None:
                space = np.zeros((n_terms + n_targets + 1,) * 2), np.zeros(self.degree + 1)
                solve_locally(layout, frozen(means[some]), lone[some], *space, coefficients[some])

            run_chunks(work, len(means), self.threads, 2**17 // n_terms**2)

        # Wherever rows are near, no cap is reached and the misfits need not be found.
        solve(1e290)
        if self.degree and (coefficients[:, -1, 0] * lone > _MOST_VARIANCE).any():
            solve(_MOST_VARIANCE / float(self._misfits.max()) ** 2)
        if strictness < np.inf and errors.any():
            sizes = np.einsum("qst->qs", abs(coefficients))
            moves = errors * sizes[:, -1] * (1 + sizes[:, :-1].max(axis=1))
            is_unsure = ~(strictness * moves <= self.tolerance)
            if len(again := np.flatnonzero(is_unsure & (errors > 0))):
                coefficients[again], peaks[again], lone[again] = self._solve(points[again], np.inf)
        return coefficients, peaks, lone

    def _batches(self, points: FloatArray) -> Iterator[FloatArray]:
        size = max(256, _NUMBERS_AT_ONCE // (self.powers.n_sums + 8))
        return (points[start : start + size] for start in range(0, len(points), size))

    def at(self, points: FloatArray) -> Fit:
        parts = []
        for batch in self._batches(points):
            coefficients, peaks, lone = self._solve(batch)
            fits, own = coefficients[:, :-1, 0], coefficients[:, -1, 0]
            with np.errstate(invalid="ignore", over="ignore"):
                parts.append((fits, own * peaks, own * lone))
        values, leverage, variances = map(np.concatenate, zip(*parts, strict=True))
        low, high = self.sites.ends
        room = OVERSHOOT * (high - low)
        if self.degree and ((values < low - room) | (values > high + room)).any():
            numbers, corners = points[:, : self.sites.n_numbers], self.sites.corners
            is_between = ((numbers > corners[0]) & (numbers < corners[1])).all(axis=1)
            # A trend may go on past the data. Within a gap, only a very close fit is followed.
            trust = np.where(is_between[:, None], _CLOSE_MISFIT, 1.0) / self._misfits
            room = room * np.maximum(trust, 1.0)
            values = values.clip(low - room, high + room)
        return Fit(values, leverage, variances)

    def derivative(self, points: FloatArray, order: int) -> FloatArray:
        if not self.degree:
            return self._slope_of_curve(points, order)
        if order > self.degree:
            raise ValueError(f"A derivative of order {order} needs degree={order} or more.")
        places = [self.powers.terms.index((at,) * order) for at in range(self.sites.n_numbers)]
        parts = [
            self._solve(batch, _SLOPE_STRICTNESS)[0][:, :-1, places]
            for batch in self._batches(points)
        ]
        rates = math.factorial(order) * (self.powers.boosts / self._bandwidths(points)) ** order
        return np.asarray(np.concatenate(parts).transpose(0, 2, 1) * rates[:, :, None])

    def _slope_of_curve(self, points: FloatArray, order: int) -> FloatArray:
        """Differentiate the curve itself, by central differences of the fourth order."""
        if order > 2:
            raise ValueError(
                "A local constant has derivatives of order 1 and 2. For more, raise the degree."
            )
        stencil = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]][order - 1]) / 12
        widths = self._bandwidths(points) / self.powers.boosts
        least = 4 * np.spacing(abs(points[:, : self.sites.n_numbers]))
        # A power of 2 can be added to a point without rounding.
        steps = np.exp2(np.ceil(np.log2(np.maximum(widths * [1e-4, 2e-3][order - 1], least))))
        result = np.zeros((*steps.shape, self.sites.means.shape[1]))
        for column, step in enumerate(steps.T):
            for count, factor in zip(range(-2, 3), stencil, strict=True):
                moved = points.copy()
                moved[:, column] += count * step
                result[:, column] += (
                    factor * self._solve(moved, np.inf)[0][:, :-1, 0] / step[:, None] ** order
                )
        return result

    def shares(self, points: FloatArray) -> FloatArray:
        sites = self.sites
        shares = self.nearness(points) * sites.masses
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
        if self.degree:
            numbers = slice(0, sites.n_numbers)
            gaps = sites.points[:, numbers] - points[:, None, numbers]
            offsets = np.where(shares[..., None] > 0, gaps / self._bandwidths(points)[:, None], 0.0)
            shares *= np.vecdot(
                self.powers.design(offsets), self._solve(points, np.inf)[0][:, None, -1]
            )
        return shares


def sharpness_of(heights: FloatArray, degree: int) -> float:
    """Return ∫K*² / K*(0) for the equivalent kernel K* of a kernel given on an even, odd grid."""
    design = np.vander(np.linspace(-1, 1, len(heights)), degree + 1, increasing=True)
    equivalent = heights * (design @ np.linalg.inv((design.T * heights) @ design)[0])
    return float(min(equivalent @ equivalent / equivalent.max(), 1.0))
