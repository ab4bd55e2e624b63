"""Cuts the arguments of `fit` into shards that line up, row for row."""

import copy
import itertools
import mmap
from typing import Any, NamedTuple

import numpy as np

from localmethods.shards.places import Call, Placed, Shards, Streamed, run, spread_evenly, task
from localmethods.tables.frames import is_dask, join_results

LEAST_MAPPED_BYTES = 2**26
"""A smaller memory-mapped array is simply read."""
STREAMED_CELLS = 2**22
_STREAMED_ROWS = 2**19


class Raw(NamedTuple):
    """One shard of each argument, as the user gave it."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    counts: Any = None


def is_mapped(data: Any) -> bool:
    """Return whether this is a large array of numbers that lies in a file."""
    if not isinstance(data, np.ndarray) or data.nbytes < LEAST_MAPPED_BYTES:
        return False
    base: Any = data
    while isinstance(base, np.ndarray):
        base = base.base
    return isinstance(base, mmap.mmap) and data.dtype.kind in "iuf" and data.ndim <= 2


def is_sharded(data: Any, obstacle: str = "") -> bool:
    """Return whether to leave a table where it lies.

    ``obstacle`` names any setting that needs it whole. A mapped array is then read.
    """
    if obstacle and is_dask(data):
        raise ValueError(
            f"{obstacle} needs the whole table in one place, so it cannot take a Dask collection. "
            "Pass X.compute(), or a sample of it."
        )
    return is_dask(data) or (is_mapped(data) and not obstacle)


def slices(cells: Any) -> list[slice]:
    """Return the rows of each shard of a mapped array."""
    size = int(np.clip(STREAMED_CELLS // cells[:1].size, 1, _STREAMED_ROWS))
    return [slice(start, min(start + size, len(cells))) for start in range(0, len(cells), size)]


def raw_shards(given: Raw) -> Shards:
    """Return a `Raw` for each shard of X."""
    if not is_dask(given.X):
        cuts = slices(given.X)
        columns = [_cut(each, cuts, name) for name, each in given._asdict().items()]
        return Streamed([(Raw(*each),) for each in zip(*columns, strict=True)])
    parts = run("persist", partitions(given.X))
    lengths = Placed(parts).ask(len)
    columns = [_aligned(each, lengths, name) for name, each in list(given._asdict().items())[1:]]
    tasks = [task(Call(Raw), *each) for each in zip(parts, *columns, strict=True)]
    return Placed(spread_evenly(tasks, parts, lengths))


def partitions(data: Any) -> list[Any]:
    """Return the delayed blocks of whole rows of a Dask array, frame or list."""
    if isinstance(data, list):
        return data
    if not hasattr(data, "chunks"):
        return list(data.to_delayed())
    whole_rows = data.rechunk(
        {axis: -1 for axis in range(1, data.ndim) if data.numblocks[axis] > 1}
    )
    return list(whole_rows.to_delayed().ravel())


def _cut(values: Any, cuts: list[slice], name: str) -> list[Any]:
    if values is None or np.isscalar(values):
        return [values] * len(cuts)
    _check_length(len(values), cuts[-1].stop, name)
    parts = [getattr(values, "iloc", values)[cut] for cut in cuts]
    return parts if name == "X" or isinstance(values, np.memmap) else list(map(copy.copy, parts))


def _check_length(length: int, n_rows: int, name: str) -> None:
    if length != n_rows:
        raise ValueError(f"X has {n_rows:,} rows but {name} has {length:,}.")


def _aligned(values: Any, lengths: list[int], name: str) -> list[Any]:
    """Return an argument in pieces of these lengths."""
    ends = [0, *itertools.accumulate(lengths)]
    cuts = list(map(slice, ends, ends[1:]))
    if not is_dask(values):
        return [task(Call(_itself, each)) for each in _cut(values, cuts, name)]
    parts = run("persist", partitions(values))
    own = Placed(parts).ask(len)
    if own == lengths:
        return parts
    _check_length(sum(own), ends[-1], name)
    starts, pieces = np.cumsum([0, *own]), []
    for cut in cuts:
        first = min(int(np.searchsorted(starts, cut.start, "right")), len(own)) - 1
        last = max(int(np.searchsorted(starts, cut.stop)), first + 1)
        within = slice(cut.start - starts[first], cut.stop - starts[first])
        pieces.append(task(Call(_joined, within), *parts[first:last]))
    return pieces


def _itself(value: Any) -> Any:
    return value


def _joined(*parts_then_rows: Any) -> Any:
    *parts, rows = parts_then_rows
    whole = join_results(parts)
    return getattr(whole, "iloc", whole)[rows]
