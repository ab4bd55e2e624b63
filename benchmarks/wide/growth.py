"""How time and memory grow: each method's defaults, and an answer for every row, in two columns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import localmethods as lm
from benchmarks.wide.tables import SHAPES, Data, make
from benchmarks.wide.timing import measure, shown

_SIZES = (100, 10_000, 100_000, 1_000_000)
_MOST_TIME = 20
_MOST_MEMORY = 12


class Job(NamedTuple):
    """A method with its defaults."""

    name: str
    run: Callable[[Data], Any]
    n_columns: int = 2
    sizes: tuple[int, ...] = _SIZES
    is_exempt: bool = False
    """Whether the manual says that the method itself needs more."""


def _every_row(kind: Any, method: str, data: Data) -> Any:
    y = data.classes if method == "predict_proba" else data.y
    return getattr(kind().fit(data.X, y), method)(data.X)


def _job(name: str, method: str, n_columns: int = 2, **settings: Any) -> Job:
    label = f"`{name}`{', one column' * (n_columns == 1)}"
    return Job(label, partial(_every_row, getattr(lm, name), method), n_columns, **settings)


JOBS = [
    Job("`NeighborIndex`, k = 10", lambda d: lm.NeighborIndex(d.X).query(d.X, 10)),
    Job("`NeighborsTransformer`", lambda d: lm.NeighborsTransformer().fit_transform(d.X)),
    _job("KNNClassifier", "predict_proba"),
    _job("KNNRegressor", "predict"),
    _job("RadiusClassifier", "predict_proba"),
    _job("RadiusRegressor", "predict"),
    _job("BayesianKNNClassifier", "predict_proba", sizes=(100, 1000, 10_000), is_exempt=True),
    Job("`condense`", lambda d: lm.condense(d.X, d.classes)),
    Job("`edit`", lambda d: lm.edit(d.X, d.classes)),
    _job("KernelDensity", "pdf"),
    _job("Histogram", "pdf"),
    _job("KNNDensity", "pdf"),
    _job("NadarayaWatson", "predict"),
    _job("LocalPolynomial", "predict"),
    _job("Loess", "predict", is_exempt=True),
    _job("Loess", "predict", 1),
    _job("SmoothingSpline", "predict", 1),
    _job("KernelDensityClassifier", "predict_proba"),
    _job("NaiveBayes", "predict_proba"),
]


def _worst_step(values: Any, limit: int, job: Job) -> str:
    with np.errstate(invalid="ignore"):
        step = np.max(np.divide(values[:, 1:], values[:, :-1]))
    return f"{step:.0f}{' OVER' * (not step <= limit and not job.is_exempt)}"


def run(only: str) -> bool:
    """Print each job's worst time over the shapes, and return whether none grew too fast."""
    sizes = " | ".join(f"{size:,} rows" for size in _SIZES)
    print(f"| Job | {sizes} | Time grows | Memory grows |\n|---|{'--:|' * 6}")
    passed = True
    for job in (job for job in JOBS if only in job.name):
        makers = [partial(make, shape, n_columns=job.n_columns) for shape in SHAPES]
        times = np.array([[measure(job.run, each, n) for n in job.sizes] for each in makers])
        peaks = np.array([[measure(job.run, makers[1], n, True, 200) for n in job.sizes[1:]]])
        worst = dict(zip(job.sizes, map(shown, times.max(axis=0)), strict=True))
        steps = _worst_step(times[:, 1:], _MOST_TIME, job), _worst_step(peaks, _MOST_MEMORY, job)
        passed &= "OVER" not in "".join(steps)
        cells = [job.name, *(worst.get(size, "") for size in _SIZES), *steps]
        print(f"| {' | '.join(cells)} |", flush=True)
    return passed
