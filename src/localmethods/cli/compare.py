"""The `compare` command."""

from typing import Annotated, NamedTuple

from typer import Option

from localmethods.cli.options import (
    Categorical,
    Columns,
    Dates,
    Decimal,
    Encoding,
    Ignore,
    Output,
    Plot,
    Report,
    Request,
    Scheduler,
    Sheet,
    Table,
    Target,
    Task,
    TaskChoice,
    with_request,
)


class CompareRequest(NamedTuple):
    """What to read and what to predict. Each field is an argument or option."""

    table: Table
    target: Target = None
    task: TaskChoice = Task.auto
    columns: Columns = None
    ignore: Ignore = None
    categorical: Categorical = None
    decimal: Decimal = None
    dates: Dates = None
    encoding: Encoding = None
    sheet: Sheet = None
    scheduler: Scheduler = None


@with_request
def compare(
    request: CompareRequest,
    output: Output = None,
    plot: Plot = None,
    report: Report = None,
    folds: Annotated[int, Option(min=2, max=100, metavar="N", help="The number of folds.")] = 5,
    rows: Annotated[
        int, Option(min=10, metavar="N", help="Of a larger table, use a sample of so many rows.")
    ] = 10_000,
) -> None:
    """Rank every method that can predict the target of TABLE, by cross-validation.

    Each is tuned inside the folds. The scores go as CSV to a file or a pipe.
    """
    from localmethods.cli.folds import cut_folds
    from localmethods.cli.ranking import rank_methods
    from localmethods.cli.training import prepare
    from localmethods.cli.writing import check_outputs, write_report
    from localmethods.progress import show_progress

    check_outputs([request.table], output=output, plot=plot, report=report)
    job = prepare(Request(**request._asdict()))
    with show_progress():
        ranking = rank_methods(cut_folds(job, folds, rows))
    write_report(ranking.show, ranking.values, output)
    if plot:
        from localmethods.cli.pictures import write_picture
        from localmethods.cli.report import loss_drawing, score_drawing

        write_picture([loss_drawing(ranking), score_drawing(ranking.folds, ranking.best)], plot)
    if report:
        from localmethods.cli.report import write_comparison

        with show_progress():
            write_comparison(ranking, report)
