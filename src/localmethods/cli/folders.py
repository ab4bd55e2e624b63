"""A folder of Parquet files as one table, which Dask's workers read, a file to a shard."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from localmethods.arrays import IntArray, offsets, thinned
from localmethods.cli.cells import Habits
from localmethods.cli.formats import read_layout
from localmethods.cli.layout import Layout
from localmethods.cli.reading import TableFile, read_table, type_layout
from localmethods.shards.places import Call, Placed, run, task

SAMPLE_ROWS = 20_000

_PATIENCE_SECONDS = 5
_WITNESSES = 3


def _need_dask() -> None:
    if not find_spec("distributed"):
        raise ValueError(
            'That needs Dask. Install localmethods with its extra: pip install ".[dask]".'
        )


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Run Dask's work on the cluster at this address, or without one on this machine's threads."""
    if address is None:
        yield
        return
    _need_dask()
    from distributed import Client

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS)
    except (OSError, ValueError):
        raise ValueError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, _PATIENCE_SECONDS)
        except TimeoutError:
            raise ValueError(
                f"The scheduler has no workers. Start one with `dask worker {address}`."
            ) from None
        yield


def _some_rows(path: Path, share: float) -> Layout:
    layout = read_layout(path, None, None)
    rows = thinned(np.arange(layout.cells.height), max(round(share * layout.cells.height), 1))
    for column in layout.cells:
        # A column that is seldom filled, or seldom holds a fraction, must not seem never to.
        for is_rare in column.is_not_null(), column.str.contains(r"\.\d*[1-9]").fill_null(False):
            if not is_rare.gather(rows).any():
                rows = np.union1d(rows, is_rare.arg_true().head(_WITNESSES))
    return replace(layout, cells=layout.cells[rows], lines=layout.lines.gather(rows))


def _values(path: Path, habits: Habits) -> pl.DataFrame:
    file = read_table(path, like=habits)
    return pl.DataFrame([file.values.get_column(name) for name in habits.columns])


def _text(path: Path, rows: IntArray) -> pl.DataFrame:
    return read_table(path, like=Habits({}, {}, frozenset(), "")).text[rows]


def _pick(frame: pl.DataFrame, names: str | Sequence[str], kind: Any) -> Any:
    if not isinstance(names, str):
        return pl.DataFrame([frame.get_column(name) for name in names])
    column = frame.get_column(names)
    return column.alias("").cast(kind).alias(names) if kind else column


def _weights(frame: pl.DataFrame, needed: str | None, weight: str | None) -> Any:
    weights = frame.get_column(weight).alias("").fill_null(0).to_numpy() if weight else 1.0
    return (
        weights * frame.get_column(needed).alias("").is_not_null().to_numpy() if needed else weights
    )


@dataclass(frozen=True)
class Folder:
    """The files that have rows, in the order of their names."""

    paths: list[Path]
    starts: IntArray

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def arguments(
        self,
        file: TableFile,
        names: list[str],
        target: str | None = None,
        weight: str | None = None,
        kind: Any = None,
    ) -> tuple[Any, Any, Any]:
        """Return X, y and the weights, as delayed tables. A row with no target has weight 0."""
        habits = file.habits([*names, *filter(None, [target, weight])])
        frames = run("persist", [task(Call(_values, path, habits)) for path in self.paths])
        X = [task(Call(_pick, names, None), each) for each in frames]
        y = [task(Call(_pick, target, kind), each) for each in frames] if target else None
        if not (target or weight):
            return X, y, None
        return X, y, [task(Call(_weights, target, weight), each) for each in frames]

    def text(self, rows: IntArray) -> pl.DataFrame:
        """Return the cells of some rows, counted through all the files."""
        distinct, back = np.unique(rows, return_inverse=True)
        parts = np.split(distinct, np.searchsorted(distinct, self.starts[1:-1]))
        pairs = zip(self.paths, parts, self.starts, strict=False)
        texts: list[pl.DataFrame] = run(
            "compute", [task(Call(_text, p, own - s)) for p, own, s in pairs if len(own)]
        )
        return pl.concat(texts)[back]


def read_folder(path: Path, is_whole: bool, **settings: Any) -> TableFile:
    """Return a folder's rows, or an even sample of them that settles what each column holds."""
    from pyarrow import ArrowException, parquet

    _need_dask()
    paths: list[Path] = []
    sizes: list[int] = []
    for each in sorted(path.resolve().rglob("*.parquet"), key=_natural_order):
        if any("=" in part for part in each.relative_to(path.resolve()).parts[:-1]):
            raise ValueError(
                f"{each} keeps a column in a folder's name. Save the table without partitioning."
            )
        try:
            size = parquet.read_metadata(each).num_rows
        except (ArrowException, OSError):
            raise ValueError(f"Cannot read {each} as Parquet.") from None
        if size:
            paths.append(each)
            sizes.append(size)
    if not paths:
        raise ValueError(f"Cannot read {path}: it is a folder with no .parquet file that has rows.")
    folder = Folder(paths, offsets(np.array(sizes)))
    parts = Placed(task(Call(Path, each)) for each in paths).ask(
        _some_rows, 1.0 if is_whole else SAMPLE_ROWS / folder.n_rows
    )
    for each, part in zip(paths, parts, strict=True):
        if part.header != parts[0].header:
            raise ValueError(f"{each} has other columns than {paths[0]}.")
    layout = replace(
        parts[0],
        cells=pl.concat([part.cells for part in parts]),
        lines=pl.concat(
            [part.lines + int(at) for part, at in zip(parts, folder.starts, strict=False)]
        ),
        has_numbers=np.any([part.has_numbers for part in parts], axis=0).tolist(),
    )
    return replace(type_layout(layout, path, **settings), folder=None if is_whole else folder)


def _natural_order(path: Path) -> list[Any]:
    """Put part.2 before part.10."""
    return [
        int(each) if at % 2 else each for at, each in enumerate(re.split(r"([0-9]+)", str(path)))
    ]
