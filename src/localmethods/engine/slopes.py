"""The local linear fit: ridge regression of the targets on each neighbourhood's offsets."""

from typing import NamedTuple

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined, record
from localmethods.engine.lanes import WIDTH, filled, load, multiply_add, store
from localmethods.engine.votes import Candidates, Cuts

_NO_VARIANCE = 1e-10


@record
class Design(NamedTuple):
    """The columns that get a slope."""

    columns: IntArray
    factors: FloatArray
    is_category: BoolArray

    def offset_of(self, at: int, row: FloatArray, query: FloatArray) -> float:
        """Return how far a row is from the query: 1 for another category, 0 if unknown."""
        column = np.uint64(self.columns[at])
        gap = row[column] - query[column]
        if self.is_category[at]:
            gap = abs(gap) > 0
        return gap * self.factors[at] if gap == gap else 0.0


class SiteTargets(NamedTuple):
    """Each site's cells, weight, and mean of each target."""

    cells: FloatArray
    masses: FloatArray
    means: FloatArray


class Workspace(NamedTuple):
    """Rows of [1, offsets, targets], padded to whole lanes."""

    terms: FloatArray
    products: FloatArray
    system: FloatArray
    ranges: FloatArray


def workspace(n_slopes: int, n_targets: int) -> Workspace:
    """Return scratch space for one thread."""
    width = -(-(1 + n_slopes + n_targets) // WIDTH) * WIDTH
    products, system = np.zeros((2, 1 + n_slopes, width))
    return Workspace(np.zeros(width), products, system, np.zeros((2, n_targets)))


@inlined
def _add_multiple(row: FloatArray, factor: float, other: FloatArray) -> None:
    for at in range(0, len(row), WIDTH):
        store(row, at, multiply_add(load(other, at), factor, load(row, at)))


@inlined
def _eliminate(system: FloatArray, pivot: int) -> None:
    """Take one step of Gauss-Jordan elimination, leaving the pivot's row unscaled."""
    inverse = -1.0 / system[pivot, pivot]
    for other in range(len(system)):
        if other != pivot:
            _add_multiple(system[other], system[other, pivot] * inverse, system[pivot])


@inlined
def _solve(products: FloatArray, ridge: float, system: FloatArray) -> None:
    """Solve for the slopes. A column that adds no variance of its own gets none."""
    for at in range(0, system.size, WIDTH):
        store(system, at, load(products, at))
    _eliminate(system, 0)
    variance = 0.0
    for pivot in range(1, len(system)):
        variance += system[pivot, pivot] / (system[0, 0] * (len(system) - 1))
    for pivot in range(1, len(system)):
        system[pivot, pivot] += ridge * variance
        if system[pivot, pivot] > _NO_VARIANCE * products[pivot, pivot] > 0:
            _eliminate(system, pivot)
        else:
            system[pivot, pivot] = np.inf


@compiled
def fit_slopes(
    found: Candidates,
    cuts: Cuts,
    sites: SiteTargets,
    design: Design,
    queries: FloatArray,
    left_out: FloatArray,
    ridges: FloatArray,
    space: Workspace,
    fits: FloatArray,
) -> None:
    """Write the fit at the query and then its slopes: shape (ridges, hoods, 1 + slopes, targets).

    ``left_out`` holds, for each neighbourhood, a vote and that times each target, to take off.
    With a ridge, the slopes may move a fit by no more than the range of its neighbours' targets.
    """
    terms, products, system, ranges = space
    first_target, n_targets = len(products), sites.means.shape[1]
    for hood in range(len(cuts.ends)):
        position = hood * len(queries) // len(cuts.ends)
        query = queries[position]
        for at in range(0, products.size, WIDTH):
            store(products, at, filled(0.0))
        products[0, 0] = -left_out[hood, 0]
        for target in range(n_targets):
            products[0, first_target + target] = -left_out[hood, 1 + target]
            ranges[0, target], ranges[1, target] = np.inf, -np.inf
        for entry in range(cuts.begins[hood], cuts.ends[hood]):
            site = np.uint64(found.sites[entry])
            vote = cuts.vote(found, hood, entry) * sites.masses[site]
            if vote == 0:
                continue
            terms[0] = 1.0
            for at in range(first_target - 1):
                terms[1 + at] = design.offset_of(at, sites.cells[site], query)
            for target in range(n_targets):
                terms[first_target + target] = value = sites.means[site, target]
                if site == found.own[position]:
                    taken = left_out[hood, 1 + target]
                    value = (vote * value - taken) / (vote - left_out[hood, 0])
                ranges[0, target] = min(ranges[0, target], value)
                ranges[1, target] = max(ranges[1, target], value)
            for at in range(first_target):
                _add_multiple(products[at], vote * terms[at], terms)
        for choice, ridge in enumerate(ridges):
            _solve(products, ridge, system)
            for target in range(n_targets):
                column, fit = first_target + target, fits[choice, hood]
                mean = products[0, column] / products[0, 0]
                shift = system[0, column] / system[0, 0] - mean
                room = ranges[1, target] - ranges[0, target]
                share = room / abs(shift) if ridge > 0 and abs(shift) > room else 1.0
                fit[0, target] = mean + share * shift
                for at in range(1, first_target):
                    fit[at, target] = share * system[at, column] / system[at, at]


@compiled
def write_shifts(
    design: Design,
    cells: FloatArray,
    queries: FloatArray,
    fits: FloatArray,
    hoods: IntArray,
    sites: IntArray,
    shifts: FloatArray,
) -> None:
    """Add up how much of each member's targets its neighbourhood's slopes explain."""
    for member, hood in enumerate(hoods):
        query = queries[hood * len(queries) // len(fits)]
        for at in range(len(design.columns)):
            offset = design.offset_of(at, cells[sites[member]], query)
            for target in range(shifts.shape[1]):
                shifts[member, target] += offset * fits[hood, 1 + at, target]
