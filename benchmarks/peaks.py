"""How near the inner loops come to what the processor and its memory can do at all."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks.datasets import points
from localmethods.engine.jit import compiled
from localmethods.engine.lanes import SINGLE_WIDTH, WIDTH, load, multiply_add, store
from localmethods.engine.threads import run_chunks, thread_count

_ROUNDS = 10**7
_CHAINS = 6
_EXP_STEPS = 15
"""The multiplications of a Gaussian term beyond each column's two: the exponential and the sum."""


@compiled
def _multiply_and_add(values: Any, rounds: int) -> None:
    x = load(values, 0)
    a, b, c, d, e, f = x, x + 1, x + 2, x + 3, x + 4, x + 5
    for _ in range(rounds):
        a, b, c = multiply_add(a, x, x), multiply_add(b, x, x), multiply_add(c, x, x)
        d, e, f = multiply_add(d, x, x), multiply_add(e, x, x), multiply_add(f, x, x)
    store(values, 0, a + b + c + d + e + f)


@compiled
def _read(values: Any, out: Any) -> None:
    total = load(out, 0)
    for at in range(0, len(values) - WIDTH + 1, WIDTH):
        total = total + load(values, at)
    store(out, 0, total)


def _seconds(work: Callable[[], Any]) -> float:
    return min(timeit.repeat(work, number=1, repeat=7))


def _peak_steps(dtype: Any, width: int) -> float:
    """Return the most fused multiplications and additions in a second, on every core."""
    threads = thread_count(-1)

    def work(_: slice) -> None:
        _multiply_and_add(np.full(width, 0.5, dtype), _ROUNDS)

    seconds = _seconds(lambda: run_chunks(work, threads, threads, largest=1))
    return threads * _ROUNDS * _CHAINS * width / seconds


def _peak_bytes(values: Any) -> float:
    def work(some: slice) -> None:
        _read(values[some], np.zeros(WIDTH))

    threads = thread_count(-1)
    return values.nbytes / _seconds(lambda: run_chunks(work, len(values), threads, 2**20))


def run() -> bool:
    """Print each loop's rate, as its public call reaches it, beside the peak."""
    X, Q = points("normal", 100_000, 64, 10_000)
    index, pairs = lm.NeighborIndex(X, method="scan"), len(X) * len(Q)
    direct, line = (
        lm.KernelDensity(50.0, rtol=0).fit(X[:1000, :8]),
        points("normal", 10**8, 1, 0)[0],
    )
    gridded, queries = lm.KernelDensity(0.05).fit(line), np.ascontiguousarray(X[:, :8])
    counted, bandwidth = lm.Histogram(100, (-6, 6)), _peak_bytes(line[:, 0])
    rates = [
        (
            "Scan; 100,000 × 64 noise",
            "float32 multiplications",
            pairs * 65 / _seconds(lambda: index.query(Q, 10)),
            _peak_steps(np.float32, SINGLE_WIDTH),
        ),
        (
            "Direct Gaussian sum; 8 columns",
            "float64 multiplications",
            1000 * len(queries) * (2 * 8 + _EXP_STEPS) / _seconds(lambda: direct.pdf(queries)),
            _peak_steps(np.float64, WIDTH),
        ),
        (
            "`Histogram`; 10⁸ rows",
            "bytes",
            line.nbytes / _seconds(lambda: counted.fit(line)),
            bandwidth,
        ),
        ("Binning for `grid`; 10⁸ rows", "bytes", line.nbytes / _seconds(gridded.grid), bandwidth),
    ]
    print("| Loop | Counted in | 10⁹ a second | Peak | Share |\n|---|---|--:|--:|--:|")
    for name, unit, rate, peak in rates:
        print(f"| {name} | {unit} | {rate / 1e9:.1f} | {peak / 1e9:.1f} | {rate / peak:.0%} |")
    return True
