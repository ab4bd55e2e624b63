"""What pictures of densities share: each group's model, and a column's axis."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from localmethods.arrays import AnyArray, FloatArray
from localmethods.density.base import Density
from localmethods.density.histogram import Histogram
from localmethods.density.kernel import KernelDensity
from localmethods.density.support import Axis
from localmethods.plot import style
from localmethods.plot.windows import beyond, joint_window, shift
from localmethods.tables.columns import Column
from localmethods.tables.frames import Table, coded, is_missing
from localmethods.text import counted

_MOST_GROUPS = 30


def fitted(data: Any, by: Any, settings: dict[str, Any], n_columns: int) -> dict[Any, Any]:
    """Return each group's density. A lone one has the label None."""
    models = data if isinstance(data, Mapping) and data else {None: data}
    if not all(isinstance(model, Density) for model in models.values()):
        members = {None: None} if by is None else _members(by)
        models = {
            name: KernelDensity(**settings).fit(data, sample_weight=weights)
            for name, weights in members.items()
        }
    elif by is not None or settings:
        raise ValueError("by and the settings of a density are for data, not for a fitted density.")
    for model in models.values():
        model._check_fitted()
        if model.n_features_in_ != n_columns:
            raise ValueError(
                f"This picture takes {counted(n_columns, 'column')}; got "
                f"{model.n_features_in_}. Use density for one, contours for two, or a marginal."
            )
    return dict(models)


def _members(by: Any) -> dict[Any, FloatArray]:
    codes, values, _, is_ordered, _ = coded(Table(by, "by").column(0))
    used = [code for code in np.unique(codes).tolist() if not is_missing(values[code])]
    if len(used) > _MOST_GROUPS:
        raise ValueError(f"by has {len(used):,} groups; a picture can show {_MOST_GROUPS}.")
    return {
        values[at]: 1.0 * (codes == at)
        for at in sorted(used, key=None if is_ordered else values.__getitem__)
    }


def masses_of(model: Any) -> FloatArray:
    """Return the weight of each cell that `Line.rows` gives."""
    if isinstance(model, Histogram):
        return np.repeat(model.counts_[model.occupied_[:, 0]], 2)
    rows = model._mixture if isinstance(model, KernelDensity) else model._distinct
    return np.asarray(rows.masses)


class Line:
    """One column of some densities, on the scale on which it is drawn."""

    def __init__(self, models: Sequence[Any], at: int, limits: Any) -> None:
        first = models[0]
        self.column: Column = first._schema.columns[at]
        self._models, self._at = models, at
        axis = first._support.axes[at] if isinstance(first, KernelDensity) else Axis()
        self.is_log = axis.transform == "log" and axis.low == self.column.zero == 0
        groups = [self.rows(model) for model in models]
        if limits is not None:
            self.ends = np.array([self.column.cell(end) for end in limits])
        elif axis.is_periodic and len(models) == 1:
            with warnings.catch_warnings(action="ignore"):
                ends = first.marginal(at).grid(2)[0]
            self.ends = self.column.encode(ends)
        elif axis.is_periodic:
            self.ends = np.array([axis.low, axis.high])
        else:
            self.ends = self._window(groups, axis)
        self._period = axis.high - axis.low if axis.is_periodic else None
        shares = [
            np.average(beyond(self.wrapped(cells), self.ends), weights=masses_of(model))
            for model, cells in zip(models, groups, strict=True)
        ]
        self.hidden = float(np.average(shares, weights=[len(cells) for cells in groups]))

    def _window(self, groups: list[FloatArray], axis: Axis) -> FloatArray:
        ends = joint_window((np.log(each) if self.is_log else each for each in groups), 0.0)
        if axis.transform is None or self.is_log:
            pad = 3 * max(getattr(m, "bandwidth_", np.zeros(2))[self._at] for m in self._models)
        else:
            pad = 0.2 * np.ptp(ends)
        ends += np.array([-1, 1]) * (pad or 0.05 * np.ptp(ends))
        return np.asarray((np.exp(ends) if self.is_log else ends).clip(axis.low, axis.high))

    def shift(self, model: Any) -> float:
        """Return what takes this model's cells to the first one's."""
        return shift(model._schema.columns[self._at], self.column)

    def rows(self, model: Any) -> FloatArray:
        """Return the training rows' cells, or for a histogram the edges that have rows between."""
        if isinstance(model, Histogram):
            cells = model._edges[0][np.add.outer(model.occupied_[:, 0], [0, 1]).ravel()]
        elif isinstance(model, KernelDensity):
            cells = model._support.axes[self._at].backward(model._mixture.points[:, self._at])
        else:
            cells = model._distinct.points[:, self._at]
        return np.asarray(cells + self.shift(model))

    def wrapped(self, cells: FloatArray) -> FloatArray:
        """Move the cells of a periodic column into the turn that is shown."""
        if self._period is None:
            return cells
        return np.asarray((cells - self.ends[0]) % self._period + self.ends[0])

    def drawn(self, cells: FloatArray) -> AnyArray:
        """Return where rows lie on the axis."""
        return style.in_units(self.column, self.wrapped(cells))

    def points(self, count: int) -> FloatArray:
        """Return cells that are evenly spread along the axis."""
        spaced = np.geomspace if self.is_log else np.linspace
        return np.asarray(spaced(self.ends[0], self.ends[1], count))

    def finish(self, ax: Axes, which: str) -> str:
        """Set up the axis, and return its label."""
        if self.is_log:
            getattr(ax, f"set_{which}scale")("log")
        style.fit_axis(ax, which, self.column, self.ends)
        if self.is_log:
            style.log_ticks(getattr(ax, f"{which}axis"))
        schema = self._models[0]._schema
        return style.name_of(self.column, schema.is_named, "value" * (len(schema.columns) == 1))


def hidden_remark(*lines: Line) -> str:
    """Return the small print on rows that these axes leave out."""
    share = max(line.hidden for line in lines)
    percent = np.format_float_positional(100 * share, 2, fractional=False, trim="-")
    return f"{percent}% of the rows are beyond the axes" * bool(share)
