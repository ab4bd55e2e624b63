"""The `density` command."""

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


def _for_columns(metavar: str, text: str) -> object:
    return Option(metavar=f"[COL=]{metavar}", help=text)


class DensityRequest(NamedTuple):
    """What to read and how to estimate its density. Each field is an argument or option."""

    table: AnyTable
    columns: Annotated[
        list[str],
        Option("--columns", "-c", metavar="A[,B]", help="One or two columns of numbers or dates."),
    ]
    by: Annotated[
        str | None, Option(metavar="GROUP", help="Estimate each group of this column on its own.")
    ] = None
    weights: Weights = None
    bandwidth: Annotated[
        str,
        Option(metavar="H[,H]", help="The kernel's standard deviation, or a method such as sj."),
    ] = "auto"
    kernel: Annotated[
        str,
        Option(metavar="NAME", help="Such as gaussian or epanechnikov."),
    ] = "gaussian"
    adaptive: Annotated[
        str | None,
        Option(metavar="FORM", help="Widen kernels where rows are sparse: abramson or breiman."),
    ] = None
    bounds: Annotated[
        list[str] | None,
        _for_columns("LOW,HIGH", "Where values must end. Leave an open end empty."),
    ] = None
    period: Annotated[
        list[str] | None, _for_columns("LENGTH", "After how much a column wraps around.")
    ] = None
    transform: Annotated[
        list[str] | None, _for_columns("NAME", "Estimate on the log or logit scale.")
    ] = None
    limits: Annotated[
        list[str] | None, _for_columns("LOW,HIGH", "The stretch to draw and write.")
    ] = None
    points: Annotated[
        int | None, Option(min=2, metavar="N", help="The points to write along each column.")
    ] = None
    decimal: Decimal = None
    dates: Dates = None
    encoding: Encoding = None
    sheet: Sheet = None
    scheduler: Scheduler = None


@with_request
def density(request: DensityRequest, output: Output = None, plot: Plot = None) -> None:
    """Estimate the density of one or two columns of TABLE.

    Shows the bandwidth, the modes and the curve. The values go as CSV to a file or a pipe.
    """
    from localmethods.cli.estimating import estimate
    from localmethods.cli.portraits import print_densities
    from localmethods.cli.writing import check_outputs, write_report
    from localmethods.progress import show_progress

    check_outputs([request.table], output=output, plot=plot)
    with show_progress():
        found = estimate(request)
    write_report(partial(print_densities, found), found.values, output)
    if plot:
        from localmethods.cli.pictures import write_picture

        write_picture([found.draw], plot)
