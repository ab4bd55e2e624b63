"""Runs each side of a race in a process of its own, and prints the outcome."""

import multiprocessing
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_SECONDS_OF_REPEATS = 2.0
_MOST_REPEATS = 2000


class MissingPeerError(Exception):
    """A program or data set that a race needs is not installed."""


class Timed(NamedTuple):
    """An answer whose side has timed itself, to leave out starting another program."""

    seconds: float
    answer: Any


class Race(NamedTuple):
    """One job. Both sides take what ``data`` returns, and give their answers to ``check``."""

    name: str
    peer: str
    floor: float
    data: Callable[[], tuple[Any, ...]]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    check: Callable[[Any, Any], bool]


def run_r(script: str, files: dict[str, bytes]) -> Any:
    """Run R beside these files, and return the numbers that it prints."""
    if not shutil.which("Rscript"):
        raise MissingPeerError("install R")
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (files | {"race.R": script.encode()}).items():
            Path(folder, name).write_bytes(content)
        return np.array(subprocess.check_output(["Rscript", "race.R"], cwd=folder).split(), float)


def peak_megabytes() -> float:
    """Return the most memory that this process has held. Needs Linux."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result of a call that shares neither memory nor idle threads with another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _measure(
    data: Callable[[], tuple[Any, ...]], side: Callable[..., Any]
) -> tuple[float, float, Any]:
    """Return the best time, the peak memory and the answer. The first run is the warm-up."""
    arguments = data()
    side(*arguments)
    peak = peak_megabytes()
    times: list[float] = []
    while sum(times) < _SECONDS_OF_REPEATS and len(times) < _MOST_REPEATS:
        began = time.perf_counter()
        answer = side(*arguments)
        seconds, answer = (
            answer if isinstance(answer, Timed) else (time.perf_counter() - began, answer)
        )
        times.append(seconds)
    for worker in multiprocessing.active_children():  # joblib's would keep this process waiting.
        worker.terminate()
    return min(times), peak, answer


def run(races: list[Race]) -> bool:
    """Print a Markdown table, and return whether every answer was right and every floor met."""
    print("| Job | Peer | Ours | Peer's | Ratio | Floor | Peak MB, ours / peer's | Answers |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    passed = True
    for race in races:
        try:
            theirs, their_peak, their_answer = in_new_process(_measure, race.data, race.theirs)
        except (MissingPeerError, ImportError) as error:
            print(f"| {race.name} | {race.peer} | | | | {race.floor:g} | | skipped: {error} |")
            continue
        ours, our_peak, our_answer = in_new_process(_measure, race.data, race.ours)
        agrees, ratio = race.check(our_answer, their_answer), float(theirs / ours)
        passed &= agrees and ratio >= race.floor
        print(
            f"| {race.name} | {race.peer} | {duration(ours)} | {duration(theirs)} "
            f"| {ratio:.1f}{' MISSED' * (ratio < race.floor)} | {race.floor:g} "
            f"| {our_peak:.0f} / {their_peak:.0f} | {'agree' if agrees else 'DIFFER'} |",
            flush=True,
        )
    return passed


def duration(seconds: float) -> str:
    """Return a time to three digits."""
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"
