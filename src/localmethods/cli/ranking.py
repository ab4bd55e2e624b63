"""Ranks the methods for `compare`, and puts the outcome into words."""

from typing import NamedTuple

import numpy as np
import polars as pl

from localmethods.cli.folds import BASELINE, Folds, Outcome, cut_folds
from localmethods.cli.options import ESTIMATORS, Method
from localmethods.cli.terminal import print_figures, print_lines
from localmethods.cli.training import Job
from localmethods.text import counted, figure

_CLEAR = 2.0
"""In standard errors of the difference on the same rows."""
_NEARLY_ALL = 0.9
_MOST_LOESS_COLUMNS = 4


class Ranking(NamedTuple):
    """The outcomes, best first, and why any other method does not apply."""

    folds: Folds
    outcomes: list[Outcome]
    refusals: dict[str, str]

    @property
    def best(self) -> Outcome:
        """The best but the baseline."""
        return next(each for each in self.outcomes if each.method != BASELINE)

    def leaders(self) -> list[str]:
        """Return the first method, and those that are level with it."""
        return [each.method for each in self.outcomes if self._is_level(each)]

    def _is_level(self, outcome: Outcome) -> bool:
        """Return whether chance could explain its gap to the first."""
        gaps = outcome.losses - self.outcomes[0].losses
        # One huge loss swells the standard error as much as the gap, so count the rows too.
        is_clear = gaps.mean() > _CLEAR * gaps.std() / len(gaps) ** 0.5
        return not (is_clear or np.mean(gaps > 0) > max(_NEARLY_ALL, 1 - len(gaps) / 200))

    def values(self) -> pl.DataFrame:
        """Return a row for each method."""
        loss, second = ("log_loss", "accuracy") if self.folds.job.has_classes else ("rmse", "mae")
        rows = [
            (rank, each.method, *each.score, self.folds.second_score(each), round(each.seconds, 4))
            for rank, each in enumerate(self.outcomes, start=1)
        ]
        return pl.DataFrame(
            rows, ["rank", "method", loss, "standard_error", second, "seconds"], orient="row"
        )

    def lines(self) -> list[list[str]]:
        """Return the same as text, under a header."""
        has_classes = self.folds.job.has_classes
        second = "accuracy" if has_classes else "mean absolute error"
        lines = [["method", self.folds.loss_name, "standard error", second, "seconds"]]
        for _, method, loss, error, other, seconds in self.values().rows():
            shown = f"{other:.1%}" if has_classes else figure(other)
            lines.append(
                [method, figure(loss), f"{float(f'{error:.2g}'):,g}", shown, f"{seconds:.2f}"]
            )
        return lines

    def verdict(self) -> str:
        """Return what to conclude."""
        level = self.leaders()
        if BASELINE in level:
            return "No method is clearly better than the baseline, which ignores every column."
        others = f", though not clearly better than {' or '.join(level[1:])}" * (len(level) > 1)
        return f"The best is {level[0]}{others}. To use it, pass --method {level[0]}."

    def remarks(self) -> list[str]:
        """Return how the scores were made, and what they leave out."""
        remarks = [
            _scoring_remark(self.folds) + " The seconds are for one fit and its predictions."
        ]
        for each in self.outcomes:
            if each.n_unanswered:
                rows = counted(each.n_unanswered, "row")
                remarks.append(f"{each.method} had no answer for {rows}; the baseline's stood in.")
        return remarks + [
            f"{method} does not apply. {why}" for method, why in self.refusals.items()
        ]

    def show(self) -> None:
        """Print it all."""
        print_lines([[self.folds.job.title], []])
        print_figures(self.lines())
        print_lines([[], [self.verdict()], [], *([each] for each in self.remarks())])


def _scoring_remark(folds: Folds) -> str:
    """Return how the rows were held out."""
    n_rows, n_used = folds.job.n_rows, len(folds.used)
    sample = f" of a sample of {n_used:,} rows (see --rows)" * (n_used < n_rows)
    some = f"{len(folds.held)} of " * (len(folds.held) < folds.n_folds)
    baseline = "the shares of the classes" if folds.job.has_classes else "the mean"
    return (
        f"Scored on {some}{folds.n_folds} folds{sample}, with all tuning done inside each. "
        f"The baseline always predicts {baseline}."
    )


def rank_methods(folds: Folds) -> Ranking:
    """Score every method for this kind of target."""
    job, outcomes, refusals = folds.job, [folds.run(BASELINE)], {}
    for method, estimators in ESTIMATORS.items():
        if estimators[not job.has_classes]:
            try:
                _check_fit(method, job.features)
                outcomes.append(folds.run(method))
            except ValueError as error:
                refusals[str(method)] = str(error).split(". ")[0].rstrip(".") + "."
    if len(outcomes) == 1:
        raise ValueError(f"No method applies. {next(iter(refusals.values()))}")
    return _ranked(folds, outcomes, refusals)


def held_out(job: Job) -> Ranking:
    """Return the job's own method beside the baseline."""
    folds = cut_folds(job, 5, None)
    return _ranked(folds, [folds.run(job.request.method), folds.run(BASELINE)], {})


def _ranked(folds: Folds, outcomes: list[Outcome], refusals: dict[str, str]) -> Ranking:
    return Ranking(folds, sorted(outcomes, key=lambda each: each.score[0]), refusals)


def _check_fit(method: Method, features: pl.DataFrame) -> None:
    if method == Method.loess and features.width > _MOST_LOESS_COLUMNS:
        raise ValueError(f"It is meant for up to {_MOST_LOESS_COLUMNS} columns.")
