"""Finds the neighbourhoods of queries among the training rows, in batches and on threads."""

import math
import threading
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, IntArray, is_finite
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.engine.votes import SHAPES, Candidates, Cuts, VoteKernel, find_cuts, tie_slack
from localmethods.search.distances import Distance
from localmethods.search.plans import Plan, build_searcher
from localmethods.search.repeats import distinct_rows, repeats_often
from localmethods.search.searcher import Matches
from localmethods.tables.rows import Rows

KERNELS = {"distance": VoteKernel(1, -1), "peaked": VoteKernel(1, 2), **SHAPES}
TIES = ("share", "all", "random")

Answer = Callable[[Neighborhoods], tuple[AnyArray, ...]]
"""Gives arrays with an entry for each neighbourhood, or each query, along their first axis."""
Parts = Iterator[tuple[IntArray, Neighborhoods]]


class Window(NamedTuple):
    """Which rows vote, and how much. Each of the ascending ``sizes`` makes a neighbourhood."""

    sizes: FloatArray
    by_radius: bool = False
    weights: str = "uniform"
    ties: str = "share"
    seed: int = 0
    drops_copies: bool = False
    """Whether a row that is left out takes the rest of its site along."""

    def named_sizes(self) -> list[Any]:
        """Return the sizes as a user would write them."""
        return (self.sizes if self.by_radius else self.sizes.astype(int)).tolist()  # type: ignore[no-any-return]

    def at(self, size: float) -> "Window":
        """Return the window with this one size."""
        return self._replace(sizes=np.array([size], float))


class _Queries(NamedTuple):
    cells: FloatArray
    points: FloatArray
    rounding: FloatArray
    own_rows: IntArray | None

    def take(self, some: IntArray | slice) -> "_Queries":
        own_rows = None if self.own_rows is None else self.own_rows[some]
        return _Queries(self.cells[some], self.points[some], self.rounding[some], own_rows)


class Finder:
    """An index over the sites of the training rows."""

    def __init__(self, rows: Rows, distance: Distance, plan: Plan, threads: int) -> None:
        self.rows = rows
        self.distance = distance
        self.searcher = build_searcher(distance.embed(rows.table.cells), distance, plan, threads)
        self._least_count = float(rows.table.counts.min())
        self._is_whole = rows.table.moments.is_whole
        # On such a table a query may have thousands of voters, but queries repeat too.
        self._is_discrete = 2 * rows.n_sites <= len(rows) or rows.table.schema.is_category.any()

    def collect(
        self,
        cells: FloatArray,
        window: Window,
        answer: Answer,
        threads: int,
        own_rows: IntArray | None = None,
        width: int = 1,
        label: str = "Predicting",
    ) -> list[AnyArray]:
        """Return the answers for all queries, each of shape (n_queries, n_sizes, ...).

        With ``own_rows``, each query is that training row, and is left out of its own
        neighbourhood. ``width`` is about the number of values that an answer holds.
        """
        if not len(cells):
            return [each[:0] for each in self.collect(self.rows.table.cells[:1], window, answer, 1)]
        points = self.distance.embed(cells)
        results: list[AnyArray] = []
        lock = threading.Lock()
        n_sizes = len(window.sizes)
        may_repeat = own_rows is None and (self._is_discrete or repeats_often(cells))

        def work(positions: IntArray, batch: FloatArray) -> None:
            distinct: IntArray | slice = slice(None)
            copies = None
            if len(batch) > 16 and (may_repeat or (own_rows is None and not is_finite(batch))):
                distinct, copies = distinct_rows(cells[positions])
            own = None if own_rows is None else own_rows[positions]
            queries = self._queries(batch if points is cells else cells[positions], batch, own)
            answers = self._answers(queries.take(distinct), window, answer)
            with lock:
                if not results:
                    results.extend(np.empty((len(cells), *a.shape[1:]), a.dtype) for a in answers)
            for result, values in zip(results, answers, strict=True):
                result[positions] = values if copies is None else values[copies]

        listed = 64 if window.by_radius else int(window.sizes[-1])
        self.searcher.for_each_batch(
            points, work, 2 * listed + n_sizes * (8 + width), threads, label
        )
        return results

    def _queries(
        self, cells: FloatArray, points: FloatArray, own_rows: IntArray | None
    ) -> _Queries:
        rounding = self.distance.rounding(points, self._is_whole)
        return _Queries(cells.astype(np.float64, copy=False), points, rounding, own_rows)

    def _answers(self, queries: _Queries, window: Window, answer: Answer) -> list[AnyArray]:
        """Answer one batch, which may come in several parts."""
        n_queries, n_sizes = len(queries.points), len(window.sizes)
        if window.by_radius:
            parts = self._within(queries, np.full(n_queries, window.sizes[-1]), window)
        else:
            parts = self._nearest(queries, window)
        answers: list[AnyArray] = []
        for part, hoods in parts:
            if window.ties == "random" and n_sizes == 1:
                _draw_among_ties(hoods, window.seed)
            found = [a.reshape(len(part), len(a) // len(part), *a.shape[1:]) for a in answer(hoods)]
            if len(part) == n_queries:
                return found
            answers = answers or [np.empty((n_queries, *a.shape[1:]), a.dtype) for a in found]
            for whole, values in zip(answers, found, strict=True):
                whole[part] = values
        return answers

    def _nearest(self, queries: _Queries, window: Window) -> Parts:
        """Search for one site more than can be needed. Where that one ties, finish by radius."""
        needed = math.ceil(window.sizes[-1] / self._least_count)
        length = min(needed + 1 + (queries.own_rows is not None), self.rows.n_sites)
        distances, sites = self.searcher.nearest(queries.points, length, settles_ties=False)
        hoods = self._cut(queries, _as_matches(distances, sites), window)
        widest = slice(len(window.sizes) - 1, None, len(window.sizes))
        is_open = (hoods.cuts.ends[widest] == hoods.found.starts[1:]) & (length < self.rows.n_sites)
        closed = np.flatnonzero(~is_open)
        if len(closed) == len(is_open):
            yield closed, hoods
            return
        if len(closed):
            matches = _as_matches(distances[closed], sites[closed])
            yield closed, self._cut(queries.take(closed), matches, window)
        tied = np.flatnonzero(is_open)
        radii = _past(hoods.cuts.widths[widest][tied], queries.rounding[tied])
        for part, wider in self._within(queries.take(tied), radii, window):
            yield tied[part], wider

    def _within(self, queries: _Queries, radii: FloatArray, window: Window) -> Parts:
        look_beyond = not window.by_radius and KERNELS[window.weights].outer > 0
        for part, matches in self.searcher.within(queries.points, radii, look_beyond):
            yield np.arange(part.start, part.stop), self._cut(queries.take(part), matches, window)

    def _widen(self, window: Window, hoods: Neighborhoods, some: IntArray) -> Parts:
        owners = some // hoods.n_sizes
        own_rows = None if hoods.own_rows is None else hoods.own_rows[owners]
        cells = hoods.cells[owners]
        queries = self._queries(cells, self.distance.embed(cells), own_rows)
        radii = _past(hoods.cuts.widths[some], queries.rounding)
        beyond = np.concatenate(
            [each.beyond for _, each in self.searcher.within(queries.points, radii, True)]
        )
        more = np.flatnonzero(beyond < np.inf)
        queries = queries.take(more)
        every_match = Window(np.array([np.inf]), by_radius=True, drops_copies=window.drops_copies)
        radii = _past(beyond[more], queries.rounding)
        for part, wider in self._within(queries, radii, every_match):
            yield some[more[part]], wider

    def _cut(self, queries: _Queries, matches: Matches, window: Window) -> Neighborhoods:
        n_queries = len(queries.points)
        own = (
            np.full(n_queries, -1)
            if queries.own_rows is None
            else self.rows.sites_of(queries.own_rows)
        )
        left_out = self.rows.table.counts[own] if window.drops_copies else np.ones(n_queries)
        found = Candidates(*matches, queries.rounding, own, left_out, np.ones(len(matches.rows)))
        n_hoods = n_queries * len(window.sizes)
        positions, numbers = np.empty((3, n_hoods), np.int64), np.empty((5, n_hoods))
        cuts = Cuts._make([*positions, *numbers, KERNELS[window.weights]])
        find_cuts(
            found,
            self.rows.table.counts,
            window.sizes,
            window.by_radius,
            window.ties == "all",
            cuts,
        )
        return Neighborhoods(
            self.rows, queries.cells, queries.own_rows, found, cuts, partial(self._widen, window)
        )


def _draw_among_ties(hoods: Neighborhoods, seed: int) -> None:
    """Give whole votes to a random few of the tied rows, in place of a share to each."""
    found, cuts = hoods.found, hoods.cuts
    for hood in np.flatnonzero(cuts.portions < 1):
        entries = np.arange(cuts.ties[hood], cuts.ends[hood])
        entries = entries[np.argsort(found.sites[entries])]
        sites = found.sites[entries]
        is_own = sites == found.own[hood]
        counts = hoods.rows.table.counts[sites] - is_own
        ends = np.cumsum(counts).astype(np.int64)
        # The seed comes from who is near, which neither the batch nor the units can change.
        members = np.sort(found.sites[cuts.begins[hood] : cuts.ends[hood]])
        generator = np.random.default_rng([seed, zlib.crc32(members.tobytes())])
        drawn = generator.choice(ends[-1], round(cuts.portions[hood] * ends[-1]), replace=False)
        draws = np.bincount(np.searchsorted(ends, drawn, side="right"), minlength=len(sites))
        found.presence[entries] = draws / np.maximum(counts, 1)
        if is_own.any():
            cuts.own_votes[hood] *= found.presence[entries[is_own][0]] / cuts.portions[hood]
        cuts.portions[hood] = 1.0


def _as_matches(distances: FloatArray, sites: IntArray) -> Matches:
    starts = np.arange(0, sites.size + 1, sites.shape[1])
    return Matches(starts, sites.ravel(), distances.ravel(), np.full(len(sites), np.inf))


def _past(distances: FloatArray, rounding: FloatArray) -> FloatArray:
    """Return radii that take in every distance equal to these up to rounding."""
    return distances + tie_slack(distances, rounding)  # type: ignore[no-any-return]
