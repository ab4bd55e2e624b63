"""The `neighbors` command."""

from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

from localmethods.cli.options import (
    Categorical,
    Columns,
    Dates,
    Decimal,
    Encoding,
    Ignore,
    Metric,
    Output,
    Plot,
    Scheduler,
    Sheet,
    with_request,
)


class NeighborsRequest(NamedTuple):
    """What to read and how to compare its rows. Each field is an argument or option."""

    table: Annotated[
        Path,
        Argument(metavar="TABLE", help="The rows to search: CSV, Excel, Parquet or JSON Lines."),
    ]
    new: Annotated[
        Path | None, Argument(metavar="[NEW]", help="The rows to search for. By default, TABLE's.")
    ] = None
    neighbors: Annotated[
        int, Option("--neighbors", "-k", min=1, metavar="K", help="The rows to list for each.")
    ] = 5
    metric: Metric = "euclidean"
    scale: Annotated[
        str, Option(metavar="HOW", help="Divide columns by: standard, robust, range or none.")
    ] = "standard"
    recall: Annotated[
        float, Option(metavar="SHARE", help="The share of the true neighbours that must be found.")
    ] = 1.0
    columns: Columns = None
    ignore: Ignore = None
    categorical: Categorical = None
    decimal: Decimal = None
    dates: Dates = None
    encoding: Encoding = None
    sheet: Sheet = None
    scheduler: Scheduler = None


@with_request
def neighbors(request: NeighborsRequest, output: Output = None, plot: Plot = None) -> None:
    """List the rows of TABLE most like each row of NEW, or most like each other.

    Each line has the query's row number, the rank, the neighbour's row number and distance, and its
    cells. A column that names the queries comes along.
    """
    from localmethods.cli.similar import similar_rows
    from localmethods.cli.writing import check_outputs, write_table
    from localmethods.progress import show_progress

    check_outputs([request.table, request.new], output=output, plot=plot)
    if plot and request.table.is_dir():
        raise ValueError("--plot shows the rows around a query, so it takes a file, not a folder.")
    with show_progress():
        lines, answers, draw = similar_rows(request)
    write_table(lines, output, keep=answers)
    if plot:
        from localmethods.cli.pictures import write_picture

        write_picture([draw], plot)
