"""The arguments and options that commands share."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option


class Task(StrEnum):
    """What kind of answer is wanted."""

    auto = "auto"
    classify = "classify"
    regress = "regress"


class Method(StrEnum):
    """The predictors."""

    knn = "knn"
    radius = "radius"
    bayesian_knn = "bayesian-knn"
    nadaraya_watson = "nadaraya-watson"
    local_polynomial = "local-polynomial"
    loess = "loess"
    spline = "spline"
    kernel_density = "kernel-density"
    naive_bayes = "naive-bayes"


ESTIMATORS = {
    Method.knn: ("KNNClassifier", "KNNRegressor"),
    Method.radius: ("RadiusClassifier", "RadiusRegressor"),
    Method.bayesian_knn: ("BayesianKNNClassifier", None),
    Method.nadaraya_watson: (None, "NadarayaWatson"),
    Method.local_polynomial: (None, "LocalPolynomial"),
    Method.loess: (None, "Loess"),
    Method.spline: (None, "SmoothingSpline"),
    Method.kernel_density: ("KernelDensityClassifier", None),
    Method.naive_bayes: ("NaiveBayes", None),
}
"""Each method's estimator for classes and for numbers."""

Table = Annotated[
    Path, Argument(metavar="TABLE", help="The training table: CSV, Excel, Parquet or JSON Lines.")
]
AnyTable = Annotated[
    Path, Argument(metavar="TABLE", help="The table: CSV, Excel, Parquet or JSON Lines.")
]
New = Annotated[Path, Argument(metavar="NEW", help="The rows to answer for.")]
Target = Annotated[
    str | None, Option("--target", "-t", metavar="COL", help="The column to predict.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write CSV to this file.")
]
TaskChoice = Annotated[Task, Option(help="Whether the target holds classes or quantities.")]
Neighbors = Annotated[
    int | None,
    Option(
        "--neighbors",
        "-k",
        min=1,
        metavar="K",
        help="Use textbook kNN with this k, and tune nothing.",
    ),
]
Metric = Annotated[
    str, Option(metavar="NAME", help="The distance, such as euclidean, manhattan or gower.")
]
Columns = Annotated[list[str] | None, Option(metavar="A,B", help="Use only these columns.")]
Ignore = Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")]
Categorical = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Columns that are categories, whatever they look like."),
]
Weights = Annotated[str | None, Option(metavar="COL", help="The column of each row's weight.")]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help="The decimal mark, '.' or ',', where a file leaves it open."),
]
Dates = Annotated[
    str | None,
    Option(metavar="ORDER", help="The order of dates, dmy or mdy, where a file leaves it open."),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="For text that is not Unicode or Western Windows, such as cp1251."),
]
Sheet = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="The sheet of a workbook. Give it again if NEW's is another."),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="The Dask cluster on which to read a folder of Parquet files."),
]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Draw a picture in this .png, .svg or .pdf file.")
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write a page with scores and pictures.")
]


class Request(NamedTuple):
    """How to read the training table and what to fit. Each field is an argument or option."""

    table: Table
    target: Target = None
    method: Annotated[
        Method, Option("--method", "-m", metavar="NAME", help=f"One of {', '.join(Method)}.")
    ] = Method.knn
    task: TaskChoice = Task.auto
    neighbors: Neighbors = None
    metric: Metric = "auto"
    columns: Columns = None
    ignore: Ignore = None
    categorical: Categorical = None
    decimal: Decimal = None
    dates: Dates = None
    encoding: Encoding = None
    sheet: Sheet = None
    scheduler: Scheduler = None


def with_request(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's first parameter, a named tuple, in its place."""
    first, *own = inspect.signature(command).parameters.values()
    kind = first.annotation

    @functools.wraps(command)
    def run(**given: Any) -> None:
        request = kind._make(given.pop(name) for name in kind._fields)
        if request.scheduler is None:
            command(request, **given)
            return
        from localmethods.cli.folders import connected

        if not request.table.is_dir():
            raise ValueError(f"--scheduler is for a folder of Parquet files, not {request.table}.")
        with connected(request.scheduler):
            command(request, **given)

    shared = list(inspect.signature(kind).parameters.values())
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in [*shared[:2], *own, *shared[2:]]]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
