"""The same rows as arrays, as frames, and as files for the command line."""

import math
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import localmethods as lm
from benchmarks.racing import Timed
from benchmarks.wide.tables import Data, make
from benchmarks.wide.timing import measure, shown

_SIZES = (100, 10_000, 1_000_000)
_LIBRARIES = ("NumPy", "pandas", "Polars")
_MODELS = {
    "`KNNRegressor(15)`": (lm.KNNRegressor(15), 3),
    "`KernelDensity()`": (lm.KernelDensity(), 2),
    "`LocalPolynomial()`": (lm.LocalPolynomial(), 1),
    "`NaiveBayes()`": (lm.NaiveBayes(), 20),
}
_COMMANDS = [
    ("fit table.csv -t class --ignore y --save model.lm --plot out.png", "categorical", 8),
    ("fit table.csv -t y --ignore class --report out.html", "flights", 8),
    ("predict table.csv new.csv -t y --ignore class -o out.csv", "gaps", 6),
    ("predict table.parquet new.csv -t class --ignore y -o out.csv", "clustered", 20),
    ("explain table.csv new.csv -t class --ignore y --row 1 --plot out.png", "flights", 8),
    ("neighbors table.csv --ignore y,class -o out.csv", "duplicated", 3),
    ("density table.csv --columns x0 --by class --plot out.png", "heavy-tailed", 1),
    ("density table.csv --columns x0,x1 --plot out.png", "clustered", 2),
    ("smooth table.csv --x x0 --y y --plot out.png", "heavy-tailed", 1),
    ("compare table.csv -t class --ignore y", "flights", 8),
    ("compare table.csv -t y --ignore class --report out.html", "clustered", 2),
]


def _in_library(library: str, n_columns: int, n_rows: int) -> Data:
    import polars as pl

    data = make("heavy-tailed", n_rows, n_columns)
    if library == "NumPy":
        return data
    module = pd if library == "pandas" else pl
    X, Q = (module.DataFrame({f"x{at}": c for at, c in enumerate(a.T)}) for a in (data.X, data.Q))
    return Data(X, module.Series(data.y), module.Series(data.classes), Q)


def _answers(model: Any, data: Data) -> Any:
    model.fit(data.X, data.classes if hasattr(model, "predict_proba") else data.y)
    return model.pdf(data.Q) if hasattr(model, "pdf") else model.predict(data.Q)


def _command(line: str, data: Data) -> Timed:
    import polars as pl

    table, new = (
        pl.from_pandas(pd.DataFrame(each).rename(columns=lambda at: f"x{at}"))
        for each in (data.X, data.Q)
    )
    table = table.with_columns(y=data.y, **{"class": data.classes})
    with tempfile.TemporaryDirectory() as folder:
        new.write_csv(Path(folder, "new.csv"), float_precision=5)
        if "table.csv" in line:
            table.write_csv(Path(folder, "table.csv"), float_precision=5)
        else:
            table.write_parquet(Path(folder, "table.parquet"))
        began, command = time.perf_counter(), [sys.executable, "-m", "localmethods", *line.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return Timed(time.perf_counter() - began, None)


def run(only: str) -> bool:
    """Print the times, and return whether every job ended."""
    sizes = " | ".join(f"{size:,} rows" for size in _SIZES)
    print(f"| Job | Table | {sizes} |\n|---|---|--:|--:|--:|")
    jobs: list[tuple[str, str, Any, Any]] = [
        (
            name,
            f"{library} × {width}",
            partial(_answers, model),
            partial(_in_library, library, width),
        )
        for name, (model, width) in _MODELS.items()
        for library in _LIBRARIES
    ]
    jobs += [
        (f"`{line}`", f"{shape} × {n}", partial(_command, line), partial(make, shape, n_columns=n))
        for line, shape, n in _COMMANDS
    ]
    passed = True
    for name, kind, job, table in (each for each in jobs if only in each[0]):
        times = [measure(job, table, size) for size in _SIZES]
        passed &= math.isfinite(sum(times))
        print(f"| {name} | {kind} | {' | '.join(map(shown, times))} |", flush=True)
    return passed
