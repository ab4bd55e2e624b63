"""Times the command line: from a cold and a warm start, and on a large file."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.racing import duration

_COMMAND = str(Path(sys.executable).with_name("localmethods"))
_PREDICT = [
    _COMMAND,
    "predict",
    "examples/penguins.csv",
    "examples/new-penguins.csv",
    "--target",
    "species",
]


_BY_HAND = """
import sys, polars as pl, localmethods as lm
table, new = (pl.read_csv(path) for path in sys.argv[1:3])
model = lm.KNNClassifier().fit(table.drop("kind"), table["kind"])
shares = pl.DataFrame(model.predict_proba(new), model.classes_.tolist())
new.hstack(shares).write_csv(sys.argv[3])
"""


def _seconds(command: list[str], cache: str, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        subprocess.run(
            command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True
        )
        times.append(time.perf_counter() - began)
    return min(times)


def run() -> bool:
    """Print a Markdown table, and return whether every time was within its limit."""
    print("| Command | Time | Multiple of `import sklearn.neighbors` | Limit |\n|---|--:|--:|--:|")
    passed = True
    with tempfile.TemporaryDirectory() as cache:
        unit = _seconds([sys.executable, "-c", "import sklearn.neighbors"], cache, 5)
        for name, command, repeats, limit in [
            ("`predict` on the penguins, first time ever", _PREDICT, 1, 12),
            ("the same, afterwards", _PREDICT, 5, 2),
            ("`--help`", [_COMMAND, "--help"], 5, 0.3),
        ]:
            seconds = _seconds(command, cache, repeats)
            is_met = seconds <= limit * unit
            passed &= is_met
            print(
                f"| {name} | {duration(seconds)} "
                f"| {seconds / unit:.2f}{' MISSED' * (not is_met)} | {limit} |"
            )
    return passed


def run_large_file() -> bool:
    """Time `predict` on a million rows beside Polars and the library, and return if within 2."""
    random, passed = np.random.default_rng(0), True
    table = pl.DataFrame(random.normal(size=(10**6, 4)).round(3), list("abcd"))
    noisy = table["a"].to_numpy() + random.normal(size=10**6) / 4
    table = table.with_columns(
        site=random.choice(["north", "south", "east"], 10**6), kind=np.where(noisy > 0, "yes", "no")
    )
    print(
        "| TABLE's rows | NEW's rows | `predict` | Polars and the library | Ratio |",
        "|--:" * 5 + "|",
        sep="\n",
    )
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}.csv" for name in ("table", "new", "out")]
        for n_rows, n_new in (10**6, 1000), (1000, 10**6):
            table[:n_rows].write_csv(files[0])
            table[-n_new:].drop("kind").write_csv(files[1])
            ours = _seconds([_COMMAND, "predict", *files[:2], "-t", "kind", "-o", files[2]], "", 2)
            theirs = _seconds([sys.executable, "-c", _BY_HAND, *files], "", 2)
            passed &= ours <= 2 * theirs
            print(
                f"| {n_rows:,} | {n_new:,} | {duration(ours)} | {duration(theirs)} "
                f"| {ours / theirs:.2f} |"
            )
    return passed
