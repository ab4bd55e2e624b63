"""Search beyond memory: over a mapped file, and on two workers of one thread each."""

import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import localmethods as lm
from benchmarks.racing import duration, in_new_process

_COLUMNS, _K, _SHARD_ROWS = 32, 120, 500_000


def _rows(seed: int, size: int) -> Any:
    """Return float32 rows near a curved surface of 12 dimensions."""
    mixing, random = (
        np.random.default_rng(0).normal(size=(12, _COLUMNS)),
        np.random.default_rng(seed + 1),
    )
    values = np.tanh(random.standard_normal((size, 12), np.float32) @ mixing.astype(np.float32) / 4)
    return values + random.standard_normal(values.shape, np.float32) / 10


def _private_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) / 976.6


def _watched(work: Callable[[], Any]) -> tuple[float, float, Any]:
    """Return the time, the peak of private memory, and the answer."""
    peaks, done = [_private_megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            peaks.append(_private_megabytes())

    threading.Thread(target=watch).start()
    began = time.perf_counter()
    try:
        answer = work()
        return time.perf_counter() - began, max(peaks), answer
    finally:
        done.set()


def _read(path: Path, start: int) -> Any:
    return np.array(np.load(path, mmap_mode="r")[start : start + _SHARD_ROWS])


def _search(way: str, path: Path, n_rows: int, queries: Any) -> list[Any]:
    X = np.load(path, mmap_mode="r")[:n_rows]
    lm.NeighborIndex(np.array(X[:50_000])).query(queries[:500], _K)
    if way == "workers":
        import dask
        import dask.array as da
        from distributed import Client, wait

        client = Client(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=50,
        )
        parts = (dask.delayed(_read)(path, start) for start in range(0, n_rows, _SHARD_ROWS))
        X = da.concatenate([da.from_delayed(p, (_SHARD_ROWS, _COLUMNS), np.float32) for p in parts])
        wait(X := X.persist())
        lm.NeighborIndex(X[:200_000].rechunk(50_000)).query(queries[:500], _K)
    X = np.array(X) if way == "memory" else X
    building, peak, index = _watched(lambda: lm.NeighborIndex(X))
    one = min(_watched(lambda: index.query(queries[:1], _K))[0] for _ in range(3))
    runs = [_watched(lambda: index.query(queries, _K)[0]) for _ in range(2)]
    searching, later, distances = min(runs, key=lambda run: run[0])
    if way == "workers":
        client.shutdown()
    return [building, one, searching, max(peak, later), distances]


def run(n_rows: int = 6_000_000, n_queries: int = 10_000) -> bool:
    """Print the times and the memory, and return whether the answers agree and the limits hold."""
    print(
        "| Rows | Where | Build | One query | All queries | Private MB |\n|--:|---|--:|--:|--:|--:|"
    )
    queries, found = _rows(-1, n_queries), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        np.save(path, np.vstack([_rows(at, _SHARD_ROWS) for at in range(n_rows // _SHARD_ROWS)]))
        for way, size in (
            ("memory", n_rows),
            ("mapped", n_rows),
            ("workers", n_rows),
            ("workers", n_rows // 4),
        ):
            *times, peak, _ = found[way, size] = in_new_process(_search, way, path, size, queries)
            print(
                f"| {size:,} | {way} | {' | '.join(map(duration, times))} | {peak:.0f} |",
                flush=True,
            )
    memory, mapped, workers = (found[way, n_rows] for way in ("memory", "mapped", "workers"))
    ratio = (workers[0] + workers[2]) / (memory[0] + memory[2])
    print(f"\nTwo workers take {ratio:.2f} times as long as two threads, building included.")
    agree = all(np.allclose(each[4], memory[4], 1e-12) for each in (mapped, workers))
    return agree and ratio <= 1.3 and mapped[3] < n_rows * _COLUMNS * 4 / 2e6
