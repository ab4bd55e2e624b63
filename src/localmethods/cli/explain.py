"""The `explain` command."""

import sys
from typing import Annotated

from typer import Option

from localmethods.cli.options import Method, New, Output, Request, with_request

_ROWS_ON_TERMINAL = 5


@with_request
def explain(
    request: Request,
    new: New,
    output: Output = None,
    row: Annotated[
        list[int] | None,
        Option(min=1, metavar="N", help="Explain only this row of NEW, counting from 1."),
    ] = None,
) -> None:
    """Show the neighbours behind the prediction for each row of NEW.

    A terminal gets the nearest few beside the row. A pipe or a file gets them all as CSV, with
    their votes and each column's share of the distance. Naive Bayes gives each column's evidence.
    """
    import polars as pl

    from localmethods.cli.cards import print_card
    from localmethods.cli.terminal import counted, note
    from localmethods.cli.training import prepare
    from localmethods.cli.writing import check_output, write_table
    from localmethods.progress import show_progress

    if request.method in (Method.kernel_density, Method.bayesian_knn):
        raise ValueError(f"--method {request.method} has no explanation. Use naive-bayes or knn.")
    check_output(output, [request.table, new])
    job = prepare(request)
    rows = job.read_new(new).values
    if row and max(row) > rows.height:
        raise ValueError(
            f"--row {max(row)} is past the end of {new}, which has {counted(rows.height, 'row')}."
        )
    numbers = row or list(range(1, rows.height + 1))
    with show_progress():
        model = job.fit()
    if output is None and sys.stdout.isatty() and hasattr(model, "kneighbors"):
        for number in row or numbers[:_ROWS_ON_TERMINAL]:
            print_card(job, model, rows[number - 1], f"Row {number} of {new}")
        if not row and len(numbers) > _ROWS_ON_TERMINAL:
            note(
                f"Showing {_ROWS_ON_TERMINAL} of {len(numbers):,} rows. "
                "Pass --row N for another, or -o FILE for all."
            )
        return
    with show_progress():
        lines = model.explain(rows[[number - 1 for number in numbers]])
    places = [pl.Series("query", numbers).gather(lines["query"])]
    if "row" in lines.columns:
        places.append(job.row_numbers.gather(lines["row"]).alias("row"))
    write_table(lines.with_columns(places), output)
