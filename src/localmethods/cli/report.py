"""The pages of `compare --report` and `fit --report`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from localmethods import plot
from localmethods.cli import pictures
from localmethods.cli.folds import BASELINE, Folds, Outcome
from localmethods.cli.options import Method
from localmethods.cli.page import Page
from localmethods.cli.ranking import Ranking
from localmethods.cli.summary import describe_model
from localmethods.cli.trained import file_rows
from localmethods.cli.training import Job
from localmethods.text import figure

_WORST_ROWS = 15
_MOST_COLUMNS = 30
_LONGEST_CELL = 60
_CAPTIONS = {
    "losses": "The loss of each method on rows that it had not seen. Shorter is better.",
    "calibration": "Near the dashed line, probabilities mean what they say. Bars cover 90%.",
    "residuals": "The errors on unseen rows. A tilt or a bend is something that the model misses.",
    "decision_regions": "What the model answers over the two numeric columns that tell most.",
    "smooth": "The fitted curve among the rows.",
    "loo_curve": "The loss of each size of neighbourhood that was tried.",
    "feature_weights": "How much each column counts in the distance.",
    "posterior_k": "How probable each number of neighbours is.",
    "posterior_beta": "How strongly the neighbours' vote decides the class.",
}


def loss_drawing(ranking: Ranking) -> pictures.Drawing:
    """Return the picture of the methods' losses."""
    scores = {each.method: each.score for each in ranking.outcomes}
    return partial(plot.losses, scores, ranking.folds.loss_name)


def score_drawing(folds: Folds, outcome: Outcome) -> pictures.Drawing:
    """Return the picture of one method's calibration or residuals."""
    truth = folds.targets[folds.scored]
    if folds.job.has_classes:
        return partial(plot.calibration, folds.classes[truth], outcome.answers, folds.classes)
    return partial(plot.residuals, pl.Series(folds.job.target.name, truth), outcome.answers)


def write_comparison(ranking: Ranking, path: Path) -> None:
    """Write the ranking, and an account of the best method on the rows that were compared."""
    job, used = ranking.folds.job, np.sort(ranking.folds.used)
    page = _opening(job, ranking, ranking.verdict())
    best = job.part(Method(ranking.best.method), used, job.target.gather(used))
    _figures(page, [loss_drawing(ranking), score_drawing(ranking.folds, ranking.best)])
    _closing(page, best, best.fit(), ranking, path)


def write_fit(job: Job, model: Any, ranking: Ranking, path: Path) -> None:
    """Write an account of one model."""
    how = "not clearly" if BASELINE in ranking.leaders() else "clearly"
    verdict = f"{job.request.method} is {how} better than ignoring every column."
    page = _opening(job, ranking, verdict)
    _figures(page, [score_drawing(ranking.folds, ranking.best)])
    _closing(page, job, model, ranking, path)


def _opening(job: Job, ranking: Ranking, verdict: str) -> Page:
    page = Page(job.title)
    page.say(f"From {job.file.path.name}.", is_small=True)
    page.heading("Scores")
    page.say(verdict)
    page.table(ranking.lines(), numbers=range(1, 5))
    page.say(*ranking.remarks(), is_small=True)
    return page


def _figures(page: Page, drawings: Sequence[Any]) -> None:
    page.figures(
        [(pictures.render([each], "svg", True), _CAPTIONS[each.func.__name__]) for each in drawings]
    )


def _closing(page: Page, job: Job, model: Any, ranking: Ranking, path: Path) -> None:
    page.heading(f"The model: {job.request.method}")
    _figures(page, pictures.overview(model) + pictures.tuning(model))
    for title, lines in describe_model(job, model).items():
        if title != "Column weights":
            page.table(
                [[title, ""], *([line[0].strip(), line[1]] for line in lines if len(line) > 1)]
            )
    page.heading("The worst-predicted rows")
    page.say(
        "Each was predicted without its fold. Look here for mistakes in the data. Rows are "
        "counted from 1 below the header.",
        is_small=True,
    )
    lines = _worst_rows(ranking.folds, ranking.best)
    page.table(lines, numbers=[0, 3] if job.has_classes else range(4))
    page.write(path)


def _worst_rows(folds: Folds, outcome: Outcome) -> list[list[str]]:
    job, worst = folds.job, np.argsort(-outcome.losses, kind="stable")[:_WORST_ROWS]
    truth, answers = folds.targets[folds.scored[worst]], outcome.answers[worst]
    rows = file_rows(folds.scored[worst], job.dropped)
    if job.has_classes:
        header = ["predicted", "probability of the truth"]
        shares = answers[np.arange(len(worst)), truth]
        guesses = folds.classes[answers.argmax(axis=1)]
        cells = [[str(guess), f"{share:.2g}"] for guess, share in zip(guesses, shares, strict=True)]
    else:
        header = ["predicted", "error"]
        cells = [[figure(fit), figure(y - fit)] for y, fit in zip(truth, answers, strict=True)]
    # A column that was left out of the model, such as a person's name, stays out of the page.
    names = [job.target.name, *job.features.columns[:_MOST_COLUMNS]]
    lines = [["row", names[0], *header, *names[1:]]]
    for row, own in zip(rows.tolist(), cells, strict=True):
        typed = [(job.file.text.get_column(name)[row - 1] or "")[:_LONGEST_CELL] for name in names]
        number = job.file.lines[row - 1] if job.file.folder else row
        lines.append([str(number), typed[0], *own, *typed[1:]])
    return lines
