"""The kernel sum: one walk down a tree of boxes for each group of ``WIDTH`` queries.

Each lane holds a query. A box is settled at once if the kernel hardly varies across it, or by its
series if the kernel is smooth there. Failing both it is opened, and a leaf is summed row by row.
A tree of one leaf gives the direct sum.

A box may err by ``tolerance`` times the least that it adds, plus ``tolerance`` times its share, by
weight, of a lower bound on the whole sum. All boxes together then err by twice that at most.
"""

from typing import Any

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.jobs import BLOCK, Job, Queries, Scratch, add_to, gap_range
from localmethods.engine.kernels import exp2, sharpness_misfit
from localmethods.engine.lanes import (
    WIDTH,
    Lanes,
    bits,
    filled,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
    where,
)
from localmethods.engine.series import (
    MOST_COLUMNS,
    Boxes,
    center_and_radius,
    is_fetched,
    squared_sharpness,
    write_heights,
)

_ALL = 2**WIDTH - 1
_SERIES_ROUNDING = 1e-13


@inlined
def _lower_shifts(group: Queries, scratch: Scratch, depths: Lanes) -> Lanes:
    """Rescale the sums so that a term of this depth cannot overflow, and return their shifts."""
    shifts = load(group.shifts, 0)
    if bits(depths < shifts):
        lowered = minimum(depths, shifts)
        ratio = exp2(lowered - shifts)
        for at in range(0, group.sums.size, WIDTH):
            store(group.sums, at, load(group.sums, at) * ratio)
        store(scratch.foothold, 0, load(scratch.foothold, 0) * ratio)
        store(group.shifts, 0, lowered)
        shifts = lowered
    return shifts


@inlined
def _write_terms(
    kernel: Any,
    job: Job,
    points: FloatArray,
    group: Queries,
    start: int,
    size: int,
    terms: FloatArray,
) -> None:
    """Include every column of these rows, four rows at a time so that they share the loads."""
    sharpness = job.sources.sharpness[start : start + size]
    for row in range(0, size, 4):
        a, b = np.uint64(row), np.uint64(min(row + 1, size - 1))
        c, d = np.uint64(min(row + 2, size - 1)), np.uint64(min(row + 3, size - 1))
        at_a = at_b = at_c = at_d = kernel.neutral()
        for column in range(job.n_numbers):
            query = load(group.points, column * WIDTH)
            by_a = by_b = by_c = by_d = load(group.factors, column * WIDTH)
            if len(sharpness):
                by_a, by_b = by_a * sharpness[a], by_b * sharpness[b]
                by_c, by_d = by_c * sharpness[c], by_d * sharpness[d]
            at_a = kernel.include(at_a, (query - points[a, column]) * by_a)
            at_b = kernel.include(at_b, (query - points[b, column]) * by_b)
            at_c = kernel.include(at_c, (query - points[c, column]) * by_c)
            at_d = kernel.include(at_d, (query - points[d, column]) * by_d)
        place = row * WIDTH
        store(terms, place, at_a)
        store(terms, place + WIDTH, at_b)
        store(terms, place + 2 * WIDTH, at_c)
        store(terms, place + 3 * WIDTH, at_d)
    for column in range(job.n_numbers, points.shape[1]):
        query, cost = load(group.points, column * WIDTH), load(group.factors, column * WIDTH)
        for row in range(size):
            differs = abs(query - points[row, column]) > 0.5
            store(terms, row * WIDTH, kernel.discount(load(terms, row * WIDTH), differs, cost))


@inlined
def _holds_own(group: Queries, start: int, stop: int) -> int:
    own_rows = load(group.own_rows, 0)
    return bits((own_rows >= start) & (own_rows < stop))


@inlined
def _add_rows(kernel: Any, job: Job, group: Queries, box: int, scratch: Scratch) -> None:
    sources, terms, spare = job.sources, scratch.terms, scratch.points
    for start in range(job.boxes.spans[box, 0], job.boxes.spans[box, 1], BLOCK):
        size = min(BLOCK, job.boxes.spans[box, 1] - start)
        points = spare if is_fetched(sources, start, size, spare) else sources.points[start:]
        _write_terms(kernel, job, points, group, start, size, terms)
        if _holds_own(group, start, start + size):
            for lane in range(WIDTH):
                if 0 <= group.own_rows[lane] - start < size:
                    terms[group.own_rows[lane] - start, lane] = kernel.absent
        depths = filled(np.inf)
        for row in range(size):
            depths = minimum(kernel.depth(load(terms, row * WIDTH)), depths)
        shifts = _lower_shifts(group, scratch, depths)
        for target in range(sources.weights.shape[1]):
            sums = filled(0.0)
            for row in range(size):
                term = load(terms, row * WIDTH)
                if target == 0:
                    term = kernel.value(term, shifts)
                    store(terms, row * WIDTH, term)
                weight = sources.weights[np.uint64((start + row) * sources.stride), target]
                sums = multiply_add(term, weight, sums)
            add_to(group.sums, target, sums)
        job.extras.add_block(sources, points, group, start, size, terms)


@inlined
def _bounds(
    kernel: Any, job: Job, group: Queries, box: int, scratch: Scratch
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the kernel's least and greatest height in a box, and the shift for its series."""
    boxes = job.boxes
    near = far = kernel.neutral()
    for column in range(job.n_numbers, len(group.points)):
        query, cost = load(group.points, column * WIDTH), load(group.factors, column * WIDTH)
        below, above = query - boxes.highs[box, column], boxes.lows[box, column] - query
        near = kernel.discount(near, maximum(below, above) > 0.5, cost)
        far = kernel.discount(far, minimum(below, above) < -0.5, cost)
    for column in range(job.n_numbers):
        low, high = gap_range(boxes, group, box, column)
        highest, lowest = kernel.extremes(low, high)
        near, far = kernel.include(near, highest), kernel.include(far, lowest)
    shifts = _lower_shifts(group, scratch, kernel.depth(far))
    # Capped, the greatest height is still too great for the box to be settled.
    capped = minimum(shifts, kernel.depth(near) + 900.0)
    return kernel.value(far, shifts), kernel.value(near, capped), capped


@inlined
def _misfit(kernel: Any, boxes: Boxes, group: Queries, box: int) -> Lanes:
    growth = square = filled(0.0)
    for column in range(len(group.points)):
        low, high = gap_range(boxes, group, box, column)
        misfit, gap = kernel.misfit(low, high), kernel.extremes(low, high)[0]
        growth, square = multiply_add(growth, misfit, growth + misfit), square + gap * gap
    if not len(boxes.sharpness):
        return growth
    return sharpness_misfit(growth, square, boxes.sharpness[box, 1] / boxes.sharpness[box, 0])


@inlined
def _write_sides(
    kernel: Any, job: Job, group: Queries, box: int, sharpness: float, heights: FloatArray
) -> Lanes:
    """Write the kernel along each side of a box, and return the shift that their product has."""
    n_columns, shift = len(group.points), filled(0.0)
    for column in range(n_columns):
        center, radius = center_and_radius(job.boxes, box, column)
        factor = load(group.factors, column * WIDTH) * sharpness
        middle = (load(group.points, column * WIDTH) - center) * factor
        side = heights[MOST_COLUMNS - n_columns + column]
        shift = shift + write_heights(kernel, job.series.nodes, middle, factor * radius, side)
    return shift


@inlined
def _add_series(
    kernel: Any,
    job: Job,
    group: Queries,
    box: int,
    scratch: Scratch,
    is_flat: Lanes,
    shift: Lanes,
) -> None:
    """Add a box by its series, except in the flat lanes, a plane at a time."""
    expansions = job.series.weights[job.series.slots[box]]
    nodes, heights = job.series.nodes, scratch.heights
    scale, has_sharpness = filled(0.0), len(job.boxes.sharpness) > 0
    for plane in range(expansions.shape[1]):
        if has_sharpness or plane == 0:
            sharpness = 1.0
            if has_sharpness:
                center, radius = squared_sharpness(job.boxes, box)
                sharpness = np.sqrt(center + radius * nodes[plane])
            scale = exp2(shift - _write_sides(kernel, job, group, box, sharpness, heights))
            job.extras.write_sides(job, group, box, heights)
        job.extras.add_plane(expansions, plane, group, scratch, is_flat, scale)


@inlined
def _settle(kernel: Any, job: Job, group: Queries, box: int, scratch: Scratch) -> bool:
    """Add a whole box to the sums, if that can be done within its allowance."""
    boxes = job.boxes
    least, most, shift = _bounds(kernel, job, group, box, scratch)
    known = maximum(load(group.sums, 0), load(scratch.foothold, 0))
    allowance = multiply_add(known, 1.0 / boxes.weights[0, 0], least) * job.tolerance
    unsettled, stretch = job.extras.errors(boxes, group, box, least, most)
    is_flat = unsettled <= allowance
    if bits(is_flat) != _ALL:
        if job.series.slots[box] < 0:
            return False
        misfit = multiply_add(_misfit(kernel, boxes, group, box), stretch, _SERIES_ROUNDING)
        is_smooth = most * misfit <= allowance
        if bits(is_flat | is_smooth) != _ALL:
            return False
        is_flat = where(is_smooth, 0.0, 1.0) > 0.0
        _add_series(kernel, job, group, box, scratch, is_flat, shift)
    for target in range(boxes.weights.shape[1]):
        add_to(group.sums, target, where(is_flat, least * boxes.weights[box, target], 0.0))
    return True


@inlined
def _needs_closer_look(kernel: Any, job: Job, group: Queries, leaf: int, scratch: Scratch) -> bool:
    """Raise the foothold by a leaf's bound. Return whether its rows would give a far better one."""
    if _holds_own(group, job.boxes.spans[leaf, 0], job.boxes.spans[leaf, 1]):
        return True
    least, most, _ = _bounds(kernel, job, group, leaf, scratch)
    raised = maximum(least * job.boxes.weights[leaf, 0], load(scratch.foothold, 0))
    store(scratch.foothold, 0, raised)
    return bits((load(group.homes, 0) == leaf) & (most > least * 1024.0)) != 0


@inlined
def _open(boxes: Boxes, box: int, home_row: int, stack: IntArray, size: int) -> int:
    """Stack a box's children, so that those nearest the home row come off first."""
    left, right = boxes.children[box, 0], boxes.children[box, 1] - 1
    while left <= right:
        if home_row - boxes.spans[left, 1] >= boxes.spans[right, 0] - home_row:
            stack[size], left = left, left + 1
        else:
            stack[size], right = right, right - 1
        size += 1
    return size


@compiled
def sum_kernels(kernel: Any, job: Job, queries: Queries, scratch: Scratch) -> None:
    """Write each query's sums."""
    boxes, stack = job.boxes, scratch.stack
    for at in range(len(queries.homes)):
        homes, sums = queries.homes[at], queries.sums[at]
        group = Queries(
            queries.points[at],
            queries.factors[at],
            homes,
            queries.own_rows[at],
            sums,
            queries.shifts[at],
        )
        store(scratch.foothold, 0, filled(boxes.weights[0, 0]))
        # The home leaves are visited first, only to find a lower bound on each sum.
        scouts = WIDTH if len(boxes.spans) > 1 else 0
        stack[0], size = 0, 1
        while size:
            is_scouting = scouts > 0
            if is_scouting:
                scouts -= 1
                box = homes[scouts]
                if scouts and box == homes[scouts - 1]:
                    continue
                if not _needs_closer_look(kernel, job, group, box, scratch):
                    continue
            else:
                size -= 1
                box = stack[size]
                is_whole = not _holds_own(group, boxes.spans[box, 0], boxes.spans[box, 1])
                if is_whole and _settle(kernel, job, group, box, scratch):
                    continue
                if boxes.children[box, 0] < boxes.children[box, 1]:
                    size = _open(boxes, box, boxes.spans[homes[WIDTH // 2], 0], stack, size)
                    continue
            _add_rows(kernel, job, group, box, scratch)
            if is_scouting:
                store(scratch.foothold, 0, maximum(load(sums, 0), load(scratch.foothold, 0)))
                for place in range(0, sums.size, WIDTH):
                    store(sums, place, filled(0.0))
