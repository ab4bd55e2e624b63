"""Runs chunks of work on threads.

Numba's own parallel loops die after ``fork``, can abort under two Python threads and ignore
Ctrl-C. Short chunks of a function that releases the GIL are as fast, and do none of that.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController

Reporter = Callable[[str, int, int], None]
reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)
"""Hears the label of a job, how much of it is done, and its size."""

thread_limit: ContextVar[int] = ContextVar("thread_limit", default=2**31)
"""Overrides ``n_jobs`` where something else has already spread the work over the cores."""

_SHORTEST = 0.0005
_LONGEST = 0.03
"""Seconds for a chunk: long enough to repay taking the GIL, short enough to answer Ctrl-C."""


class _Shared:
    """What the threads of one process share. A forked child inherits none of its threads."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="localmethods")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.__init__)  # type: ignore[misc]


def report(label: str, done: int, total: int) -> None:
    """Tell the `reporter`, if this thread has one and the job a label."""
    if label and (listener := reporter.get()):
        listener(label, done, total)


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads for ``n_jobs``: -1 is every core allowed, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all; got {n_jobs!r}.")
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(n_jobs, cores) if n_jobs > 0 else max(1, cores + 1 + n_jobs)


def run_chunks(
    work: Callable[[slice], object],
    size: int,
    threads: int,
    smallest: int = 1,
    largest: int = 2**62,
    label: str = "",
) -> None:
    """Call ``work`` on slices that cover ``range(size)``, in the caller's thread and others.

    Slices grow from ``smallest`` while they stay quick, so the outcome must not depend on where
    they fall. A job with a label reports its progress.
    """
    smallest = max(1, min(smallest, largest))
    if size <= smallest:
        if size:
            work(slice(0, size))
        return
    threads = min(threads, thread_limit.get(), -(-size // smallest))
    lock = threading.Lock()
    taken = 0

    def drain() -> None:
        nonlocal taken
        least = most = smallest
        try:
            while True:
                with lock:
                    start = taken
                    fair_share = (size - start) // (threads + (threads > 1))
                    taken = stop = min(size, start + min(max(fair_share, least), most))
                if start == size:
                    return
                report(label, start, size)
                began = time.perf_counter()
                work(slice(start, stop))
                rate = (stop - start) / max(time.perf_counter() - began, 1e-6)
                most = max(smallest, min(int(rate * _LONGEST), 16 * (stop - start), largest))
                least = max(smallest, int(rate * _SHORTEST))
        finally:
            with lock:
                taken = size  # After an error or Ctrl-C, the other threads take no more.

    helpers = []
    with suppress(RuntimeError):  # The pool shuts once the main thread has ended.
        for _ in range(threads - 1):
            helpers.append(_shared.pool.submit(drain))
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    report(label, size, size)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep matrix products on their caller's thread.

    That honours ``n_jobs``, and keeps BLAS's idle threads from spinning beside ours.
    """
    with _shared.lock:
        if not _shared.blas_users:
            _shared.blas_limit = _blas().limit(limits=1)
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if not _shared.blas_users:
                _shared.blas_limit.restore_original_limits()
