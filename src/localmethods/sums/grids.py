"""Kernel sums on a regular grid, to within a small share of the largest.

On a coarse grid each row adds its kernel to the few points that it reaches. On a fine one the rows
are binned and convolved by FFT, and a second convolution bounds what binning has changed.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, ndimage

from localmethods.arrays import BoolArray, FloatArray
from localmethods.engine.binning import Lattice, Window, bin_rows, shares, spread_rows
from localmethods.engine.lanes import WIDTH, aligned
from localmethods.engine.series import MOST_COLUMNS
from localmethods.sums.folds import Images
from localmethods.sums.kernels import Kernel, compiled_form, reach_of
from localmethods.sums.spread import Spread
from localmethods.sums.tallies import tally
from localmethods.tables.observations import total_of

TOLERANCE = 1e-3
DEPTH = 24.0
"""A kernel is cut off where it has fallen by e to this power."""

_MOST_CELLS = 2**22
# Undoes the blur of the B-spline, up to its fourth moment.
_SHARPENING = np.array([37, -388, 2622, -388, 37]) / 1920


class GridRows(NamedTuple):
    """The rows of a sum, their range, and their images in the folds."""

    points: FloatArray
    weights: FloatArray
    lows: FloatArray
    highs: FloatArray
    images: Images


class GridSums(NamedTuple):
    """The sums, and where they could not be shown to be within `TOLERANCE` of the largest."""

    values: FloatArray
    is_unsure: BoolArray


class Plan(NamedTuple):
    """One way to do the job, and about how long it would take."""

    nanoseconds: float
    run: Callable[[int], GridSums]


def sum_on_grid(
    rows: GridRows, spread: Spread, axes: list[FloatArray], threads: int
) -> GridSums | None:
    """Return the sums at the grid's points, or None if it is as quick to ask for each point."""
    n_rows, n_columns = rows.points.shape
    if n_columns > MOST_COLUMNS:
        return None
    n_points = math.prod(map(len, axes))
    each_point = min(0.3 * n_rows * n_points, 40 * n_rows + 150 * 5**n_columns * n_points)
    if compiled_form(spread.kernel) is None:
        each_point = 10 * n_columns * n_rows * n_points
    if each_point < 2e6:
        return None
    steps = np.array([(axis[-1] - axis[0]) / (len(axis) - 1) for axis in axes])
    plans = [plan for way in (_spreading, _binning) if (plan := way(rows, spread, axes, steps))]
    best = min(plans, key=lambda plan: plan.nanoseconds, default=None)
    return best.run(threads) if best and best.nanoseconds < each_point else None


def _tabulate(
    add: Callable[..., None], rows: GridRows, lattice: Lattice, threads: int
) -> FloatArray:
    n_cells = math.prod(lattice.sizes)
    table = tally(partial(add, lattice), rows.points, rows.weights, n_cells, threads, rows.images)
    return table.reshape(lattice.sizes)


def _cut_off(rows: GridRows, spread: Spread) -> float:
    """Return the most that cutting the kernel off can take from a sum."""
    peak = spread.kernel.pdf(np.linspace(0, 2, 41)).max() ** len(spread.widths)
    return float(
        peak * np.exp(-DEPTH - spread.log_volume) * total_of(rows.weights) * 2 * rows.images.most
    )


def _lattice(axes: list[FloatArray], origins: Any, steps: FloatArray, sizes: Any) -> Lattice:
    starts = tuple(float(axis[0]) for axis in axes)
    return Lattice(
        starts, tuple(map(float, origins)), tuple((1 / steps).tolist()), tuple(map(int, sizes))
    )


def _spreading(
    rows: GridRows, spread: Spread, axes: list[FloatArray], steps: FloatArray
) -> Plan | None:
    form, strides = compiled_form(spread.kernel), steps / spread.widths
    shape = np.array([len(axis) for axis in axes])
    if form is None or spread.root is not None or shape.min() < WIDTH or strides.max() > 1e6:
        return None
    needed = wanted = spread.kernel.half_width / strides + 0.01
    if spread.kernel.is_gaussian:
        # What a row leaves out is then under e^−10.5 of what it adds at its nearest point.
        needed, wanted = (np.sqrt(0.25 + 2 * depth / strides**2) for depth in (10.5, DEPTH))
    if 2 * needed.max() > WIDTH:
        return None
    sizes = (*np.minimum(np.ceil(2 * wanted[:-1]), WIDTH).astype(int).tolist(), WIDTH)
    gaps = tuple((strides * form.gap).tolist())

    def add(*arguments: Any) -> None:
        window = Window(sizes, gaps, aligned(MOST_COLUMNS, WIDTH), np.arange(float(WIDTH)))
        spread_rows(form.steps, window, *arguments)

    def run(threads: int) -> GridSums:
        table = _tabulate(add, rows, _lattice(axes, 0 * shape, steps, shape), threads)
        height = np.exp(len(axes) * form.log_height - spread.log_volume)
        values, is_folded = table * height, not all(fold.is_open for fold in rows.images.folds)
        # Images beyond the kernel's cut-off were never made.
        is_unsure = is_folded and 2 * _cut_off(rows, spread) > TOLERANCE * values.max()
        return GridSums(values, np.full(table.shape, is_unsure))

    return Plan(len(rows.points) * (4 * len(axes) + 0.6 * math.prod(sizes[:-1])), run)


def _binning(
    rows: GridRows, spread: Spread, axes: list[FloatArray], steps: FloatArray
) -> Plan | None:
    shape = np.array([len(axis) for axis in axes])
    # One column can afford a lattice so fine that even a column of spikes passes the check.
    finest = _resolution(spread.kernel, len(axes)) / (4 if len(axes) == 1 else 1)
    splits = np.ceil(steps / (finest * spread.slice_widths))
    fine = steps / splits
    taps = np.ceil(reach_of(spread.kernel, DEPTH) * spread.extents / fine) + 3
    is_folded = [len(signs) > 1 for signs, _ in rows.images.maps]
    overhangs = [[axis[0] for axis in axes] - rows.lows, rows.highs - [axis[-1] for axis in axes]]
    pads = np.where(is_folded, taps, np.clip(np.ceil(overhangs / fine), 0, taps)) + 2
    sizes = (shape - 1) * splits + 1 + pads.sum(axis=0)
    lengths = np.maximum(sizes + taps - pads.min(axis=0), 2 * taps + 1)
    if np.log(lengths).sum() > math.log(_MOST_CELLS):
        return None
    lattice = _lattice(axes, pads[0], fine, sizes)
    lengths = tuple(fft.next_fast_len(int(length), real=True) for length in lengths)
    ends = zip(pads[0], sizes - pads[1], splits, strict=True)
    on_grid = tuple(slice(*map(int, each)) for each in ends)

    def run(threads: int) -> GridSums:
        table = _tabulate(bin_rows, rows, lattice, threads)
        stencils = _stencils(spread, fine, taps.astype(int))
        values, errors = _convolved(table, stencils, lengths, on_grid, threads)
        values[values < 1e-14 * stencils[0].max() * table.max()] = 0.0
        errors += _cut_off(rows, spread)
        return GridSums(values, errors > TOLERANCE * (values - errors).max())

    cost = len(rows.points) * 0.4 * 3 ** len(axes) + 25 * math.prod(lengths)
    return Plan(cost + 60 * len(axes) * float(np.prod(2 * taps)), run)


def _convolved(
    table: FloatArray,
    stencils: tuple[FloatArray, FloatArray],
    lengths: tuple[int, ...],
    on_grid: tuple[slice, ...],
    threads: int,
) -> list[FloatArray]:
    transform = partial(fft.rfftn, s=lengths, workers=threads if table.size > 2**15 else 1)
    spectrum, results = transform(table), []
    for stencil in stencils:
        product = transform(stencil)
        product *= spectrum
        # Each axis is cut down to the grid's points before the next is transformed.
        for axis, (length, kept) in enumerate(zip(lengths, on_grid, strict=True)):
            inverse = fft.irfft if axis == len(lengths) - 1 else fft.ifft
            places = np.arange(kept.start, kept.stop, kept.step) + stencil.shape[axis] // 2
            product = inverse(product, length, axis, overwrite_x=True)
            product = product.take(places, axis, mode="wrap")
        results.append(product)
    return results


def _stencils(spread: Spread, steps: FloatArray, taps: Any) -> tuple[FloatArray, FloatArray]:
    """Return what to convolve binned weights with for the sums, and for a bound on their error."""
    ticks = [np.arange(-n, n + 1) * step for n, step in zip(taps, steps, strict=True)]
    offsets = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1)

    def kernel_at(shift: Any) -> FloatArray:
        flat = (offsets - shift).reshape(-1, len(steps))
        return np.exp(spread.logpdf(flat)).reshape(offsets.shape[:-1])

    exact = stencil = kernel_at(0.0)
    errors = np.zeros(exact.shape)
    # A smooth kernel errs most near a quarter of a step; a corner or a jump may be anywhere.
    trials = [-0.27, 0.27] if spread.kernel.is_gaussian else np.linspace(-0.5, 0.5, 9).tolist()
    for axis, shift in enumerate(np.diag(steps)):
        sharpened = ndimage.convolve1d(exact, _SHARPENING, axis, mode="constant")
        stencil = ndimage.convolve1d(stencil, _SHARPENING, axis, mode="constant")
        binned = partial(ndimage.convolve1d, sharpened, axis=axis, mode="constant")
        misses = [abs(binned(np.array(shares(t))) - kernel_at(t * shift)) for t in trials]
        errors += np.max(misses, axis=0)
    margin = 1.1 if spread.kernel.is_gaussian else 1.35
    return stencil, margin * ndimage.maximum_filter(errors, 3)


@lru_cache(64)
def _resolution(kernel: Kernel, n_columns: int) -> float:
    """Return the step, in bandwidths, at which binning a smooth density passes the check."""
    step, standard = 0.36, Spread(kernel, np.ones(1))
    while step > 1e-4:
        taps = math.ceil(reach_of(kernel, DEPTH) / step) + 3
        _, errors = _stencils(standard, np.array([step]), [taps])
        if n_columns * errors.sum() * step < 0.7 * TOLERANCE:
            break
        step *= 0.9 if step > 0.1 else 0.7
    return step
