"""Two checks of a table: how well anything could classify it, and how local its neighbours are."""

import math
from typing import NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, scattered
from localmethods.decisions.classes import ClassTarget
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.neighbors.finding import Finder, Window
from localmethods.search.searcher import Searcher
from localmethods.tables.rows import effective_size

_ERROR_ROWS = 10_000
_LOCALITY_ROWS = 300
_MOST_CELLS = 2**22


class NearestError(NamedTuple):
    """The leave-one-out error of 1-NN, with tied neighbours drawn at random."""

    error: float
    standard_error: float


class Locality(NamedTuple):
    """How near a usual row's neighbours are. Both ratios are near 1 where nothing is local."""

    n_neighbors: int
    distance_ratio: float
    """The distance to the k-th neighbour, over that between two random rows (medians)."""
    edge: float
    """The share of the rows that a neighbourhood spans in a usual numeric column, or NaN."""


def nearest_error(
    finder: Finder, target: ClassTarget, has_copies: bool, threads: int
) -> NearestError:
    """Measure it on a sample of the rows, each left out with any copies of it."""
    sample = finder.rows.sample(_ERROR_ROWS)

    def misses(hoods: Neighborhoods) -> tuple[FloatArray]:
        totals = target.tally(hoods) / np.maximum(target.class_weights, 1e-300)[:, None]
        own = totals[target.codes[hoods.own()], np.arange(len(hoods))]
        return (1 - own / np.maximum(totals.sum(axis=0), 1e-300),)

    cells, window = finder.rows.cells_of(sample.rows), Window(np.ones(1), drops_copies=has_copies)
    (each,) = finder.collect(cells, window, misses, threads, sample.rows)
    error = float(np.average(each[:, 0], weights=sample.masses))
    size = effective_size(sample.counts, sample.weights)
    return NearestError(error, math.sqrt(error * (1 - error) / size))


def locality(finder: Finder, k: int, threads: int) -> Locality:
    """Measure it on a sample of the rows, each left out of its own neighbourhood."""
    rows, distance = finder.rows, finder.distance
    sample = rows.sample(
        int(np.clip(_MOST_CELLS / k / rows.table.cells.shape[1], 30, _LOCALITY_ROWS))
    )
    cells = rows.cells_of(sample.rows)
    is_counted = rows.table.schema.is_scalable & (rows.table.moments.sd > 0) & distance.has_columns
    factors = distance.column_factors(rows.table) * rows.table.moments.sd
    columns = np.flatnonzero(is_counted & (factors > 0))
    ladders = np.sort(rows.cells_of(rows.sample(4096).singly(rows, False).rows)[:, columns], axis=0)

    def measure(hoods: Neighborhoods) -> tuple[FloatArray, FloatArray]:
        ends = np.empty((len(hoods), 2, len(columns)))
        for hood, (begin, end) in enumerate(zip(hoods.cuts.begins, hoods.cuts.ends, strict=True)):
            values = rows.table.cells[hoods.found.sites[begin:end]][:, columns]
            ends[hood] = np.fmin.reduce(values), np.fmax.reduce(values)
        return hoods.cuts.widths, ends

    widths, ends = finder.collect(
        cells, Window(np.array([float(k)])), measure, threads, sample.rows, 2 * len(columns)
    )
    spans = []
    for ladder, (low, high) in zip(ladders.T, ends[:, 0].transpose(2, 1, 0), strict=True):
        known = ladder[ladder == ladder]
        inside = np.searchsorted(known, high, side="right") - np.searchsorted(known, low)
        spans.append(np.average(inside, weights=sample.masses) / max(len(known), 1))
    sites = rows.sites_of(sample.rows[np.argsort(scattered(len(cells)) * len(cells) % 1)[:60]])
    points = distance.embed(rows.table.cells[sites]).astype(np.float64)
    pairs = Searcher(points, distance.restricted(sites), "auto", 1).everything(points)
    usual = np.median(pairs[~np.eye(len(pairs), dtype=bool)])
    # The range of k + 1 rows falls short of the box that they are drawn from.
    edge = (
        min(float(np.average(spans, weights=factors[columns])) * (k + 2) / k, 1.0)
        if spans
        else math.nan
    )
    return Locality(k, float(np.median(widths) / usual) if usual else 0.0, edge)
