"""Bandwidth matrices for several columns: the normal reference and the plug-in."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.bandwidth.lines import Lags
from localmethods.engine.derivatives import DEGREES, FACTORS, add_derivatives
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.threads import run_chunks
from localmethods.tables.observations import Distinct

MOST_PLUG_IN_COLUMNS = 10

_PLUG_IN_WORK = 8e8
_PARTS = 16

Orders = tuple[int, ...]
"""How often a derivative is taken in each column."""


def normal_factor(n_columns: int, size: float) -> float:
    """Return the best bandwidth for normal rows, in standard deviations."""
    return float((4 / ((n_columns + 2) * size)) ** (1 / (n_columns + 4)))


def covariance(rows: Distinct) -> tuple[FloatArray, FloatArray]:
    """Return the mean, and the covariance with n − 1 as its divisor."""
    masses, middle = rows.masses, rows.points[len(rows.points) // 2]
    first, second = np.zeros(len(middle)), np.zeros((len(middle), len(middle)))
    for start in range(0, len(masses), 2**14):
        gaps = rows.points[start : start + 2**14] - middle
        weighted = gaps.T * masses[start : start + 2**14]
        first += weighted.sum(axis=1)
        second += weighted @ gaps
    second = (second + second.T) / 2 - np.outer(first, first)
    return middle + first, second * (rows.size / (rows.size - 1))


def matrix_power(matrix: FloatArray, power: float) -> FloatArray:
    """Return a power of a positive definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * values**power) @ vectors.T)


def pilot_rows(n_columns: int) -> int:
    """Return the most distinct rows whose pairs are all used; beyond that a sample stands in."""
    return int(math.sqrt(_PLUG_IN_WORK / (8 + math.comb(n_columns + 3, 4))))


def plug_in(
    sphered: Distinct, size: float, threads: int, is_diagonal: bool = False, stages: int = 2
) -> FloatArray:
    """Return Duong and Hazelton's matrix for ``size`` rows like these, which have unit variance."""
    n_columns, pilot_size = sphered.points.shape[1], min(size, sphered.size)
    known = {orders: _at_zero(orders, math.sqrt(2)) for orders in _even(n_columns, 4 + 2 * stages)}
    if stages == 2:
        pilot = _samse_pilot(n_columns, 6, known, pilot_size)
        known = _functionals(sphered, _even(n_columns, 6), pilot, threads)
    wanted = _even(n_columns, 4) if is_diagonal else _all_orders(n_columns, 4)
    fourth = _functionals(sphered, wanted, _samse_pilot(n_columns, 4, known, pilot_size), threads)
    entries = [
        (i, j) for i in range(n_columns) for j in range(n_columns) if i == j or not is_diagonal
    ]
    curvature = np.array([[fourth[_orders(n_columns, a + b)] for a in entries] for b in entries])
    return _least_amise(curvature, np.array(entries).T, size)


def _orders(n_columns: int, columns: Sequence[int]) -> Orders:
    return tuple(map(columns.count, range(n_columns)))


def _all_orders(n_columns: int, order: int) -> list[Orders]:
    choices = itertools.combinations_with_replacement(range(n_columns), order)
    return [_orders(n_columns, columns) for columns in choices]


def _even(n_columns: int, order: int) -> list[Orders]:
    return [tuple(2 * each for each in halves) for halves in _all_orders(n_columns, order // 2)]


def _at_zero(orders: Orders, width: float) -> float:
    return math.prod(Lags.at_zero(order, width) for order in orders)


def _samse_pilot(n_columns: int, order: int, above: dict[Orders, float], size: float) -> float:
    """Return the one pilot bandwidth with the least summed squared bias for this order."""
    wanted = _even(n_columns, order)
    peaks = np.array([_at_zero(orders, 1.0) for orders in wanted])
    raised = np.array(wanted)[:, None] + 2 * np.eye(n_columns, dtype=int)
    slopes = np.array([sum(above[tuple(each)] for each in row) for row in raised.tolist()])
    a = 2 * (order + n_columns) * (peaks @ peaks)
    b = (order + n_columns - 2) * (peaks @ slopes)
    root = (math.sqrt(b * b + 4 * a * (slopes @ slopes)) - b) / (2 * a)
    return float((root * size) ** (-1 / (order + n_columns + 2)))


def _functionals(
    rows: Distinct, wanted: list[Orders], pilot: float, threads: int
) -> dict[Orders, float]:
    """Return the mean over all pairs of each derivative of a normal density of their gap."""
    n_rows, n_columns = rows.points.shape
    columns, weights = np.zeros((n_columns, n_rows + WIDTH)), np.zeros(n_rows + WIDTH)
    columns[:, :n_rows], weights[:n_rows] = np.clip(rows.points.T / pilot, -1e30, 1e30), rows.masses
    factors = np.zeros((len(wanted), FACTORS), np.int64)
    for offsets, orders in zip(factors, wanted, strict=True):
        used = [(column * DEGREES + order) * WIDTH for column, order in enumerate(orders) if order]
        offsets[: len(used)] = used
    n_parts = _PARTS if n_rows > 256 else 1
    totals = aligned(n_parts, len(wanted), WIDTH)
    totals.fill(0.0)

    def work(parts: slice) -> None:
        hermite = aligned(n_columns, DEGREES, WIDTH)
        hermite.fill(1.0)
        for part in range(parts.start, parts.stop):
            some = np.arange(part, n_rows, n_parts)
            add_derivatives(columns, weights, some, factors, hermite, totals[part])

    run_chunks(work, n_parts, threads)
    scale = 2 * _at_zero((0,) * n_columns, pilot) / pilot ** sum(wanted[0])
    return {
        orders: scale * total + (weights @ weights) * _at_zero(orders, pilot)
        for orders, total in zip(wanted, totals.sum(axis=(0, 2)).tolist(), strict=True)
    }


def _least_amise(curvature: FloatArray, entries: IntArray, size: float) -> FloatArray:
    """Minimise the AMISE, which is convex in these entries of the matrix, by Newton's method."""
    i, j = entries
    n_columns = int(i.max()) + 1
    roughness = (4 * math.pi) ** (-n_columns / 2) / size

    def terms(matrix: FloatArray) -> tuple[float, float]:
        values = np.linalg.eigvalsh(matrix)
        variance = roughness / math.sqrt(values.prod()) if values[0] > 0 else math.inf
        return variance, float(matrix[i, j] @ curvature @ matrix[i, j] / 4)

    variance, bias = terms(np.eye(n_columns))
    matrix = np.eye(n_columns) * (n_columns * variance / (4 * bias)) ** (2 / (n_columns + 4))
    for _ in range(100):
        (variance, bias), inverse = terms(matrix), np.linalg.inv(matrix)
        gradient = (curvature @ matrix[i, j] - variance * inverse[i, j]) / 2
        bending = np.outer(inverse[i, j], inverse[i, j]) / 2 + inverse[i][:, i] * inverse[j][:, j]
        step = np.zeros(matrix.shape)
        step[i, j] = np.linalg.solve((curvature + variance * bending) / 2, -gradient)
        if -gradient @ step[i, j] < 1e-13 * variance:
            break
        while sum(terms(matrix + step)) > variance + bias:
            step /= 2
        matrix = matrix + (step + step.T) / 2
    return np.asarray(matrix)
