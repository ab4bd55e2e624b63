"""The `explain` command."""

import sys
from functools import partial
from typing import Annotated

from typer import Option

from localmethods.cli.options import New, Output, Plot, Request, with_request

_ROWS_ON_TERMINAL = 5


@with_request
def explain(
    request: Request,
    new: New,
    output: Output = None,
    plot: Plot = None,
    row: Annotated[
        list[int] | None,
        Option(min=1, metavar="N", help="Explain only this row of NEW, counting from 1."),
    ] = None,
) -> None:
    """Show the neighbours behind the prediction for each row of NEW. TABLE may be a saved model.

    A terminal gets the nearest few beside the row. A pipe or a file gets them all as CSV, with
    their votes and each column's share of the distance. Naive Bayes gives each column's evidence.
    """
    import numpy as np
    import polars as pl

    from localmethods.cli.cards import print_card
    from localmethods.cli.terminal import note
    from localmethods.cli.trained import file_rows, model_and_rows
    from localmethods.cli.writing import check_outputs, write_table
    from localmethods.progress import show_progress
    from localmethods.text import counted

    check_outputs([request.table, new], output=output, plot=plot)
    with show_progress():
        trained, file = model_and_rows(request, new)
    model, rows = trained.model, file.values
    if not hasattr(model, "explain"):
        raise ValueError("That method has no explanation. Use --method naive-bayes or knn.")
    if plot and not hasattr(model, "kneighbors"):
        raise ValueError("--plot draws a row's neighbours, so it is for --method knn or radius.")
    if row and max(row) > rows.height:
        raise ValueError(
            f"--row {max(row)} is past the end of {new}, which has {counted(rows.height, 'row')}."
        )
    numbers = np.array(row) if row else np.arange(1, rows.height + 1)
    if plot:
        from localmethods.cli.pictures import write_picture
        from localmethods.plot import neighbors

        write_picture([partial(neighbors, model, rows[n - 1]) for n in (row or [1])[:6]], plot)
    if output is None and sys.stdout.isatty() and hasattr(model, "kneighbors"):
        for number in row or numbers[:_ROWS_ON_TERMINAL].tolist():
            print_card(trained, rows[number - 1], f"Row {number} of {new}")
        if not row and len(numbers) > _ROWS_ON_TERMINAL:
            note(
                f"Showing {_ROWS_ON_TERMINAL} of {len(numbers):,} rows. "
                "Pass --row N for another, or -o FILE for all."
            )
        return
    with show_progress():
        lines = model.explain(rows[numbers - 1])
    places = [pl.Series("query", numbers).gather(lines["query"])]
    if "row" in lines.columns:
        places.append(pl.Series("row", file_rows(lines["row"].to_numpy(), trained.dropped)))
    write_table(lines.with_columns(places), output)
