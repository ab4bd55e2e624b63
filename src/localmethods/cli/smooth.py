"""The `smooth` command."""

from enum import StrEnum
from functools import partial
from typing import Annotated, NamedTuple

from typer import Option

from localmethods.cli.options import (
    AnyTable,
    Dates,
    Decimal,
    Encoding,
    Output,
    Plot,
    Scheduler,
    Sheet,
    Weights,
    with_request,
)


class Smoother(StrEnum):
    """The methods that draw a curve."""

    local_polynomial = "local-polynomial"
    nadaraya_watson = "nadaraya-watson"
    loess = "loess"
    spline = "spline"


class SmoothRequest(NamedTuple):
    """What to read and how to smooth it. Each field is an argument or option."""

    table: AnyTable
    x: Annotated[
        str,
        Option(
            "--x", "-x", metavar="A", help="The column along which to smooth: numbers or dates."
        ),
    ]
    y: Annotated[str, Option("--y", "-y", metavar="B", help="The column to smooth.")]
    by: Annotated[
        str | None, Option(metavar="GROUP", help="Smooth each group of this column on its own.")
    ] = None
    weights: Weights = None
    method: Annotated[
        Smoother | None,
        Option(
            "--method",
            "-m",
            metavar="NAME",
            help=f"One of {', '.join(Smoother)}. By default, the first that takes your options.",
        ),
    ] = None
    bandwidth: Annotated[
        str | None,
        Option(metavar="H", help="The kernel's standard deviation, or loo, gcv or plugin."),
    ] = None
    degree: Annotated[int | None, Option(metavar="P", help="Of the local polynomial.")] = None
    span: Annotated[
        float | None, Option(metavar="SHARE", help="Loess: the share of the rows in a window.")
    ] = None
    robust: Annotated[
        bool,
        Option("--robust", help="Loess: let outliers count for little."),
    ] = False
    df: Annotated[
        float | None, Option("--df", metavar="DF", help="Spline: its degrees of freedom.")
    ] = None
    level: Annotated[float, Option(help="The coverage of both bands.")] = 0.95
    limits: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The stretch of x to draw and write.")
    ] = None
    points: Annotated[
        int, Option(min=2, max=10**6, metavar="N", help="The points to write for each curve.")
    ] = 200
    decimal: Decimal = None
    dates: Dates = None
    encoding: Encoding = None
    sheet: Sheet = None
    scheduler: Scheduler = None


@with_request
def smooth(request: SmoothRequest, output: Output = None, plot: Plot = None) -> None:
    """Fit a smooth curve of one column of TABLE along another.

    Shows the curve among the rows, with its confidence band. Its values, and bands for the curve
    and for new rows, go as CSV to a file or a pipe.
    """
    from localmethods.cli.curves import fit_curves
    from localmethods.cli.scatter import print_curves
    from localmethods.cli.writing import check_outputs, write_report
    from localmethods.progress import show_progress

    check_outputs([request.table], output=output, plot=plot)
    with show_progress():
        found = fit_curves(request)
    write_report(partial(print_curves, found), found.values, output)
    if plot:
        from localmethods.cli.pictures import write_picture

        write_picture([found.draw], plot)
