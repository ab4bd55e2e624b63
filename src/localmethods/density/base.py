"""What every density estimator does alike: read rows, answer queries, and return tables."""

from abc import ABCMeta, abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from localmethods.arrays import FloatArray, is_finite
from localmethods.decisions.estimator import Estimator
from localmethods.density.pilot import ShardedObservations
from localmethods.engine.threads import thread_count
from localmethods.records import Record
from localmethods.shards.lazy import takes_shards
from localmethods.shards.reading import Purpose, read_shards
from localmethods.shards.sources import Raw, is_sharded
from localmethods.tables.frames import Table, make_frame
from localmethods.tables.observations import Observations, read_observations, refuse_categories
from localmethods.tables.schema import Schema
from localmethods.tables.stored import describe_schema, read_schema

MOST_VALUES = 2**29
"""The most numbers that `sample` returns: 4 GiB of them."""


class Density(DensityMixin, Estimator, metaclass=ABCMeta):  # type: ignore[misc]
    """A density over columns of numbers or times. A time counts in seconds."""

    n_jobs: Any

    @abstractmethod
    def _learn(self, rows: Observations) -> None:
        """Fit to rows that may have gaps, and whose cells may be the user's own array."""

    @abstractmethod
    def _log_density(self, cells: FloatArray) -> FloatArray:
        """Return the log density at finite cells."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, counts: Any = None) -> Self:
        """Estimate the density of the rows. Those with a gap are left out, with a warning.

        Parameters
        ----------
        X : table of shape (n_rows,) or (n_rows, n_columns)
            An array, series, data frame or list, of numbers or times. A Dask collection or a
            large memory-mapped array stays where it is.
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional
            Relative importance. Zero drops the row.
        counts : array-like of shape (n_rows,), optional
            Whole numbers. The result is that of repeating each row so many times.
        """
        self._forget()
        rows: Observations
        if is_sharded(X, self._obstacle()):
            shards = read_shards(Raw(X, None, sample_weight, counts), Purpose(drops_gaps=True))
            refuse_categories(shards.heading.schema)
            rows = ShardedObservations.of(shards, thread_count(self.n_jobs))
            is_flat = shards.heading.is_flat
        else:
            table = Table(X)
            rows = read_observations(table, sample_weight, counts, thread_count(self.n_jobs))
            is_flat = table.is_flat
        self._learn(rows)
        self._adopt_schema(rows.schema, is_flat)
        return self

    def _obstacle(self) -> str:
        """Return what keeps the table from staying in shards, if anything does."""
        return ""

    def _adopt_schema(self, schema: Schema, is_flat: bool) -> None:
        self._schema, self._is_flat = schema, is_flat
        self._adopt_columns(schema)

    def _describe_columns(self) -> dict[str, Any]:
        return describe_schema(self._schema) | {"is_flat": self._is_flat}

    def _read_columns(self, table: Record) -> Schema:
        self._adopt_schema(read_schema(table), table.get("is_flat", bool))
        refuse_categories(self._schema)
        return self._schema

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _answer(self, X: Any, answer: Any, may_be_infinite: bool = False) -> FloatArray:
        """Return ``answer(cells)`` for the complete queries, and NaN for the others."""
        self._check_fitted()
        cells = self._schema.encode(X, type(self).__name__, may_be_infinite)
        cells = cells.astype(np.float64, copy=False)
        if len(cells) and is_finite(cells):
            return np.asarray(answer(cells))
        result, is_complete = np.full(len(cells), np.nan), ~np.isnan(cells).any(axis=1)
        if is_complete.any():
            result[is_complete] = answer(cells[is_complete])
        return result

    @takes_shards
    def logpdf(self, X: Any) -> FloatArray:
        """Return the log of the density at each row of X, or NaN for a row with a gap."""
        return self._answer(X, self._log_density)

    @takes_shards
    def pdf(self, X: Any) -> FloatArray:
        """Return the density at each row of X, or NaN for a row with a gap."""
        logs = self.logpdf(X)
        with np.errstate(over="ignore"):
            return np.exp(logs, out=logs)

    def score_samples(self, X: Any) -> FloatArray:
        """Return `logpdf`, under scikit-learn's name."""
        return self.logpdf(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the total log density of the complete rows of X."""
        return float(np.nansum(np.asarray(self.logpdf(X))))

    def _uniforms(self, n_samples: Any, random_state: Any) -> FloatArray:
        """Return one number in (0, 1) to pick each sample's source, and one for each column."""
        self._check_fitted()
        if isinstance(n_samples, bool) or not isinstance(n_samples, Integral) or n_samples < 0:
            raise ValueError(f"n_samples must be a whole number, 0 or more; got {n_samples!r}.")
        if int(n_samples) * self.n_features_in_ > MOST_VALUES:
            raise ValueError(
                f"{n_samples:,} samples are too many for memory; the limit is {MOST_VALUES:,} "
                "values. Draw them in batches."
            )
        is_legacy = isinstance(random_state, np.random.RandomState)
        random = random_state if is_legacy else np.random.default_rng(random_state)
        uniforms = random.random((int(n_samples), 1 + self.n_features_in_))
        return np.maximum(uniforms, 2.0**-54, out=uniforms)

    def _as_given(self, cells: FloatArray) -> Any:
        """Return points in the form of the training rows: flat, a matrix or a frame."""
        schema = self._schema
        pairs = zip(schema.columns, cells.T, strict=True)
        columns = [column.between(np.ascontiguousarray(values)) for column, values in pairs]
        if self._is_flat:
            return columns[0]
        if schema.is_named:
            frame = make_frame(
                dict(zip(map(str, schema.names), columns, strict=True)), schema.library
            )
            if schema.library is not None and schema.library.is_pandas_like():
                frame.columns = schema.names
            return frame
        is_alike = len({column.dtype for column in columns}) == 1
        return np.column_stack(columns if is_alike else [each.astype(object) for each in columns])
