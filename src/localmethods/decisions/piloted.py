"""How a kernel method gets its rows: all of them, or a pilot beside a table in shards."""

from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np

from localmethods.decisions.estimator import Estimator
from localmethods.engine.threads import thread_count
from localmethods.records import Record
from localmethods.shards.reading import Purpose, read_shards
from localmethods.shards.sources import Raw, is_mapped, is_sharded
from localmethods.shards.table import ShardedTable
from localmethods.tables.arranging import Block, Heading, arrange, read_block
from localmethods.tables.frames import Table
from localmethods.tables.stored import describe_rows, read_rows


class Piloted(Estimator, metaclass=ABCMeta):
    """``_rows`` are the training rows, or if there is a ``_table``, a sample of it."""

    n_jobs: Any
    _has_classes: bool

    @abstractmethod
    def _start(self, state: Record | None) -> None:
        """Fit to the rows, with the settings that were saved if there are any."""

    def _obstacle(self) -> str:
        """Return what keeps the table from staying in shards, if anything does."""
        return ""

    def _fit(self, given: Raw) -> None:
        self._forget()
        self._need_target(given.y)
        categorical, has_classes = getattr(self, "categorical", None), self._has_classes
        kinds = {"has_classes": has_classes, "drops_gaps": not has_classes}
        if is_sharded(given.X, self._obstacle()):
            self._take_shards(read_shards(given, Purpose(categorical, True, **kinds)))
        else:
            extras = given.sample_weight, given.counts, categorical
            self._take(*read_block(Table(given.X), given.y, *extras, **kinds), None)
        self._begin(None)

    def _take_shards(self, table: ShardedTable) -> None:
        self._take(table.heading, table.pilot(has_extremes=True), table)

    def _take(self, heading: Heading, block: Block, table: ShardedTable | None) -> None:
        self._threads, self._table = thread_count(self.n_jobs), table
        self._training = arrange(heading, block, self._threads)
        self._rows = self._training.rows

    def _begin(self, state: Record | None) -> None:
        self._start(state)
        self._adopt_columns(self._training.heading.schema)

    @property
    def _is_sample(self) -> bool:
        return self._table is not None and not self._table.is_small

    def _state(self) -> dict[str, Any]:
        block = self._table.streamed() if self._table else self._training.block()
        return {"table": describe_rows(self._training.heading, block)}

    def _restore(self, state: Record) -> None:
        heading, block = read_rows(state.part("table"), self._has_classes)
        if not self._has_classes and np.isnan(block.cells.min()):
            raise state.fault("table/cells")
        if is_mapped(block.cells) and not self._obstacle():
            self._take_shards(ShardedTable.of_mapped(heading, block))
        else:
            self._take(heading, block, None)
        self._begin(state)
