"""Times one call in a process of its own, and gives up on one that takes too long."""

import math
import multiprocessing
import os
import signal
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle

from benchmarks.racing import Timed, duration

PATIENCE_SECONDS = 120

_WARM_UP_ROWS = 1500
_QUICK_SECONDS = 5.0
"""A job under this runs again, in case it had something to compile."""
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["sklearn.neighbors", "pandas", "numba", "scipy.stats"])


def _once(job: Callable[[Any], Any], data: Any) -> float:
    began = time.perf_counter()
    answer = job(data)
    return answer.seconds if isinstance(answer, Timed) else time.perf_counter() - began


def _measure(packed: bytes, n_rows: int, is_traced: bool, patience: int, pipe: Any) -> None:
    os.setpgrp()
    warnings.simplefilter("ignore")
    job, make = cloudpickle.loads(packed)
    job(make(min(n_rows, _WARM_UP_ROWS)))
    data = make(n_rows)
    signal.alarm(patience)
    if is_traced:
        tracemalloc.start()
        job(data)
        pipe.send(tracemalloc.get_traced_memory()[1])
        return
    seconds = _once(job, data)
    pipe.send(min(seconds, _once(job, data)) if seconds < _QUICK_SECONDS else seconds)


def measure(
    job: Callable[[Any], Any],
    make: Callable[[int], Any],
    n_rows: int,
    is_traced: bool = False,
    patience: int = PATIENCE_SECONDS,
) -> float:
    """Return the seconds of ``job(make(n_rows))``, or if traced the most bytes that it held.

    It is infinite if the job ran out of time, and NaN if it failed.
    """
    ours, theirs = _PROCESSES.Pipe(False)
    arguments = cloudpickle.dumps((job, make)), n_rows, is_traced, patience, theirs
    process = _PROCESSES.Process(target=_measure, args=arguments)
    process.start()
    process.join()
    if ours.poll():
        return float(ours.recv())
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # Any program that the job started.
    return math.inf if process.exitcode == -signal.SIGALRM else math.nan


def shown(seconds: float, patience: int = PATIENCE_SECONDS) -> str:
    """Return a measured time for a table."""
    if math.isnan(seconds):
        return "FAILED"
    return f"> {patience} s" if seconds == math.inf else duration(seconds)
