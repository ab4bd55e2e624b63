"""`NaiveBayes`."""

from numbers import Real
from typing import Any

import numpy as np

from localmethods.arrays import BoolArray, FloatArray, IntArray
from localmethods.bandwidth.bins import edges_by_rule
from localmethods.bandwidth.lines import Line
from localmethods.bandwidth.selection import METHODS, select
from localmethods.bayes.base import BayesClassifier, Trial
from localmethods.bayes.marginals import Frequencies, Kernels, Known, Marginal, Normals
from localmethods.bayes.sharded import over_shards
from localmethods.bayes.widths import classifying_widths, tempered
from localmethods.decisions.explanation import free_name
from localmethods.density.settings import by_column, is_method, read_length
from localmethods.engine.threads import run_chunks
from localmethods.records import Record
from localmethods.shards.lazy import takes_shards
from localmethods.shards.places import Shards
from localmethods.sums.folds import Fold
from localmethods.sums.kernels import Kernel, KernelLike
from localmethods.tables.columns import Category
from localmethods.tables.copying import taken
from localmethods.tables.frames import make_frame
from localmethods.tables.observations import Observations, merged, part_of, times
from localmethods.tables.schema import listed

MARGINALS = ("kernel", "gaussian", "histogram")

_TRIAL_NUMBERS = 2**21
_PARTS = 4


class NaiveBayes(BayesClassifier):
    """Bayes's rule, with the columns taken as independent within each class.

    A missing value or an unseen category is skipped, in training and in a query.

    Parameters
    ----------
    marginal : {"kernel", "gaussian", "histogram"}, default="kernel"
        The density of a numeric column. Categories, ordered or not, take their smoothed shares.
    bandwidth : str, float, sequence or dict, default="auto"
        For "kernel". "auto" chooses by leave-one-out log loss. Any other method of
        `select_bandwidth` chooses for each class and column on its own.
    alpha : float, default=1
        Added to the count of each category, and of each bin, in each class.
    priors : "uniform", sequence or dict, optional
        By default each class's share of the rows.
    kernel : str, callable or Kernel, default="gaussian"
    loss : "zero_one", cost matrix or callable, default="zero_one"
        As for `KNNClassifier`: true classes are rows.
    categorical : list, optional
        Columns to treat as categories although they hold numbers.
    n_jobs : int, default=-1

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    bandwidth_ : ndarray of shape (n_classes, n_columns)
        NaN for a column that has no kernel.

    Examples
    --------
    >>> table = {"sky": ["sun", "sun", "rain", "rain"], "degrees": [25, 21, 12, None]}
    >>> model = NaiveBayes().fit(table, ["out", "out", "in", "in"])
    >>> model.predict_proba({"sky": "sun", "degrees": None})
    array([[0.25, 0.75]])
    """

    marginal: str
    bandwidth: Any
    alpha: float
    kernel: KernelLike
    _kernel: Kernel
    _marginals: dict[int, Marginal]

    def __init__(
        self,
        marginal: str = "kernel",
        bandwidth: Any = "auto",
        alpha: float = 1,
        priors: Any = None,
        *,
        kernel: KernelLike = "gaussian",
        loss: Any = "zero_one",
        categorical: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self._keep(locals())

    @property
    def _is_tuned(self) -> bool:
        return self.marginal == "kernel" and super()._is_tuned

    def _label_columns(self) -> BoolArray:
        schema = self._rows.table.schema
        return np.asarray(~schema.is_scalable | [isinstance(c, Category) for c in schema.columns])

    def _check_settings(self) -> None:
        if self.marginal not in MARGINALS:
            raise ValueError(f"Unknown marginal {self.marginal!r}. Use {listed(MARGINALS)}.")
        if is_method(self.bandwidth) and self.bandwidth not in METHODS:
            raise ValueError(
                f"Unknown bandwidth method {self.bandwidth!r}. Use {listed(METHODS, 10)}."
            )
        if not isinstance(self.alpha, Real) or not 0 <= float(self.alpha) < np.inf:
            raise ValueError(f"alpha must be 0 or more; got {self.alpha!r}.")
        self._kernel = Kernel(self.kernel)

    def _learn(self, state: Record | None) -> None:
        self._check_settings()
        rows, table = self._rows, self._rows.table
        members = [np.flatnonzero(self._target.codes == code) for code in range(len(self.classes_))]
        cells = table.cells.astype(np.float64, copy=False)
        blocks = [taken(cells, rows.sites_of(each), self._threads, "F").T for each in members]
        extras = [
            [part_of(a, each) for a in (rows.counts, rows.weights, rows.masses)] for each in members
        ]
        saved = state.parts("marginals", len(blocks[0])) if state else []
        columns = np.flatnonzero(table.moments.high > table.moments.low).tolist()
        known, tallied = dict[int, list[Known]](), dict[int, Marginal | None]()

        def work(some: slice) -> None:
            for at in columns[some]:
                own = [Known(block[at], *each) for block, each in zip(blocks, extras, strict=True)]
                known[at] = _known(own) if table.moments.known[at] < table.total else own
                tallied[at] = self._tallied(at, known[at], saved[at] if saved else None)

        run_chunks(work, len(columns), self._threads if cells.size > 2**18 else 1, largest=1)
        self._marginals = {at: each for at in columns if (each := tallied[at])}
        self._answering, self._held = self._marginals, list[Shards]()
        self.bandwidth_ = np.full((len(members), len(blocks[0])), np.nan)
        smooth = {at: known[at] for at in columns if not tallied[at]}
        kept = {at: saved[at].floats("bandwidth", len(members), low=0.0) for at in smooth if saved}
        for at, widths in (kept or self._widths(smooth)).items():
            self._marginals[at] = Kernels(smooth[at], self._kernel, widths, 1)
        self._rescale(1.0)

    def _tallied(self, at: int, classes: list[Known], saved: Record | None) -> Marginal | None:
        """Return a column's marginal, unless it is of kernels, whose widths are chosen together."""
        table = self._rows.table
        if isinstance(column := table.schema.columns[at], Category):
            return Frequencies(classes, int(max(column.codes.values())) + 1, self.alpha)
        if not table.schema.is_scalable[at]:
            return Frequencies(classes, 2, self.alpha)
        if self.marginal == "gaussian":
            return Normals(classes, float(table.moments.sd[at]))
        if self.marginal == "histogram":
            edges = saved.floats("edges", None) if saved else _edges(classes)
            return Frequencies(classes, len(edges) - 1, self.alpha, edges)
        return None

    def _rescale(self, factor: float) -> None:
        for at, old in self._marginals.items():
            if isinstance(old, Kernels):
                self.bandwidth_[:, at] = widths = old.widths * factor
                self._marginals[at] = Kernels(old.classes, old.kernel, widths, 1)
        self._answering = self._marginals
        if self._table:
            self._answering, parts = over_shards(self._marginals, self._table, self._threads)
            self._held = [parts]

    def _state(self) -> dict[str, Any]:
        each = (self._marginals.get(at) for at in range(self.n_features_in_))
        return super()._state() | {"marginals": [one.chosen() if one else {} for one in each]}

    def _widths(self, smooth: dict[int, list[Known]]) -> dict[int, FloatArray]:
        """Return each class's bandwidth in each of these columns."""
        table, n_classes = self._rows.table, len(self.classes_)
        if not is_method(self.bandwidth):
            given, columns = (
                by_column(self.bandwidth, table.schema, "bandwidth"),
                table.schema.columns,
            )
            spans = table.moments.high - table.moments.low
            return {
                at: np.full(n_classes, read_length(given[at], columns[at], "bandwidth", spans[at]))
                for at in smooth
            }
        if self.bandwidth != "auto" or not smooth:
            return {
                at: np.array([self._selected(at, each, classes) for each in classes])
                * self._growths**-0.2
                for at, classes in smooth.items()
            }
        affordable = _TRIAL_NUMBERS // (len(smooth) * n_classes * 3)
        trial = self._trial(int(np.clip(affordable, 200, np.clip(30 * n_classes, 1000, 3000))))
        others = self._left_out(trial)
        cells = self._rows.cells_of(trial.rows).astype(np.float64)
        grown = {
            at: [
                each._replace(counts=times(each.counts, g))
                for each, g in zip(classes, self._growths, strict=True)
            ]
            for at, classes in smooth.items()
        }
        return classifying_widths(
            grown,
            cells,
            trial,
            self._kernel,
            lambda logs: self._log_loss(trial, logs + others),
            self._threads,
        )

    def _selected(self, at: int, known: Known, classes: list[Known]) -> float:
        if np.ptp(known.values) <= 1e-12 * self._rows.table.moments.sd[at]:
            known = Known.pooled(classes)
        schema = self._rows.table.schema.of([at])
        rows = Observations(schema, known.values[:, None], known.counts, known.weights, 1)
        return float(select(rows, self.bandwidth, self._kernel, [Fold()])[0])

    def _evidence(self, at: int, values: FloatArray) -> FloatArray:
        """Return one column's log densities, or 0 where it is missing or no class allows it."""
        is_known = ~np.isnan(values)
        if is_known.all():
            logs = self._answering[at].logpdf(values)
        else:
            logs = np.zeros((len(self.classes_), len(values)))
            if is_known.any():
                logs[:, is_known] = self._answering[at].logpdf(values[is_known])
        if self._is_tuned and isinstance(self._marginals[at], Kernels):
            return tempered(logs)
        if logs.min() < -1e3:
            # What all classes share would drown the other columns in rounding.
            peaks = logs.max(axis=0)
            logs = np.subtract(logs, peaks, out=np.zeros(logs.shape), where=peaks > -np.inf)
        return logs

    def _log_densities(self, cells: FloatArray) -> FloatArray:
        columns = sorted(self._marginals)
        totals = np.zeros((_PARTS, len(self.classes_), len(cells)))

        def work(parts: slice) -> None:
            for part in range(parts.start, parts.stop):
                for at in columns[part::_PARTS]:
                    totals[part] += self._evidence(at, np.ascontiguousarray(cells[:, at]))

        is_large = len(cells) * len(self._rows) > 2**22 and not self._table
        run_chunks(work, _PARTS, self._threads if is_large else 1, largest=1, label="Predicting")
        return np.asarray(totals.sum(axis=0))

    def _left_out(self, trial: Trial) -> FloatArray:
        rows, totals = self._rows, np.zeros((len(self.classes_), len(trial.rows)))
        cells = rows.cells_of(trial.rows).astype(np.float64)
        for at, marginal in (self._answering if self._is_sample else self._marginals).items():
            known: IntArray = np.flatnonzero(~np.isnan(cells[:, at]))
            if len(known):
                logs = marginal.without(cells[known, at], trial.codes[known], trial.own[known])
                if self._is_tuned and isinstance(marginal, Kernels):
                    logs = tempered(logs)
                totals[:, known] += np.where(logs.max(axis=0) > -np.inf, logs, 0.0)
        return totals

    @takes_shards
    def explain(self, X: Any) -> Any:
        """Return a frame with each column's evidence for each class, and the prior's.

        It has a line for each query and ``column``, after one for "(prior)", with the ``value`` as
        text and then ``evidence_<class>``: the log density, less its mean over the classes. A
        query's lines add up to the logs of its probabilities, up to a constant. A skipped
        column has 0.
        """
        self._check_fitted()
        schema = self._rows.table.schema
        table = schema.table(X)
        cells = self._encode(table)
        evidence = np.zeros((len(self.classes_), len(cells), 1 + cells.shape[1]))
        values = np.full(evidence.shape[1:], "", object)
        evidence[:, :, 0] = self._log_priors
        for at, column in enumerate(schema.columns):
            if at in self._marginals and len(cells):
                evidence[:, :, 1 + at] = self._evidence(at, np.ascontiguousarray(cells[:, at]))
            is_shown = ~np.isnan(cells[:, at]) & ~(schema.is_category[at] & (cells[:, at] < 0))
            values[is_shown, 1 + at] = [str(each) for each in column.decode(cells[is_shown, at])]
        is_finite = np.isfinite(evidence)
        evidence -= evidence.sum(axis=0, where=is_finite) / is_finite.sum(axis=0)
        names = [str(name) if schema.is_named else f"x{name}" for name in schema.names]
        columns = {
            "query": np.repeat(np.arange(len(cells)), values.shape[1]),
            "column": np.tile(np.array(["(prior)", *names], object), len(cells)),
            "value": values.ravel(),
        }
        for label, each in zip(self.classes_, evidence, strict=True):
            columns[free_name(f"evidence_{label}", columns)] = each.ravel()
        return make_frame(columns, table.library or schema.library)


def _known(classes: list[Known]) -> list[Known]:
    """Drop the gaps. A class that never has the column takes its density over all the rows."""
    classes = [
        each.take(np.flatnonzero(~gaps)) if (gaps := np.isnan(each.values)).any() else each
        for each in classes
    ]
    return [each if len(each.values) else Known.pooled(classes) for each in classes]


def _edges(classes: list[Known]) -> FloatArray:
    """Return bins for all classes, as wide as suits the rows that one of them has."""
    known = Known.pooled(classes)
    line = Line(merged(known.values[:, None], known.counts, known.weights))
    edges = np.unique(
        edges_by_rule(line, "auto", line.values[0], line.values[-1], (False, False), 1)
    )
    stride = round(len(classes) ** (1 / 3)) if len(edges) > 10 else 1
    return np.append(edges[:-1:stride], edges[-1])
