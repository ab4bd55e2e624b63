"""Runs steps of condensing and editing on the training rows of a classifier."""

from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray, BoolArray, FloatArray, IntArray
from localmethods.decisions.classes import ClassTarget
from localmethods.decisions.neighborhoods import Neighborhoods
from localmethods.engine.metrics import Numbers, Squares
from localmethods.engine.votes import tie_slack
from localmethods.neighbors.condensing import Store
from localmethods.neighbors.finding import Finder, Window
from localmethods.neighbors.voronoi import bordering
from localmethods.search.distances import ColumnDistance, Distance
from localmethods.search.embeddings import Mahalanobis
from localmethods.search.index import check_k
from localmethods.search.plans import Plan
from localmethods.tables.rows import Rows, Sample
from localmethods.tables.schema import listed, warn

CONDENSERS = ("hart", "fcnn", "voronoi")
EDITORS = ("wilson", "repeated", "tomek")
EDITING_K = 3


class Step(NamedTuple):
    """A method, and its k if that was given."""

    method: str
    k: int | None = None


def read_steps(prototypes: Any) -> list[Step]:
    """Read None, a method's name, a pair of a name and k, or a sequence of those."""

    def is_pair(item: Any) -> bool:
        return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Number)

    is_many = isinstance(prototypes, Sequence) and not (
        isinstance(prototypes, str) or is_pair(prototypes)
    )
    items = prototypes if is_many else [] if prototypes is None else [prototypes]
    steps = [Step(*item) if is_pair(item) else Step(item) for item in items]
    for method, k in steps:
        if not isinstance(method, str) or method not in CONDENSERS + EDITORS:
            raise ValueError(
                f"Unknown prototype method {method!r}. Condense by {listed(CONDENSERS)}, or edit "
                f"by {listed(EDITORS)}."
            )
        if k is not None:
            check_k(k, np.inf, "n_neighbors")
    return steps


class Reduction:
    """Some training rows, under a distance that was fitted to them all.

    Attributes
    ----------
    rows : Rows
    target : ClassTarget
    distance : Distance
    """

    def __init__(self, rows: Rows, target: ClassTarget, distance: Distance, threads: int) -> None:
        self.rows, self.target, self.distance, self._threads = rows, target, distance, threads

    def apply(self, step: Step, voters: int, seed: int) -> None:
        """Drop rows. Unless the step has its own k, condensing serves a vote of ``voters``."""
        if step.method == "voronoi":
            self._keep(self._bordering())
        elif step.method in CONDENSERS:
            self._condense(step.method, step.k or voters, seed)
        else:
            spared: list[Any] = []
            while self._edit(step, spared) and step.method == "repeated":
                pass
            if spared:
                warn(
                    f"Editing by {step.method!r} would remove the whole of class "
                    f"{listed(dict.fromkeys(spared))}, so those rows were kept."
                )

    def _keep(self, kept: AnyArray, are_single: bool = False) -> None:
        kept = np.arange(len(self.rows))[kept]
        counts = np.ones(len(kept)) if are_single else self.rows.counts[kept]
        self.rows, sites = self.rows.subset(Sample(kept, counts, self.rows.weights[kept]))
        self.target = self.target.of(self.rows, kept)
        self.distance = self.distance.restricted(sites)

    def _finder(self) -> Finder:
        return Finder(self.rows, self.distance, Plan(), self._threads)

    def _points(self) -> tuple[FloatArray, FloatArray]:
        """Return the sites' points, and the error that their distances may have."""
        points = self.distance.embed(self.rows.table.cells)
        rounding = self.distance.rounding(points, self.rows.table.moments.is_whole)
        return points, rounding.astype(np.float64)

    def _site_codes(self) -> IntArray:
        """Return each site's class, or −1 if it has several."""
        codes, starts = self.target.codes, self.rows.starts[:-1]
        low, high = np.minimum.reduceat(codes, starts), np.maximum.reduceat(codes, starts)
        return np.where(low == high, low.astype(np.intp), -1)

    def _by_row(self, values: AnyArray) -> AnyArray:
        return np.repeat(values, np.diff(self.rows.starts))

    def _condense(self, method: str, k: int, seed: int) -> None:
        """Let one row of its heaviest class stand for each site."""
        spokesmen = self.target.leading_rows(self.rows)
        points, rounding = self._points()
        codes = self.target.codes[spokesmen].astype(np.intp)
        store = Store(points, self.distance, codes, rounding, min(k, len(codes)), self._threads)
        self._keep(spokesmen[store.hart(seed) if method == "hart" else store.fcnn()], True)

    def _bordering(self) -> BoolArray:
        distance, metric = self.distance, self.distance.metric
        is_plain = isinstance(distance, ColumnDistance) and isinstance(metric.norm, Squares)
        if not (
            isinstance(distance, Mahalanobis) or (is_plain and isinstance(metric.columns, Numbers))
        ):
            raise ValueError(
                "Voronoi condensing needs the Euclidean or Mahalanobis distance, on numbers with "
                "no gaps. Use 'fcnn' or 'hart'."
            )
        points = self._points()[0].astype(np.float64)
        is_kept = bordering((points - points[0]) * metric.columns.factors, self._site_codes())
        is_kept[0] |= not is_kept.any()
        return self._by_row(is_kept)

    def _edit(self, step: Step, spared: list[Any]) -> bool:
        """Drop the noisy rows, but no whole class, and return whether there were any."""
        if self.rows.total < 2:
            return False
        is_noisy = self._linked() if step.method == "tomek" else self._outvoted(step.k or EDITING_K)
        codes, n_classes = self.target.codes, len(self.target.classes)
        is_lost = np.bincount(codes[~is_noisy], minlength=n_classes) == 0
        spared += self.target.classes[np.unique(codes[is_lost[codes]])].tolist()
        if (is_noisy := is_noisy & ~is_lost[codes]).any():
            self._keep(~is_noisy)
        return bool(is_noisy.any())

    def _outvoted(self, k: int) -> BoolArray:
        def answer(hoods: Neighborhoods) -> tuple[BoolArray]:
            totals = self.target.tally(hoods)
            own = totals[self.target.codes[hoods.own()], np.arange(len(hoods))]
            return (own < totals.max(axis=0) * (1 - 1e-9),)

        everyone, window = np.arange(len(self.rows)), Window(np.array([float(k)]))
        cells = self.rows.cells_of(everyone)
        (found,) = self._finder().collect(
            cells, window, answer, self._threads, everyone, label="Editing"
        )
        return found[:, 0]

    def _linked(self) -> BoolArray:
        """Return the rows that are each other's nearest, and differ in class (Tomek 1976)."""
        codes, is_single = self._site_codes(), self.rows.table.counts == 1
        is_linked, (points, rounding) = codes < 0, self._points()
        if len(points) > 1:
            searcher = self._finder().searcher
            gaps = searcher.all_nearest(points, 2, self._threads)[0][:, 1] * is_single
            reach = gaps + tie_slack(gaps, rounding)

            def work(sites: IntArray, batch: FloatArray) -> None:
                for part, found in searcher.within(batch, reach[sites]):
                    owners = np.repeat(sites[part], np.diff(found.starts))
                    is_mutual = found.distances <= reach[found.rows]
                    is_linked[owners[is_mutual & (codes[owners] != codes[found.rows])]] = True

            searcher.for_each_batch(points, work, 64, self._threads, "Editing")
        return self._by_row(is_linked)
