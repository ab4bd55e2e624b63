"""Where a density may lie: each column's bounds, period and transform."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from localmethods.arrays import BoolArray, FloatArray
from localmethods.density.settings import by_column, is_pair, read_ends, read_length, shown
from localmethods.records import Record
from localmethods.sums.folds import Fold, folded
from localmethods.tables.observations import Observations

TRANSFORMS = ("log", "logit")


class Axis(NamedTuple):
    """One column's ends, and the way from its cells to the scale on which kernels are added."""

    low: float = -math.inf
    high: float = math.inf
    is_periodic: bool = False
    transform: str | None = None

    @property
    def fold(self) -> Fold:
        """What is left of the ends on that scale."""
        if self.transform is None:
            return Fold(self.low, self.high, self.is_periodic)
        return Fold(high=math.log(self.high - self.low)) if self.transform == "log" else Fold()

    def holds(self, cells: FloatArray) -> BoolArray:
        """Return where the density can be above 0."""
        is_inside = Fold(self.low, self.high, self.is_periodic).holds(cells)
        if self.transform:
            is_inside &= (cells != self.low) & ((cells != self.high) | (self.transform == "log"))
        return is_inside

    def forward(self, cells: FloatArray) -> FloatArray:
        """Transform cells. Those beyond an end give what the end does, which may be infinite."""
        if self.transform is None:
            return cells
        cells = cells.clip(self.low, self.high)
        with np.errstate(divide="ignore"):
            logs = np.log(cells - self.low)
            if self.transform == "log":
                return np.asarray(np.minimum(logs, self.fold.high))
            return np.asarray(logs - np.log(self.high - cells))

    def backward(self, points: FloatArray) -> FloatArray:
        """Undo `forward`."""
        if self.transform is None:
            return points
        with np.errstate(over="ignore"):
            rise = (
                np.exp(points)
                if self.transform == "log"
                else expit(points) * (self.high - self.low)
            )
        return np.asarray(np.minimum(self.low + rise, self.high))

    def log_slope(self, cells: FloatArray) -> FloatArray | float:
        """Return the log of the transform's derivative."""
        if self.transform is None:
            return 0.0
        logs: FloatArray = -np.log(cells - self.low)
        if self.transform == "logit":
            logs -= np.log((self.high - cells) / (self.high - self.low))
        return logs


class Support(NamedTuple):
    """The axes of all columns."""

    axes: list[Axis]

    @property
    def folds(self) -> list[Fold]:
        return [axis.fold for axis in self.axes]

    @property
    def is_transformed(self) -> bool:
        return any(axis.transform for axis in self.axes)

    def _by_axis(self, method: Any, cells: FloatArray) -> list[Any]:
        return [method(axis, values) for axis, values in zip(self.axes, cells.T, strict=True)]

    def holds(self, cells: FloatArray) -> BoolArray:
        """Return the rows at which the density can be above 0."""
        return np.asarray(np.all(self._by_axis(Axis.holds, cells), axis=0))

    def forward(self, cells: FloatArray) -> FloatArray:
        """Transform each column."""
        return np.column_stack(self._by_axis(Axis.forward, cells)) if self.is_transformed else cells

    def backward(self, points: FloatArray) -> FloatArray:
        """Undo `forward`."""
        return (
            np.column_stack(self._by_axis(Axis.backward, points)) if self.is_transformed else points
        )

    def points(self, cells: FloatArray) -> FloatArray:
        """Transform cells that the support holds, and bring periodic ones into their turn."""
        return folded(self.forward(cells), [f if f.is_periodic else Fold() for f in self.folds])

    def log_jacobian(self, cells: FloatArray) -> Any:
        """Return what the transforms add to the log density."""
        return sum(self._by_axis(Axis.log_slope, cells))


def read_support(rows: Observations, bounds: Any, period: Any, transform: Any) -> Support:
    """Check the settings, and that every row lies within them."""
    settings = zip(
        by_column(bounds, rows.schema, "bounds", is_pair),
        by_column(period, rows.schema, "period"),
        by_column(transform, rows.schema, "transform"),
        strict=True,
    )
    support = Support([_read_axis(rows, at, *each) for at, each in enumerate(settings)])
    for at, axis in enumerate(support.axes):
        if not axis.holds(np.array([rows.low[at], rows.high[at]])).all():
            raise _outside(rows, at, axis)
    return support


def describe_support(support: Support) -> list[dict[str, Any]]:
    """Return it for a model file."""
    return [
        {"low": low, "high": high, "is_periodic": is_periodic, "transform": transform}
        for low, high, is_periodic, transform in support.axes
    ]


def restore_support(parts: list[Record]) -> Support:
    """Undo `describe_support`."""
    axes = []
    for part in parts:
        low, high = float(part.number("low")), float(part.number("high"))
        axes.append(Axis(low, high, part.get("is_periodic", bool), part.get("transform")))
        is_finite = high - low < math.inf or not axes[-1].is_periodic
        if not (low < high and is_finite and axes[-1].transform in (None, *TRANSFORMS)):
            raise part.fault("high")
    return Support(axes)


def _read_axis(rows: Observations, at: int, bounds: Any, period: Any, transform: Any) -> Axis:
    column = rows.schema.columns[at]
    low, high = read_ends(bounds, column, "bounds")
    if transform is not None and transform not in TRANSFORMS:
        raise ValueError(f"Unknown transform {transform!r}. Use 'log', 'logit' or None.")
    if period is not None:
        length = read_length(period, column, "period", rows.high[at] - rows.low[at])
        if transform or not (bounds is None or math.isclose(high - low, length)):
            raise ValueError(
                f"Column {column.name!r} has a period, so it takes no transform, and no bounds "
                "but a pair one period apart, which says where its turn begins."
            )
        if bounds is None:
            is_centered = -length / 2 <= rows.low[at] < 0 and rows.high[at] <= length / 2
            low = -(-column.zero % length) if column.zero else -length / 2 * is_centered
        return Axis(low + 0.0, low + length, is_periodic=True)
    if transform and low == -math.inf:
        low = column.zero
    if transform == "logit" and high == math.inf:
        high = column.zero + 1
    if not low < high:
        raise ValueError(
            f"transform={transform!r} starts from 0, and 'logit' ends at 1, unless the bounds say "
            f"otherwise. Give both bounds of column {column.name!r}."
        )
    return Axis(low, high, transform=transform)


def _outside(rows: Observations, at: int, axis: Axis) -> ValueError:
    column, is_sample = rows.schema.columns[at], rows.growth > 1
    values = np.array([rows.low[at], rows.high[at]]) if is_sample else rows.cells[:, at]
    is_outside = ~axis.holds(values)
    ends = ", ".join("None" if math.isinf(end) else shown(end, column) for end in axis[:2])
    count = "" if is_sample else f"{is_outside.sum():,} of {len(values):,} "
    found = (
        f"Column {column.name!r} has {count}rows, such as "
        f"{shown(values[is_outside.argmax()], column)},"
    )
    if axis.transform:
        return ValueError(
            f"{found} that transform={axis.transform!r} cannot take: they must lie strictly inside "
            f"the bounds ({ends}). Widen the bounds, or use them without a transform."
        )
    return ValueError(f"{found} outside the bounds ({ends}). Widen them, or leave those rows out.")
