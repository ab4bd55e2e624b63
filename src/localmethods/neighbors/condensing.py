"""Chooses few sites on which kNN still gets the others right: Hart's rule, and Angiulli's."""

import threading
from functools import cached_property

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray, frozen, is_finite, thinned
from localmethods.engine.condensing import Guard, Offers, keep_by_passes, keep_in_turn, take_offers
from localmethods.engine.metrics import distances_to_boxes
from localmethods.engine.threads import report, run_chunks
from localmethods.engine.votes import tie_slack
from localmethods.search.distances import Distance
from localmethods.search.kd_tree import KDTree
from localmethods.search.searcher import Searcher
from localmethods.search.supplied import Opaque

_FEWEST_CANDIDATES = 32
_OPENING_SITES = 2000
_MEDOID_SITES = 200
_MANY_SITES = 20_000
_FEW_ADDED = 4096
_RUN = 512
_NO_SITE = 2**63 - 1


def _just_past(distances: FloatArray, rounding: FloatArray) -> FloatArray:
    return np.asarray(distances + 3 * tie_slack(distances, rounding))


class Store:
    """The prototypes so far, and every site's nearest among them.

    Parameters
    ----------
    points : ndarray of shape (n_sites, n_columns)
    distance : Distance
    codes, rounding : ndarray of shape (n_sites,)
        Each site's class, and the error that its distances may have.
    k, threads : int
    """

    def __init__(
        self,
        points: FloatArray,
        distance: Distance,
        codes: IntArray,
        rounding: FloatArray,
        k: int,
        threads: int,
    ) -> None:
        self._points, self._distance, self._threads = points, distance, threads
        self._has_boxes = (
            len(points) > _MANY_SITES and not isinstance(distance, Opaque) and is_finite(points)
        )
        shape = len(points), k
        self._guard = Guard(np.full(shape, np.inf), np.full(shape, -1), codes, rounding)
        self._is_kept, self._is_settled = np.zeros((2, len(points)), bool)

    def _searcher(self, sites: IntArray) -> Searcher:
        return Searcher(
            self._points[sites], self._distance.restricted(sites), "auto", self._threads
        )

    def _add(self, added: IntArray) -> IntArray:
        """Make these sites prototypes, and return those that are then neither kept nor settled."""
        guard, searcher = self._guard, self._searcher(added)
        self._is_kept[added] = True
        length = guard.distances.shape[1]
        # Where the old prototypes are few or far off, many new ones would lie within them.
        are_many = len(added) > max(length, np.count_nonzero(self._is_kept) / 4)

        asked = self._within_reach(added)

        def work(some: IntArray, batch: FloatArray) -> None:
            reach = guard.distances[sites := asked[some], -1]
            if are_many or (len(added) > length and (reach == np.inf).any()):
                kth = searcher.nearest(batch, length, settles_ties=False)[0][:, -1]
                reach = np.minimum(reach, _just_past(kth, guard.rounding[sites]))
            for part, found in searcher.within(batch, reach):
                offers = Offers(
                    sites[part].astype(np.intp), found.starts, added[found.rows], found.distances
                )
                take_offers(guard, offers, self._is_settled)

        searcher.for_each_batch(
            self._points.take(asked, axis=0), work, 16 * length, self._threads, label=""
        )
        report("Condensing", int(self._is_settled.sum()), len(self._points))
        return np.flatnonzero(~(self._is_kept | self._is_settled))

    @cached_property
    def _runs(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """Runs of sites that lie together, the box around each, and a bound on its sites' reach."""
        order = KDTree(
            self._points, self._distance.metric, self._threads, has_leaves=False
        ).tree.rows
        runs = order.take(np.arange(len(order) + -len(order) % _RUN), mode="clip").reshape(-1, _RUN)
        points, firsts = self._points.take(order, axis=0), np.arange(0, len(order), _RUN)
        ends = [way.reduceat(points, firsts) for way in (np.minimum, np.maximum)]
        return runs, np.stack(ends, axis=1).astype(np.float64), np.full(len(runs), np.inf)

    def _within_reach(self, added: IntArray) -> IntArray:
        """Return the sites whose lists these could enter. Late rounds touch few."""
        distance, n_sites = self._distance, len(self._points)
        if not self._has_boxes or len(added) > _FEW_ADDED:
            return np.arange(n_sites)
        runs, boxes, reaches = self._runs
        gaps, lock = np.full(len(runs), np.inf), threading.Lock()

        def measure(some: slice) -> None:
            points = frozen(self._points[added[some]].astype(np.float64))
            found = np.empty((len(points), len(runs)))
            distances_to_boxes(distance.metric, boxes, points, np.empty(boxes.shape[2]), found)
            with lock:
                np.minimum(gaps, found.min(axis=0), out=gaps)

        run_chunks(measure, len(added), self._threads, 16, 64)
        gaps = distance.finish(gaps * (1 - 1e-9))
        near = np.flatnonzero(gaps <= reaches)
        reaches[near] = self._guard.distances[:, -1][runs[near]].max(axis=1)
        is_asked = np.zeros(n_sites, bool)
        is_asked[runs[gaps <= reaches]] = True
        return np.flatnonzero(is_asked)

    def hart(self, seed: int) -> IntArray:
        """Return the sites kept by visiting them in a shuffled order until a pass adds none."""
        turns = np.random.default_rng(seed).permutation(len(self._points))
        failing: IntArray = np.arange(len(turns))
        if not isinstance(self._distance, Opaque):
            kept = self._opening(np.argsort(turns)[:_OPENING_SITES])
            if len(turns) <= _OPENING_SITES:
                return np.sort(kept)
            failing = self._add(kept)
        while len(failing):
            size = max(_FEWEST_CANDIDATES, int(np.count_nonzero(self._is_kept)))
            failing = self._add(self._in_turn(failing[np.argsort(turns[failing])[:size]]))
        return np.flatnonzero(self._is_kept)

    def _opening(self, sites: IntArray) -> IntArray:
        """Return what Hart's rule keeps of some sites. For so few, an index would not repay."""
        guard, distance = Guard._make(each[sites] for each in self._guard), self._distance
        points = frozen(self._points[sites].astype(np.float64, copy=False))
        kept, met = np.zeros((2, len(sites)), np.int64)
        guard = guard._replace(rounding=guard.rounding / distance.unit)
        metric = distance.metric_for(points)
        return sites[kept[: keep_by_passes(guard, metric, distance.power, points, kept, met)]]

    def _in_turn(self, sites: IntArray) -> IntArray:
        """Return those of some unsettled sites that are still unsettled when their turn comes."""
        guard = Guard._make(each[sites] for each in self._guard)
        is_kept = np.zeros(len(sites), bool)
        # Here the lists name old prototypes by their places after these sites.
        old, places = np.unique(guard.prototypes, return_inverse=True)
        guard = guard._replace(
            prototypes=np.where(
                guard.prototypes < 0, -1, len(sites) + places.reshape(len(sites), -1)
            ),
            codes=np.append(guard.codes, self._guard.codes[old]),
        )
        # Those kept from one part draw in the reach of the next, which would else meet very many.
        start, length = 0, guard.distances.shape[1]
        while start < len(sites):
            turns = np.arange(start, min(max(2 * start, _OPENING_SITES), len(sites)))
            kept, reach = np.flatnonzero(is_kept), guard.distances[turns, -1]
            queries = self._points[sites[turns]].astype(np.float64, copy=False)
            if len(kept) >= length:
                kth = self._searcher(sites[kept]).all_nearest(queries, length, self._threads)[0]
                reach = np.minimum(reach, _just_past(kth[:, -1], guard.rounding[turns]))
            others, start = np.append(kept, turns), turns[-1] + 1
            for part, found in self._searcher(sites[others]).within(queries, reach):
                offers = Offers(turns[part], found.starts, others[found.rows], found.distances)
                keep_in_turn(guard, offers, is_kept)
        return sites[is_kept]

    def fcnn(self) -> IntArray:
        """Return the sites kept by adding, for each prototype, the nearest that it gets wrong."""
        codes = self._guard.codes
        failing = self._add(np.array([self._medoid(codes == code) for code in np.unique(codes)]))
        while len(failing):
            nearest = self._guard.prototypes[failing, 0]
            # In single precision, rounding cannot choose between equally near sites.
            gaps = self._guard.distances[failing, 0]
            ranks = (gaps / (gaps.max() or 1.0)).astype(np.float32).view(np.int32)
            best = np.full(len(codes), _NO_SITE)
            np.minimum.at(best, nearest, ranks.astype(np.int64) << 32 | failing)
            failing = self._add(np.sort(best[best < _NO_SITE] & 0xFFFFFFFF))
        return np.flatnonzero(self._is_kept)

    def _medoid(self, is_member: BoolArray) -> int:
        sites = thinned(np.flatnonzero(is_member), _MEDOID_SITES)
        totals = (
            self._searcher(sites).everything(self._points[sites].astype(np.float64)).sum(axis=1)
        )
        return int(sites[np.argmax(totals <= totals.min() * (1 + 1e-9))])
