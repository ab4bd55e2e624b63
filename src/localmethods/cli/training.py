"""From the user's files to a fitted model and the rows to ask it about."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

import localmethods
from localmethods.arrays import IntArray
from localmethods.cli.cells import Habits
from localmethods.cli.features import distance_settings, feature_names, load_features
from localmethods.cli.loading import refuse_infinity, values_of
from localmethods.cli.options import ESTIMATORS, Method, Request, Task
from localmethods.cli.reading import TableFile
from localmethods.cli.terminal import note
from localmethods.storage.archive import is_model_file
from localmethods.tables.schema import listed
from localmethods.text import counted

_MOST_NUMBERED_CLASSES = 10
_FEWEST_ROWS_PER_CLASS = 5


@dataclass(frozen=True)
class Job:
    """The training rows that have a target, and the columns to predict it from."""

    request: Request
    file: TableFile
    features: pl.DataFrame
    target: pl.Series
    dropped: IntArray
    """The rows of the file, counting from 0, that have no target."""
    has_classes: bool
    is_sharded: bool = False
    """Whether to fit the whole folder, of which the rows here are a sample."""

    def fit(self) -> Any:
        """Return the fitted estimator."""
        request, k = self.request, self.request.neighbors
        if k is not None and k > len(self.target):
            raise ValueError(f"-k {k} is more than the {len(self.target):,} training rows.")
        model = getattr(localmethods, str(ESTIMATORS[request.method][not self.has_classes]))()
        settings = distance_settings(request.metric, self.features) | {"n_neighbors": k or "auto"}
        if request.metric == "auto":
            del settings["metric"]
        model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
        if not self.is_sharded:
            return model.fit(self.features, self.target)
        kind = pl.String if self.target.dtype == pl.String else None
        names, folder = self.features.columns, self.file.folder
        return model.fit(*folder.arguments(self.file, names, self.target.name, kind=kind))

    def part(self, method: Any, rows: IntArray, target: pl.Series) -> "Job":
        """Return the job of another method on some of these rows, which have these targets."""
        request, features = self.request._replace(method=method), self.features[rows]
        return replace(self, request=request, features=features, target=target, is_sharded=False)

    @property
    def n_rows(self) -> int:
        """The rows of the table or the folder."""
        return self.file.n_rows if self.file.folder else self.features.height

    @property
    def title(self) -> str:
        """What is predicted from what."""
        kind = counted(self.target.n_unique(), "class") if self.has_classes else "a number"
        size = f"{counted(self.features.width, 'column')} of {counted(self.n_rows, 'row')}"
        return f"Predicting {self.target.name} ({kind}) from {size}"

    @property
    def skipped(self) -> IntArray:
        """The rows that the fitted model's row numbers pass over."""
        return self.dropped[:0] if self.is_sharded else self.dropped

    @property
    def habits(self) -> Habits:
        """How to read the rows to answer for."""
        return self.file.habits(self.features.columns)


def prepare(request: Request) -> Job:
    """Read the training table, and say what was left out of it."""
    task = _task(request)
    if is_model_file(request.table):
        raise ValueError(f"{request.table} is a fitted model. This command takes a table.")
    file = load_features(request.table, request, request.target)
    if request.target is None:
        raise ValueError(
            f"Name the column to predict with --target: one of {listed(file.text.columns, 20)}."
        )
    name = file.column(request.target)
    target = values_of(file, name)
    has_target = target.is_not_null()
    if not has_target.any():
        raise ValueError(f"Column {name!r} of {file.path} is empty: there is nothing to learn.")
    if not has_target.all():
        some = "some" if file.folder else f"{target.null_count():,} of {len(target):,}"
        note(f"Left out {some} rows, which have no {name!r}.")
    names = feature_names(file, request, name)
    refuse_infinity(file, [*names, name])
    features = pl.DataFrame([file.values[name] for name in names]).filter(has_target)
    target = target.filter(has_target)
    if task == Task.classify and request.task == Task.auto:
        _refuse_quantity(name, target, request.method)
    has_classes = _holds_classes(name, target, task)
    typed = file.text.get_column(name).alias("").str.strip_chars()
    if has_classes and target.dtype.is_integer() and typed.str.contains(r"^0\d").any():
        # A code such as 007 is the name of its class.
        file = file.with_values(typed.set(~has_target, None).alias(name))
        target = values_of(file, name).filter(has_target)
    if has_classes and target.dtype.is_float():
        target = target.cast(pl.String)
    dropped = (~has_target).arg_true().to_numpy().astype("int64")
    return Job(request, file, features, target.alias(name), dropped, has_classes, bool(file.folder))


def _task(request: Request) -> Task:
    """Return the task that was asked for or that the method implies, or raise if they disagree."""
    method, (classifier, regressor) = request.method, ESTIMATORS[request.method]
    if request.neighbors is not None and method != Method.knn:
        raise ValueError(f"-k is for --method knn, not {method}.")
    if request.metric != "auto" and method not in (Method.knn, Method.radius, Method.bayesian_knn):
        raise ValueError(f"--metric is for --method knn, radius or bayesian-knn, not {method}.")
    if classifier and regressor:
        return request.task
    implied = Task.classify if classifier else Task.regress
    if request.task not in (Task.auto, implied):
        raise ValueError(f"--method {method} cannot {request.task}. Use knn, or leave --task out.")
    return implied


def _refuse_quantity(name: str, target: pl.Series, method: Method) -> None:
    """Raise if a method for classes alone was given what is surely a quantity."""
    most = max(_MOST_NUMBERED_CLASSES, len(target) / _FEWEST_ROWS_PER_CLASS / 4)
    if target.dtype.is_numeric() and (count := target.n_unique()) > most:
        raise ValueError(
            f"--method {method} predicts classes, but {name!r} holds {count:,} different numbers. "
            "Use another method, or insist with --task classify."
        )


def _holds_classes(name: str, target: pl.Series, task: Task) -> bool:
    is_label = target.dtype in (pl.String, pl.Boolean)
    if not (is_label or target.dtype.is_numeric()):
        raise ValueError(
            f"The target {name!r} holds dates. Turn them into numbers, or name the column "
            "in --categorical to predict them as classes."
        )
    if task == Task.regress and target.dtype == pl.String:
        raise ValueError(
            f"Regression needs numbers, but {name!r} holds text such as {target[0]!r}."
        )
    if task != Task.auto or is_label:
        return task != Task.regress
    count = target.n_unique()
    most = min(_MOST_NUMBERED_CLASSES, max(2, len(target) / _FEWEST_ROWS_PER_CLASS))
    if target.dtype.is_integer() and count <= most:
        note(
            f"Taking the {count} values of {name!r} as classes. "
            "For a quantity, pass --task regress."
        )
        return True
    return False
