"""How the kNN and radius estimators are fitted to, and answer from, a table in shards."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from localmethods.arrays import FloatArray, thinned
from localmethods.decisions.classes import ClassTotals
from localmethods.neighbors import excerpts
from localmethods.neighbors.excerpts import Excerpts
from localmethods.neighbors.fitting import SelfTuning
from localmethods.neighbors.intervals import wide_k
from localmethods.neighbors.learned import Learned, Whole, describe_learned, read_learned
from localmethods.neighbors.tuning import auto_ks, choose, tuning_rows
from localmethods.records import Record
from localmethods.search.index import check_k
from localmethods.search.plans import Plan
from localmethods.search.sharded import UNSHARDED_METRICS
from localmethods.shards.reading import Purpose, read_shards
from localmethods.shards.sources import Raw, is_mapped, is_sharded
from localmethods.shards.table import ShardedTable, join_blocks, take_rows
from localmethods.tables.arranging import Block
from localmethods.tables.copies import has_copies
from localmethods.tables.frames import join_results, renumbered
from localmethods.tables.rows import Sample
from localmethods.tables.schema import Encoded
from localmethods.tables.stored import describe_rows, read_rows

_KEPT_ROWS = 3000
_FEWEST_SAMPLED = 300
_CALIBRATION_ROWS = 10_000
_TIE_DEPTH = 10
_CALIBRATED = ("_with_interval", "predict_set", "typicality")


class Sharding(SelfTuning):
    """With its table in shards, a model holds only a sample, and answers through `Excerpts`."""

    _excerpts: Excerpts | None = None

    def _obstacle(self) -> str:
        if getattr(self, "prototypes", None):
            return "prototypes"
        if getattr(self, "ties", "") == "random":
            return "ties='random'"
        return f"metric={self.metric!r}" * (self.metric in UNSHARDED_METRICS)

    def _fit(self, given: Raw) -> None:
        self._excerpts = None
        if not is_sharded(given.X, self._obstacle()):
            super()._fit(given)
            return
        self._check_settings(None)
        self._open_window()
        table = read_shards(given, Purpose(self.categorical, True, self._has_classes))
        pilot, plan = table.pilot(), self._plan
        self._plan = Plan()
        self._take(
            self._arranged(table.heading, pilot), self._whole_of(table, table.totals.columns)
        )
        self._learn()
        self._spread_over(table, pilot, self._learned, plan)
        if not table.is_small and self._choice.curve:
            self._tune_on_shards(pilot)

    def _whole_of(self, table: ShardedTable, columns: Any) -> Whole:
        totals = table.totals
        if not self._has_classes:
            return Whole(columns, [totals.targets.moments])
        return Whole(
            columns,
            [ClassTotals(table.class_shares(at), None) for at in range(len(totals.classes))],
        )

    def _spread_over(
        self, table: ShardedTable, sample: Block, learned: Learned, plan: Plan
    ) -> None:
        """Index the shards under what was learned, and keep only a few of a sample's rows."""
        geometry = learned.geometry
        whole = self._whole_of(
            table, table.summary(geometry.scale, geometry.metric, learned.ranking)
        )
        if self._has_classes and learned.whole:
            whole = whole._replace(targets=[each.totals for each in getattr(self, "_targets", ())])
        self._plan, self._sample = Plan(), sample
        few = take_rows(sample, thinned(np.arange(len(sample.cells)), _KEPT_ROWS))
        self._resume(self._arranged(table.heading, few), learned._replace(whole=whole))
        self._excerpts = Excerpts(
            table, self._space, whole.columns.moments.is_whole, plan, self._threads
        )
        self._held = [table.blocks, self._excerpts.searcher.shards]

    def _twin(self, block: Block) -> Self:
        """Return this model as one machine would hold it, if the table had only these rows."""
        assert self._excerpts is not None
        twin, table = copy.copy(self), self._excerpts.table
        twin._excerpts = None
        twin._resume(twin._arranged(table.heading, block, table.totals.columns), self._learned)
        twin._lazy = self._lazy
        return twin

    def _around_sample(
        self, pilot: Block, most: int, k: int, radius: float = 0.0
    ) -> tuple[Self, Sample]:
        """Return a twin that knows the neighbours of some of the pilot's rows, and those rows."""
        assert self._excerpts is not None
        table, twin = self._excerpts.table, self._twin(pilot)
        if table.is_small:
            return twin, twin._rows.sample(most)
        room = excerpts.MOST_CELLS // (k * pilot.cells.shape[1])
        sample = twin._rows.sample(min(most, max(room, _FEWEST_SAMPLED)))
        numbers, cells = twin._rows.numbers[sample.rows], twin._rows.cells_of(sample.rows)
        twin = self._twin(self._excerpts.around(cells, k, radius, are_own=True))
        twin._has_copies = has_copies(twin._rows, twin._training.targets)
        twin._window = twin._window._replace(drops_copies=twin._has_copies)
        order = np.argsort(twin._rows.numbers)
        rows = order[np.searchsorted(twin._rows.numbers[order], numbers)]
        return twin, Sample._make(each[np.argsort(rows)] for each in sample._replace(rows=rows))

    def _tune_on_shards(self, pilot: Block) -> None:
        """Choose the size and the decision again, for sampled queries among all the rows."""
        window, total = self._open_window(), self._rows.table.total
        sizes = np.empty(0) if self._is_tuned else self._given_sizes(total)
        k = (
            int(sizes[-1])
            if len(sizes) and not window.by_radius
            else int(auto_ks(self._rows, False)[-1])
        )
        twin, sample = self._around_sample(pilot, tuning_rows(total), k)
        window = twin._own_window(window)
        sizes = sizes if len(sizes) else twin._auto_sizes(sample, window)
        if window.by_radius or sizes[-1] > k:
            reach = (k, sizes[-1]) if window.by_radius else (int(sizes[-1]),)
            twin, sample = self._around_sample(pilot, tuning_rows(total), *reach)
        window, self._has_copies = window._replace(sizes=sizes), twin._has_copies
        self._settle(
            choose(twin._finder, window, sample, twin._trial(window, sample), self._threads)
        )

    def _reach(self) -> tuple[int, float]:
        """Return the k and the radius that take in a neighbourhood, and a usual one."""
        size = self._choice.size
        return (self._lazy.get("k", 1), size) if self._window.by_radius else (int(size), 0.0)

    def _calibrate(self) -> None:
        """Leave in `_lazy` all that comes from leaving sampled rows out."""
        if "scores" in self._lazy:
            return
        k, radius = self._reach()
        twin: Any
        twin, sample = self._around_sample(
            self._sample, _CALIBRATION_ROWS, 200 if radius else k, radius
        )
        if not self._excerpts or not self._excerpts.table.is_small:
            self._lazy["sample"] = sample
        nothing = Encoded(self._sample.cells[:0])
        twin.typicality(nothing)
        (twin.predict_set if self._has_classes else twin.predict_interval)(nothing, 0.01)
        self._lazy["scores"] = twin.loo_scores_

    def _answer_from_shards(
        self,
        source: Excerpts,
        method: Callable[..., Any],
        X: Any,
        others: list[Any],
        settings: dict[str, Any],
    ) -> Any:
        name, schema = method.__name__, source.table.heading.schema
        if X is None:
            self._need_every_row()
        if name in _CALIBRATED or (name == "kneighbors" and self._window.by_radius):
            self._calibrate()
        table = schema.table(X)
        cells, (k, radius) = schema.encode(table, type(self).__name__), self._reach()
        if name == "kneighbors":
            k = (others or [settings.get("n_neighbors")])[0] or k
            check_k(k, source.table.totals.columns.total, "n_neighbors")
        if name == "_with_interval" and np.isnan(cells).any():
            k = max(k, wide_k(*others))
        size = max(16, excerpts.MOST_CELLS // ((k + 64 * bool(radius) + 4) * cells.shape[1]))
        parts = []
        for start in range(0, max(len(cells), 1), size):
            batch = Encoded(cells[start : start + size], table.library)
            twin = self._twin_for(source, batch, k, radius, name == "predict" and self._has_classes)
            found = method(twin, batch, *others, **settings)
            parts.append(renumbered(found, start) if name == "explain" else found)
        return join_results(parts)

    def _twin_for(
        self, source: Excerpts, batch: Encoded, k: int, radius: float, settles_ties: bool
    ) -> Self:
        cells: FloatArray = self._space.ranking.apply(batch.cells)
        block = source.around(cells if len(cells) else self._rows.table.cells[:1], k, radius)
        twin: Any = self._twin(block)
        if settles_ties and len(tied := twin._tied(cells)):
            twin = self._twin(
                join_blocks([block, source.around(cells[tied], k, radius, _TIE_DEPTH)])
            )
        return twin  # type: ignore[no-any-return]

    def _need_every_row(self) -> None:
        """Raise if the rows that were kept cannot stand for new ones."""
        self._need_one_place()

    def _need_one_place(self) -> None:
        if self._excerpts is not None:
            raise NoScoresError(
                "That needs every training row in one place, and this table is in shards. "
                "loo_scores_ is measured on a sample."
            )

    def _state(self) -> dict[str, Any]:
        if self._excerpts is None:
            return super()._state()
        table, learned = self._excerpts.table, self._learned._replace(whole=None)
        return {"table": describe_rows(table.heading, table.streamed())} | describe_learned(
            learned, self._size_name
        )

    def _restore(self, state: Record) -> None:
        if self._obstacle() or not is_mapped(state.part("table").values.get("cells")):
            super()._restore(state)
            return
        self._check_settings(None)
        table = ShardedTable.of_mapped(*read_rows(state.part("table"), self._has_classes))
        learned = read_learned(
            state, table.heading, self._size_name, self.scale, self.metric_params
        )
        self._spread_over(table, table.pilot(), learned, self._plan)
        self._adopt_columns(table.heading.schema)


class NoScoresError(ValueError, AttributeError):
    """Raised by methods and by attributes alike, which ``hasattr`` must then find absent."""
