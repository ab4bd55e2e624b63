"""Scores methods on rows that neither they nor their tuning have seen."""

import time
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from localmethods.arrays import AnyArray, FloatArray, IntArray
from localmethods.cli.training import Job
from localmethods.engine.threads import report
from localmethods.progress import muted
from localmethods.tables.arranging import arrange, read_block
from localmethods.tables.copies import has_copies
from localmethods.tables.frames import Table
from localmethods.tables.sites import mix

BASELINE = "baseline"

_SCORED_ROWS = 10_000
_LEAST_PROBABILITY = 1e-15


class Outcome(NamedTuple):
    """One method's answers for the scored rows. Where it gave none, the baseline's stand in."""

    method: str
    answers: FloatArray
    """Probabilities of shape (n_rows, n_classes), or predictions."""
    losses: FloatArray
    """Log losses, or squared errors."""
    seconds: float
    n_unanswered: int

    @property
    def score(self) -> tuple[float, float]:
        """The log loss or the RMS error, and its standard error."""
        mean, error = self.losses.mean(), self.losses.std() / max(len(self.losses) - 1, 1) ** 0.5
        if self.answers.ndim == 2:
            return float(mean), float(error)
        return float(mean**0.5), float(error / (2 * mean**0.5)) if mean else 0.0


@dataclass(frozen=True)
class Folds:
    """A table cut into folds, whatever the order of its rows."""

    job: Job
    classes: AnyArray
    targets: AnyArray
    """Each row's class code or number."""
    used: IntArray
    """The rows that take part."""
    held: list[IntArray]
    n_folds: int

    @property
    def scored(self) -> IntArray:
        return np.concatenate(self.held)

    @property
    def loss_name(self) -> str:
        return "log loss" if self.job.has_classes else "RMS error"

    def run(self, method: Any) -> Outcome:
        """Fit and tune a method without each fold in turn, and ask it about that fold."""
        parts, seconds, n_unanswered = [], 0.0, 0
        for done, held in enumerate(self.held):
            report(f"Scoring {method}", done, len(self.held))
            rest = np.setdiff1d(self.used, held, assume_unique=True)
            answers = self._baseline(rest, len(held))
            if method != BASELINE:
                began = time.perf_counter()
                own = self._answers(method, rest, held)
                # The first fold may wait for compiling, so the quickest speaks for all.
                seconds = min(seconds or np.inf, time.perf_counter() - began)
                n_unanswered += int(np.isnan(own).reshape(len(own), -1).any(axis=1).sum())
                answers = np.where(np.isnan(own), answers, own)
            parts.append(answers)
        answers, truth = np.concatenate(parts), self.targets[self.scored]
        if self.job.has_classes:
            losses = -np.log(np.maximum(answers[np.arange(len(truth)), truth], _LEAST_PROBABILITY))
        else:
            losses = (answers - truth) ** 2
        return Outcome(str(method), answers, losses, seconds, n_unanswered)

    def _baseline(self, rest: IntArray, n_held: int) -> FloatArray:
        if not self.job.has_classes:
            return np.full(n_held, self.targets[rest].mean())
        counts = np.maximum(np.bincount(self.targets[rest], minlength=len(self.classes)), 0.5)
        return np.tile(counts / counts.sum(), (n_held, 1))

    def _answers(self, method: Any, rest: IntArray, held: IntArray) -> FloatArray:
        job = self.job
        part = job.part(method, rest, pl.Series(job.target.name, self.targets[rest]))
        with muted(), warnings.catch_warnings(action="ignore"):
            model = part.fit()
            if not job.has_classes:
                return np.asarray(model.predict(job.features[held]))
            # A class that only this fold has gets half a row's share, as from the baseline.
            shares = np.full((len(held), len(self.classes)), 0.5 / len(rest))
            shares[:, model.classes_] = model.predict_proba(job.features[held])
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def second_score(self, outcome: Outcome) -> float:
        """Return the accuracy, or the mean absolute error."""
        truth = self.targets[self.scored]
        if self.job.has_classes:
            return float(np.mean(outcome.answers.argmax(axis=1) == truth))
        return float(np.abs(outcome.answers - truth).mean())


def cut_folds(job: Job, n_folds: int, most_rows: int | None) -> Folds:
    """Deal up to ``most_rows`` rows into folds, each class evenly and any copies of a row together.

    Of a large table, only enough folds are scored to hold 10,000 rows.
    """
    labels = [column.name for column in job.features if column.dtype == pl.String]
    table = Table(job.features)
    read = read_block(table, job.target, None, None, labels, has_classes=job.has_classes)
    training = arrange(*read, threads=1)
    rows, values = training.rows, training.targets[:, 0]
    groups: IntArray = np.arange(len(rows))
    groups = rows.sites_of(groups) if has_copies(rows, training.targets) else groups
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    if len(firsts) < 2 * n_folds:
        raise ValueError(
            f"{n_folds} folds need {2 * n_folds} distinct rows; the table has {len(firsts)}."
        )
    shuffled = np.argsort(mix(np.arange(len(firsts), dtype=np.uint64)))
    taken = shuffled[: max(len(firsts) * (most_rows or len(rows)) // len(rows), 2 * n_folds)]
    if job.has_classes:
        # Classes take their turns by where each first occurs, so that their names cannot matter.
        _, starts, codes = np.unique(values[firsts], return_index=True, return_inverse=True)
        taken = taken[np.argsort(starts[codes[taken]], kind="stable")]
    size = len(taken) * len(rows) // len(firsts)
    n_parts = max(n_folds, size // _SCORED_ROWS)
    parts = np.full(len(firsts), -1)
    parts[taken] = np.arange(len(taken)) % n_parts
    n_scored = min(n_folds, -(-_SCORED_ROWS * n_parts // size))
    targets = np.empty_like(values)
    targets[rows.numbers] = values
    held = [rows.numbers[parts[groups] == part] for part in range(n_scored)]
    classes = training.heading.classes[0] if job.has_classes else np.empty(0)
    return Folds(job, classes, targets, rows.numbers[parts[groups] >= 0], held, n_parts)
