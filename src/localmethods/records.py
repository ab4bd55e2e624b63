"""Reads the parts of a model file, checking each before compiled code can see it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray

_TYPES = {"f": (np.float64, np.float32), "i": (np.int64, np.int32), "b": (np.bool_,)}


class Record:
    """Named values, any of which may be absent, of the wrong kind or out of range."""

    def __init__(self, values: Any, path: str = "") -> None:
        if not isinstance(values, Mapping):
            raise ValueError(f"{path or 'its content'} is not a group of named values")
        self.values, self._path = values, path

    def _name(self, name: str) -> str:
        return f"{self._path}/{name}".lstrip("/")

    def fault(self, name: str) -> ValueError:
        """Return the error for a value that cannot be what was saved."""
        return ValueError(f"{self._name(name)} is missing or out of range")

    def __contains__(self, name: str) -> bool:
        return self.values.get(name) is not None

    def get(self, name: str, kind: Any = object) -> Any:
        """Return a value of this type."""
        if name not in self.values or not isinstance(self.values[name], kind):
            raise self.fault(name)
        return self.values[name]

    def part(self, name: str) -> "Record":
        """Return a group."""
        return Record(self.get(name), self._name(name))

    def parts(self, name: str, count: int | None = None) -> list["Record"]:
        """Return a list of groups."""
        items = self.get(name, list)
        if count not in (None, len(items)):
            raise self.fault(name)
        return [Record(item, f"{self._name(name)}/{at}") for at, item in enumerate(items)]

    def number(self, name: str, low: float = -np.inf, high: float = np.inf) -> Any:
        """Return a number between two ends, which it may equal."""
        if not low <= (value := self.get(name, int | float)) <= high:
            raise self.fault(name)
        return value

    def array(
        self,
        name: str,
        shape: Sequence[int | None],
        kind: str = "f",
        low: Any = None,
        high: Any = None,
        has_gaps: bool = False,
    ) -> AnyArray:
        """Return an array of finite values. A size of None is any but 0. ``low`` is excluded."""
        array: AnyArray = self.get(name, np.ndarray)
        fits = array.dtype.type in _TYPES[kind] and array.ndim == len(shape)
        if not (
            fits
            and all(n if m is None else n == m for n, m in zip(array.shape, shape, strict=True))
        ):
            raise self.fault(name)
        if array.size and kind != "b":
            least, most = (np.fmin, np.fmax) if has_gaps else (np.minimum, np.maximum)
            # Ends that are arrays apply along the last axis.
            axes = tuple(range(array.ndim - max(np.ndim(low), np.ndim(high))))
            ends = np.array([least.reduce(array, axes), most.reduce(array, axes)])
            is_bad = np.isinf(ends) if has_gaps else ~np.isfinite(ends)
            if is_bad.any() or np.any(low is not None and ends[0] <= low):
                raise self.fault(name)
            if np.any(high is not None and ends[1] > high):
                raise self.fault(name)
        return array

    def floats(self, name: str, *shape: int | None, low: Any = None, high: Any = None) -> AnyArray:
        """Return an `array` in double precision, in memory."""
        return np.array(self.array(name, shape, "f", low, high), np.float64)

    def per_row(self, name: str, n_rows: int) -> AnyArray:
        """Return a positive number for each row, which is 1 if none was stored."""
        if name not in self:
            return np.broadcast_to(1.0, n_rows)
        return self.array(name, [n_rows], low=0.0, high=2.0**53).astype(np.float64, copy=False)


def unless_ones(values: Any) -> Any:
    """Return what `Record.per_row` reads."""
    return None if isinstance(values, np.ndarray) and values.min() == 1 == values.max() else values
