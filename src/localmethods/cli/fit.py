"""The `fit` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from localmethods.cli.options import Plot, Report, Request, with_request


@with_request
def fit(
    request: Request,
    save: Annotated[
        Path | None, Option(metavar="MODEL", help="Save the model, for predict and explain.")
    ] = None,
    plot: Plot = None,
    report: Report = None,
) -> None:
    """Tune a model on TABLE, and show its settings, its score, and checks of the table."""
    from localmethods.cli.summary import describe_model, describe_scores
    from localmethods.cli.terminal import note, print_lines
    from localmethods.cli.trained import save_model
    from localmethods.cli.training import prepare
    from localmethods.cli.writing import check_outputs
    from localmethods.progress import show_progress

    check_outputs([request.table], save=save, plot=plot, report=report)
    job = prepare(request)
    with show_progress():
        model = job.fit()
        if save:
            save_model(job, model, save)
        scores, groups = describe_scores(job, model), describe_model(job, model)
    checks = groups.pop("Checks of the table", None)
    print_lines([[job.title]])
    for title, lines in groups.items():
        print_lines([[], [title], *lines])
    print_lines([[], *scores])
    if checks:
        print_lines([[], ["Checks of the table"], *checks])
    loss = model.loo_scores_["log_loss" if job.has_classes else "rmse"]
    if loss["model"] >= loss["baseline"] > 0:
        note(
            f"The model is no better than the baseline: "
            f"these columns do not predict {job.target.name!r}."
        )
    if save:
        note(f"Saved {save}. It holds the training rows, so share it only as you would the table.")
    if plot or report:
        with show_progress():
            _draw(job, model, plot, report)


def _draw(job: Any, model: Any, plot: Path | None, report: Path | None) -> None:
    from localmethods.cli import pictures
    from localmethods.cli.ranking import held_out
    from localmethods.cli.report import score_drawing, write_fit

    drawings = pictures.overview(model) + pictures.tuning(model)
    ranking = held_out(job) if report or not drawings else None
    if plot:
        spare = [score_drawing(ranking.folds, ranking.best)] if ranking else []
        pictures.write_picture(drawings or spare, plot)
    if report and ranking:
        write_fit(job, model, ranking, report)
