"""The kinds of column, and how each turns the user's values into numbers and back.

Every column becomes one column of *cells*: a number, or a category's code, or NaN for a gap.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray
from localmethods.tables.frames import Coded, Values, coded, is_missing
from localmethods.tables.times import as_time, is_time

UNSEEN = -1.0
"""The code of a category that training did not show. It equals no known code."""

EXACT_INTEGERS = 2**53
_SECOND = np.timedelta64(1, "s")
_MOST_DIGIT_LABELS = 20


@dataclass
class Column:
    """Numbers, as they are. Integers too large for a float are counted from ``origin``."""

    name: Hashable
    origin: Any = 0
    is_integer: bool = False
    kind = "number"

    def cell(self, value: Any) -> float:
        """Encode one Python object."""
        if type(value) is float or type(value) is int:
            return float(value - self.origin)
        if is_missing(value):
            return np.nan
        try:
            return float(
                (int(value) if isinstance(value, np.integer) else float(value)) - self.origin
            )
        except (TypeError, ValueError):
            raise self._misfit(value) from None

    def encode(self, values: Values) -> FloatArray:
        """Encode a whole column."""
        if isinstance(values, Coded) or not self._takes(values):
            codes, distinct, *_ = coded(values)
            is_used = np.bincount(codes, minlength=len(distinct)) > 0
            cells = [
                self.cell(v) if used else 0.0 for v, used in zip(distinct, is_used, strict=True)
            ]
            return np.array(cells)[codes]
        return self._encode_array(values)

    def decode(self, cells: FloatArray) -> AnyArray:
        """Return the values that these cells stand for."""
        if self.is_integer and not np.isnan(cells).any():
            return np.asarray(
                cells.astype(np.int64).astype(object) + self.origin
                if self.origin
                else cells.astype(np.int64)
            )
        return cells

    def between(self, cells: FloatArray) -> AnyArray:
        """Return what any points on the column's line stand for, not only its own values."""
        return cells + float(self.origin) if self.origin else cells

    @property
    def zero(self) -> float:
        """The cell of the value 0."""
        return 0.0 - float(self.origin)

    def _takes(self, array: AnyArray) -> bool:
        return array.dtype.kind in "biuf"

    def _encode_array(self, array: AnyArray) -> FloatArray:
        if not self.origin:
            return array.astype(np.float64)
        return (array.astype(object) - self.origin).astype(np.float64)  # type: ignore[no-any-return]

    def _misfit(self, value: Any) -> ValueError:
        return ValueError(
            f"Column {self.name!r} held a {self.kind} in every training row, but now has "
            f"{value!r}. Correct that value."
        )


@dataclass
class Boolean(Column):
    """Truth values, as 0 and 1. They are never rescaled, so they count as a category does."""

    kind = "truth value"

    def decode(self, cells: FloatArray) -> AnyArray:
        return np.array([False, True, None])[np.nan_to_num(cells, nan=2).astype(np.intp)]


@dataclass
class Time(Column):
    """Dates, times or durations, as seconds from ``origin``. Zoned times are taken in UTC."""

    kind = "date or duration"

    def cell(self, value: Any) -> float:
        if is_missing(value):
            return np.nan
        try:
            return float((as_time(value) - self.origin) / _SECOND)
        except (TypeError, ValueError):
            raise self._misfit(value) from None

    def decode(self, cells: FloatArray) -> AnyArray:
        times = self.between(cells)
        return times.astype("M8[D]") if self.origin.dtype == "M8[D]" else times

    def between(self, cells: FloatArray) -> AnyArray:
        is_fine = np.datetime_data(self.origin.dtype)[0] == "ns"
        # Nanoseconds run out within centuries, sooner than a kernel may.
        is_fine = is_fine and not (abs(cells - self.zero) > 9e9).any()
        unit = "ns" if is_fine else "us"
        ticks = np.round(np.where(np.isinf(cells), np.nan, cells) * (1e9 if is_fine else 1e6))
        return np.asarray(
            self.origin.astype(f"{self.origin.dtype.kind}8[{unit}]") + ticks.astype(f"m8[{unit}]")
        )

    @property
    def zero(self) -> float:
        return float((np.zeros_like(self.origin) - self.origin) / _SECOND)

    def _takes(self, array: AnyArray) -> bool:
        return bool(array.dtype.kind == self.origin.dtype.kind)

    def _encode_array(self, array: AnyArray) -> FloatArray:
        return (array - self.origin) / _SECOND  # type: ignore[no-any-return]


@dataclass
class Category(Column):
    """Labels, which are only ever the same or different."""

    codes: dict[Any, float] = field(default_factory=dict)
    kind = "category"

    def cell(self, value: Any) -> float:
        return np.nan if is_missing(value) else self.codes.get(value, UNSEEN)

    def decode(self, cells: FloatArray) -> AnyArray:
        levels = np.fromiter([*self.codes, None], object)
        return levels[np.nan_to_num(cells, nan=-1).astype(np.intp)]

    def _takes(self, array: AnyArray) -> bool:
        return False


@dataclass
class Ordered(Category):
    """Ordered labels, as their position in the order."""


def learn_column(
    name: Hashable,
    values: Values,
    is_categorical: bool,
    way_out: str = "",
    counts: FloatArray | None = None,
) -> Column:
    """Decide what a training column holds. ``way_out`` ends the message if that is unclear.

    ``counts`` says how many rows each value stands for, if it is only a summary.
    """
    if not isinstance(values, Coded) and not is_categorical:
        return _learn_array(name, values)
    labels = coded(values)
    if labels.is_ordered and not is_categorical:
        return Ordered(name, codes=_numbered(labels.values))
    totals = np.bincount(labels.codes, counts, len(labels.values))
    known = {
        v: n for v, n in zip(labels.values, totals.tolist(), strict=True) if n and not is_missing(v)
    }
    if not (is_categorical or labels.is_categorical):
        if not known:
            return Column(name)
        if all(isinstance(value, bool | np.bool_) for value in known):
            return Boolean(name)
        if all(map(is_time, known)):
            return _learn_array(name, np.array([as_time(value) for value in known]))
        if all(isinstance(value, Real | Decimal) for value in known):
            return Column(name)
        # An array of text has no other way to hold numbers, so they were not meant as labels.
        if labels.is_text_array and all(map(_reads_as_number, known)):
            return Column(name)
        _refuse_numbers_as_text(
            name,
            labels if counts is None else None,
            known,
            way_out or f"or pass categorical=[{name!r}].",
        )
    return Category(name, codes=_numbered(sorted(known, key=str)))


def _numbered(levels: list[Any]) -> dict[Any, float]:
    return {level: float(code) for code, level in enumerate(levels) if not is_missing(level)}


def _learn_array(name: Hashable, array: AnyArray) -> Column:
    kind = array.dtype.kind
    if kind == "b":
        return Boolean(name)
    if kind in "mM":
        earliest = np.fmin.reduce(array)
        if np.datetime_data(array.dtype)[0] in "YM":
            earliest = earliest.astype("M8[D]")
        return Time(name, np.zeros(1, array.dtype)[0] if np.isnat(earliest) else earliest)
    if kind == "f":
        return Column(name)
    low, high = int(array.min()), int(array.max())
    return Column(name, low if max(-low, high) > EXACT_INTEGERS else 0, is_integer=True)


def _reads_as_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _refuse_numbers_as_text(
    name: Hashable, labels: Coded | None, known: dict[Any, int], way_out: str
) -> None:
    """Raise if text is so nearly numbers that taking it for categories would be a silent fault."""
    words = [value for value in known if not _reads_as_number(value)]
    total = sum(known.values())
    n_words = sum(known[word] for word in words)
    if not words:
        digits = [value for value in known if isinstance(value, str) and value.isdigit()]
        is_padded = any(len(value) > 1 and value[0] == "0" for value in digits)
        if len(digits) < len(known) or not (is_padded or len(known) <= _MOST_DIGIT_LABELS):
            raise ValueError(f"Column {name!r} is numbers stored as text. Convert it, {way_out}")
    elif total - n_words >= 3 and n_words <= max(1, total / 5):
        row = labels and np.argmax(labels.codes == labels.values.index(words[0]))
        place = "" if row is None else f" (row {row})"
        raise ValueError(
            f"Column {name!r} is numbers except for {words[0]!r}{place}. "
            f"Correct that value, {way_out}"
        )
