"""Chooses a kernel smoother's bandwidths."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.bandwidth.plug_in import GAUSSIAN_ROUGHNESS
from localmethods.bandwidth.searching import least_along, least_by_coordinates
from localmethods.smoothing.kernel_curve import KernelCurve
from localmethods.smoothing.sites import Sites
from localmethods.sums.kernels import Kernel

Maker = Callable[[Sites, FloatArray], KernelCurve]

_BINS = 1024
_EXACT_SITES = 3000
_PAIR_BUDGET = 3e9
"""About the most multiplications for each column of a search in several."""
_MOST_TRIES = 400
_FLAT = 30.0
"""In ranges of a column: a kernel this wide is all but flat."""


def cross_validated(sites: Sites, make: Maker, given: FloatArray, criterion: str) -> FloatArray:
    """Fill in the widths that are NaN."""
    if sites.points.shape[1] == 1 == sites.n_numbers:
        return np.array([_along_line(sites, make, criterion)])
    return _in_space(sites, make, given, criterion)


def _along_line(sites: Sites, make: Maker, criterion: str) -> float:
    n_bins = _BINS if len(sites) > _EXACT_SITES else len(sites)
    highest = math.log(_FLAT * sites.spans[0])
    while True:
        binned = sites.binned(n_bins)
        lowest = math.log(
            np.median(np.diff(binned.points[:, 0])) * (0.25 if binned is sites else 1.5)
        )
        curve = make(binned, np.exp([(lowest + highest) / 2]))

        def risk(log_width: float, curve: KernelCurve = curve) -> float:
            return curve.with_widths(np.exp([log_width])).risk(criterion)

        best = least_along(risk, lowest, highest, 0.5, 1e-6 if binned is sites else 0.01)
        if binned is sites or best > lowest + 0.5:
            return math.exp(best)
        n_bins, highest = 8 * n_bins, best + 1


def _in_space(sites: Sites, make: Maker, given: FloatArray, criterion: str) -> FloatArray:
    is_number, is_open = np.arange(len(given)) < sites.n_numbers, np.isnan(given)
    cost = 20 + 2 * make(sites.sample(2), np.ones(len(given))).powers.n_sums + 2 * len(given)
    sample = sites.sample(int(np.clip(math.sqrt(_PAIR_BUDGET / 15 / cost), 300, _EXACT_SITES)))
    # Fewer rows call for wider kernels, at the rate that theory gives.
    rate = (len(sites) / len(sample)) ** (np.where(is_number, 1, 2) / (4 + sites.n_numbers))
    spans, spreads = np.ones((2, len(given)))
    spans[is_number] = np.where(sites.spans > 0, sites.spans, 1e150)
    quartiles = np.ptp(np.quantile(sample.points, [0.1, 0.9], axis=0), axis=0) / 2.56
    spreads[is_number] = np.where(quartiles > 0, quartiles, spans / 4)[is_number]
    lows = np.log(np.where(is_number, spreads / len(sample), 1e-5))
    highs = np.log(np.where(is_number, _FLAT * spans, 1.0))
    is_fixed = ~is_open | (spans == 1e150)
    with np.errstate(divide="ignore"):
        fixed = np.log(np.where(is_open, spans, np.where(is_number, given * rate, given)))
    lows, highs = np.where(is_fixed, fixed, lows), np.where(is_fixed, fixed, highs)
    curve = make(sample, spreads)

    def risk(logs: FloatArray) -> float:
        return curve.with_widths(np.exp(logs)).risk(criterion)

    def alike(shift: float) -> FloatArray:
        logs = np.where(is_number, np.log(spreads) + shift, min(shift, 0.0) - 1)
        return np.asarray(logs.clip(lows, highs))

    start = alike(least_along(lambda shift: risk(alike(shift)), -3.5, 2.5, 0.6, 0))
    most_tries = _MOST_TRIES if len(sample) <= 500 else min(15 * len(given), _MOST_TRIES)
    logs = least_by_coordinates(risk, start, lows, highs, most_tries)
    return np.where(is_open, np.exp(logs) / np.where(logs < highs - 0.1, rate, 1.0), given)


def plugged_in(sites: Sites, kernel: Kernel, threads: int) -> float:
    """Return Ruppert, Sheather and Wand's bandwidth for a local line, as R's ``dpill`` does."""
    counts = sites.masses / sites.units
    trimmed, ends = math.floor(0.01 * sites.size + 1e-9), np.cumsum(counts)
    kept = (np.minimum(ends, ends[-1] - trimmed) - np.maximum(ends - counts, trimmed)) / counts
    inner = sites.take(np.flatnonzero(kept > 1e-9))
    kept = kept[kept > 1e-9]
    inner.masses, inner.scatter = inner.masses * kept, inner.scatter * kept
    inner = inner.binned(_EXACT_SITES)
    places, size, span = inner.points[:, 0], inner.size, float(inner.spans[0])
    shares = inner.masses / inner.masses.sum()
    noise, product = _blocked_quartics(inner, (places - places[0]) / span)
    if noise < 1e-20 or not product:
        raise ValueError(
            "'plugin' needs noise and curvature to measure, and found none. Use 'loo'."
        )

    def fit(degree: int, share: float) -> KernelCurve:
        return KernelCurve(inner, Kernel(), np.array([share * span]), degree, 1e-6, threads)

    constant = (3 / 8 if product < 0 else 15 / 16) / math.sqrt(math.pi)
    second = fit(3, (constant * noise / (abs(product) * size)) ** (1 / 7)).derivative(
        inner.points, 2
    )
    is_middle = abs((places - places[0]) / span - 0.5) <= 0.45
    curvature = (shares * is_middle) @ np.mean((second[:, 0] * span**2) ** 2, axis=1)
    constant = 4 * (0.5 + 2 * math.sqrt(2) - 4 / 3 * math.sqrt(3)) / math.sqrt(2 * math.pi)
    line = fit(1, (constant * noise**2 / (curvature * size) ** 2) ** (1 / 9))
    values, leverage, _ = line.at(inner.points)
    squares = inner.scatter.sum() / inner.masses.sum() + shares @ np.mean(
        (inner.means - values) ** 2, axis=1
    )
    noise = squares * size / (size - (2 - line.sharpness) * (inner.masses @ leverage))
    width = (GAUSSIAN_ROUGHNESS * noise / (curvature * size)) ** 0.2
    return float(span * width * (kernel.roughness / GAUSSIAN_ROUGHNESS) ** 0.2)


def _blocked_quartics(sites: Sites, places: FloatArray) -> tuple[float, float]:
    """Return the noise's variance and the mean of m″ m⁗, from the blocks that Cp picks."""
    size, weights = sites.size, sites.masses * (sites.size / sites.masses.sum())
    n_distinct = int(np.count_nonzero(np.diff(places))) + 1
    ends, results = np.cumsum(weights), []
    for n_blocks in range(1, int(np.clip(min((size + 1e-6) // 20, n_distinct // 8), 1, 5)) + 1):
        squares = sites.scatter.sum() * size / sites.masses.sum() * sites.means.shape[1]
        product, cuts = 0.0, np.append(np.arange(n_blocks) * ((size + 1e-6) // n_blocks), size)
        for start, stop in itertools.pairwise(cuts):
            # A site at a cut is shared between its blocks.
            inside = np.minimum(ends, stop) - np.maximum(ends - weights, start)
            x, w, y = (each[inside > 1e-6] for each in (places, inside, sites.means))
            design, roots = np.vander(x - x.mean(), 5), np.sqrt(w)[:, None]
            a, b, c, *_ = solution = np.linalg.lstsq(design * roots, y * roots)[0]
            squares += (w @ (y - design @ solution) ** 2).sum()
            product += (w @ (design[:, 2:] @ [12 * a, 6 * b, 2 * c])) @ (24 * a)
        results.append(np.array([squares, product]) / sites.means.shape[1])
    squares, products = np.transpose(results)
    used = 5 * np.arange(1, len(results) + 1)
    if n_distinct <= 5 or size <= used[-1]:
        raise ValueError("'plugin' needs six or more distinct x. Use 'loo'.")
    best = np.argmin(squares * (size - used[-1]) / (squares[-1] + 1e-300) + 2 * used)
    return float(squares[best] / (size - used[best])), float(products[best] / size)
