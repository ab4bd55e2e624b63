"""The scan for wide data: float32 lower bounds rule rows out, and the rest are measured in full.

Each point has a *sketch*, made of stages: some coordinates, then the length of all that follow.
With x·q summed over the coordinates so far, and r and s the two lengths,

    |x − q|² / 2  ≥  |x|² / 2 + |q|² / 2 − x·q − r s.

The sums are a matrix product, kept in registers for a group of queries against a panel of rows.
It stops at the first stage where no pair can be within reach.
"""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray, IntArray
from localmethods.engine.jit import compiled, inlined
from localmethods.engine.lanes import (
    SINGLE_WIDTH,
    Lanes,
    bits,
    load,
    lowest_bit,
    multiply_add,
)
from localmethods.engine.offering import Meeting, offer_row

PANEL = 32
"""Rows whose sketches are stored side by side."""
GROUP = 6
"""Queries that share a pass. Their sums fill 12 of the 16 vector registers of AVX2."""
TILE = 16
"""Panels that every query meets before the next are read."""

_ROUNDING = 2.0**-24
_UNDERFLOW = 1e-30


class Sketches(NamedTuple):
    """The rows of an index, in an order that keeps neighbours together."""

    panels: FloatArray
    """Shape (panels, 1 + length, PANEL): −|x|² / 2, then the sketch. NaN past the last row."""
    stage_ends: IntArray
    """Where in a sketch each stage's remaining length stands."""
    rows: IntArray
    unit: float
    """Turns a squared distance into the sketches' units."""


class Probes(NamedTuple):
    """Queries, in the layout of `Sketches`, with scratch space."""

    groups: FloatArray
    """Shape (groups, 1 + length, GROUP)."""
    meeting: Meeting
    members: IntArray
    """The queries of the group in hand."""
    floors: FloatArray
    """What x·q + r s − |x|² / 2 must reach for a row to matter to each of them."""
    hits: IntArray


class Visits(NamedTuple):
    """Pairs of a cell and a query, with each cell's side by side."""

    starts: IntArray
    """Where each cell begins in the order of the rows."""
    cells: IntArray
    queries: IntArray
    group: FloatArray
    """Scratch space for the sketches of one group."""


@compiled
def write_sketches(
    coordinates: FloatArray, squares: FloatArray, stage_ends: IntArray, out: FloatArray
) -> None:
    """Lay out projected points, whose full squared lengths are ``squares``, as panels or groups."""
    width = out.shape[2]
    # Rounding the inputs and each of n sums errs by under (n + 4) u (|x|² + |q|²) in all.
    margin = 2 * (out.shape[1] + 8) * _ROUNDING
    for row in range(len(coordinates)):
        block, lane = row // width, row % width
        out[block, 0, lane] = _UNDERFLOW - 0.5 * squares[row] * (1 - margin)
        # The excess covers the float64 projection and a basis that is not quite orthonormal.
        remaining = squares[row] * (1 + 1e-9)
        start = 1
        for stage, end in enumerate(stage_ends):
            for at in range(start, end):
                value = coordinates[row, at - 1 - stage]
                out[block, at, lane] = value
                remaining -= value * value
            out[block, end, lane] = np.sqrt(max(remaining, 0.0))
            start = end + 1


@inlined
def _add_products(sums: Any, rows: Lanes, queries: FloatArray) -> Any:
    return (
        multiply_add(rows, queries[0], sums[0]),
        multiply_add(rows, queries[1], sums[1]),
        multiply_add(rows, queries[2], sums[2]),
        multiply_add(rows, queries[3], sums[3]),
        multiply_add(rows, queries[4], sums[4]),
        multiply_add(rows, queries[5], sums[5]),
    )


@inlined
def _may_matter(
    panel: FloatArray,
    lane: int,
    group: FloatArray,
    ends: IntArray,
    floors: FloatArray,
    hits: IntArray,
) -> bool:
    """Write, for each query of the group, the bits of the rows that no stage rules out."""
    start = load(panel, lane)
    sums = (start, start, start, start, start, start)
    at = 1
    for end in ends:
        while at < end:
            sums = _add_products(sums, load(panel, at * PANEL + lane), group[np.uint64(at)])
            at += 1
        a, b, c, d, e, f = _add_products(sums, load(panel, at * PANEL + lane), group[np.uint64(at)])
        at += 1
        a, b, c = a >= floors[0], b >= floors[1], c >= floors[2]
        d, e, f = d >= floors[3], e >= floors[4], f >= floors[5]
        if not bits(a | b | c | d | e | f):
            return False
    hits[0], hits[1], hits[2] = bits(a), bits(b), bits(c)
    hits[3], hits[4], hits[5] = bits(d), bits(e), bits(f)
    return True


@inlined
def _set_floor(probes: Probes, group: FloatArray, member: int, reach: float) -> None:
    probes.floors[member] = max(-group[0, member] - 0.5 * reach * (1 + 4 * _ROUNDING), -1e38)


@inlined
def _scan_span(
    sketches: Sketches,
    metric: Any,
    rule: Any,
    probes: Probes,
    group: FloatArray,
    size: int,
    span: tuple[int, int],
) -> int:
    """Meet the first ``size`` members of a group with a span of rows, and count those measured."""
    first, last = span
    hits, floors, measured = probes.hits, probes.floors, 0
    for member in range(GROUP):
        floors[member] = np.nan
        if member < size:
            _set_floor(probes, group, member, rule.reach(probes.members[member]) * sketches.unit)
    for start in range(first - first % SINGLE_WIDTH, last, SINGLE_WIDTH):
        panel = sketches.panels[np.uint64(start) // np.uint64(PANEL)]
        if not _may_matter(panel, start % PANEL, group, sketches.stage_ends, floors, hits):
            continue
        inside = (1 << min(last - start, SINGLE_WIDTH)) - (1 << max(first - start, 0))
        for member in range(size):
            query, pending = probes.members[member], hits[member] & inside
            while pending:
                row = sketches.rows[start + lowest_bit(pending)]
                pending &= pending - 1
                offer_row(probes.meeting, metric, rule, query, row)
                _set_floor(probes, group, member, rule.reach(query) * sketches.unit)
                measured += 1
    return measured


@compiled
def scan(
    sketches: Sketches, metric: Any, rule: Any, probes: Probes, own: IntArray, tiles: IntArray
) -> int:
    """Offer the rule every row within its reach, and return how many rows were measured.

    Each group meets its ``own`` tile first, which brings its reach in. Then all meet ``tiles``.
    """
    measured = 0
    for visit in range((len(tiles) + 1) * len(own)):
        turn, group = visit // len(own), visit % len(own)
        tile = tiles[turn - 1] if turn else own[group]
        if turn and tile == own[group]:
            continue
        first = tile * TILE * PANEL
        for member in range(GROUP):
            probes.members[member] = group * GROUP + member
        size = min(GROUP, len(probes.meeting.queries) - group * GROUP)
        span = first, min(first + TILE * PANEL, len(sketches.rows))
        measured += _scan_span(sketches, metric, rule, probes, probes.groups[group], size, span)
    return measured


@compiled
def scan_cells(sketches: Sketches, metric: Any, rule: Any, probes: Probes, visits: Visits) -> None:
    """Offer the rule every row within its reach in the cells that each query visits."""
    visit = 0
    while visit < len(visits.cells):
        cell, size = visits.cells[visit], 0
        while size < GROUP and visit < len(visits.cells) and visits.cells[visit] == cell:
            query = probes.members[size] = visits.queries[visit]
            source, lane = probes.groups[query // GROUP], np.uint64(query % GROUP)
            for at in range(len(source)):
                visits.group[at, np.uint64(size)] = source[at, lane]
            visit, size = visit + 1, size + 1
        span = visits.starts[cell], visits.starts[cell + 1]
        _scan_span(sketches, metric, rule, probes, visits.group, size, span)
