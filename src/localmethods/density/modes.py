"""Finds the peaks of a density."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from localmethods.arrays import FloatArray
from localmethods.density.gridding import cells_at
from localmethods.density.support import Axis, Support
from localmethods.tables.schema import warn

MOST_COLUMNS = 3

_QUANTILES = {1: 512, 2: 96, 3: 36}
_MOST_CANDIDATES = 200
_ZOOMS = 24


def find_modes(
    draws: FloatArray,
    support: Support,
    log_density: Callable[[FloatArray], FloatArray],
    prominence: float,
) -> FloatArray:
    """Return the peaks that rise above their saddle by this share of the highest, highest first."""
    n_columns = draws.shape[1]
    axes = [
        _ticks(*each, _QUANTILES[n_columns]) for each in zip(support.axes, draws.T, strict=True)
    ]
    shape = tuple(map(len, axes))
    logs = log_density(cells_at(axes, np.arange(np.prod(shape)))).reshape(shape)
    # Rounded, so that a plateau is level.
    heights = np.exp(logs - logs.max()).round(9)
    for at, axis in enumerate(support.axes):
        if axis.is_periodic:
            # The seam goes where the density is lowest.
            seam = int(np.moveaxis(heights, at, 0).reshape(shape[at], -1).max(axis=1).argmin())
            heights = np.roll(heights, -seam, at)
            axes[at] = np.append(axes[at][seam:], axes[at][:seam] + axis.fold.width)
    peaks = _prominent(heights, prominence)
    centers = cells_at(axes, peaks)
    radii = cells_at([np.gradient(ticks) for ticks in axes], peaks)
    offsets = cells_at([np.array([0.0, -1.0, -0.5, 0.5, 1.0])] * n_columns, np.arange(5**n_columns))
    for _ in range(_ZOOMS):
        trials = centers[:, None] + radii[:, None] * offsets
        logs = log_density(trials.reshape(-1, n_columns)).reshape(len(peaks), -1)
        centers, radii = trials[np.arange(len(peaks)), logs.argmax(axis=1)], radii * 0.6
    centers = centers[np.argsort(-logs.max(axis=1), kind="stable")]
    turned = [
        a.fold.apply(c) if a.is_periodic else c
        for a, c in zip(support.axes, centers.T, strict=True)
    ]
    return np.column_stack(turned)


def _ticks(axis: Axis, draws: FloatArray, count: int) -> FloatArray:
    """Return points that crowd where the mass does, with one in the middle of every gap."""
    ends = [end for end in (axis.low, axis.high) if np.isfinite(end) and not axis.transform]
    ticks = np.unique([*np.quantile(draws, np.linspace(0, 1, count)), *ends])
    ticks = np.union1d(ticks, ticks[:-1] / 2 + ticks[1:] / 2)
    return ticks[:-1] if axis.is_periodic else ticks


def _prominent(heights: FloatArray, prominence: float) -> FloatArray:
    """Return the flat positions of peaks from which no higher one is reached without such a dip."""
    around = np.ones((3,) * heights.ndim)
    is_peak = (heights == ndimage.maximum_filter(heights, 3)) & (heights >= prominence)
    plateaus, _ = ndimage.label(is_peak, around)
    candidates = np.unique(plateaus, return_index=True)[1][int(not is_peak.all()) :]
    if len(candidates) > _MOST_CANDIDATES:
        warn(
            f"The density has {len(candidates):,} peaks; only the {_MOST_CANDIDATES} highest "
            "were examined."
        )
    candidates = candidates[np.argsort(-heights.flat[candidates], kind="stable")][:_MOST_CANDIDATES]
    kept = []
    for rank, place in enumerate(candidates):
        regions, _ = ndimage.label(heights >= heights.flat[place] - prominence, around)
        if regions.flat[place] not in regions.flat[candidates[:rank]]:
            kept.append(place)
    return np.array(kept)
