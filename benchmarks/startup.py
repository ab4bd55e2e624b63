"""Times the command line from a cold and a warm start, against importing scikit-learn."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
