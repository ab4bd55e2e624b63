"""The `predict` command."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from localmethods.cli.options import New, Output, Plot, Request, with_request

_CLASSES_ON_TERMINAL = 5


@with_request
def predict(
    request: Request,
    new: New,
    output: Output = None,
    plot: Plot = None,
    level: Annotated[float, Option(help="The share of rows that an interval should hold.")] = 0.9,
    typicality: Annotated[
        bool, Option("--typicality", help="Add a column that is near 0 for rows far from TABLE's.")
    ] = False,
) -> None:
    """Predict the target for each row of NEW, from a TABLE or from a model saved by fit --save.

    Writes NEW's columns, the prediction, and each class's probability or an interval: as CSV to a
    pipe or a file, and as a table on a terminal.
    """
    import numpy as np
    import polars as pl

    from localmethods.cli.trained import model_and_rows
    from localmethods.cli.writing import check_outputs, write_table
    from localmethods.decisions.calibration import check_level
    from localmethods.decisions.explanation import free_name
    from localmethods.progress import show_progress

    check_level(level)
    check_outputs([request.table, new], output=output, plot=plot)
    with show_progress():
        trained, rows = model_and_rows(request, new)
        model = trained.model
        if typicality and not hasattr(model, "typicality"):
            raise ValueError("That method has no typicality. Use --method knn for that.")
        if trained.has_classes:
            answers = _classes(model, rows.values)
        else:
            answers = _numbers(model, rows.values, level)
        if output is None and sys.stdout.isatty() and len(answers) > 1 + _CLASSES_ON_TERMINAL:
            prediction, *probabilities = answers.values()
            answers = {"prediction": prediction, "probability": np.max(probabilities, axis=0)}
        if typicality:
            answers["typicality"] = model.typicality(rows.values)
    added = [
        pl.Series(free_name(name, rows.text.columns), values, nan_to_null=True)
        for name, values in answers.items()
    ]
    write_table(rows.text.hstack(added), output, keep=[column.name for column in added])
    if plot:
        _draw(model, rows.values, answers["prediction"], level, plot)


def _draw(model: Any, rows: Any, predictions: Any, level: float, path: Path) -> None:
    from localmethods.cli import pictures
    from localmethods.plot.scores import tally

    name = model._training.heading.target_names[0]
    drawings = pictures.overview(model, rows, level) or [partial(tally, predictions, name)]
    pictures.write_picture(drawings, path)


def _classes(model: Any, rows: Any) -> dict[str, Any]:
    from localmethods.cli.trained import is_plain

    probabilities = model.predict_proba(rows)
    predictions = model.classes_[probabilities.argmax(axis=1)]
    # Only a close vote needs the neighbours again, for the rule on ties.
    is_close = (probabilities > probabilities.max(axis=1, keepdims=True) - 1e-6).sum(axis=1) > 1
    is_close |= not isinstance(model.loss, str)  # Costs may favour a less likely class.
    if is_close.any():
        predictions[is_close] = model.predict(rows[is_close.nonzero()[0]])
    by_class = zip(model.classes_, probabilities.T, strict=True)
    labels = predictions.tolist()
    labels = labels if is_plain(model.classes_) else list(map(str, labels))
    return {"prediction": labels} | {f"p_{label}": column for label, column in by_class}


def _numbers(model: Any, rows: Any, level: float) -> dict[str, Any]:
    from localmethods.cli.terminal import note
    from localmethods.text import counted

    if hasattr(model, "kneighbors"):
        predictions, bounds = model._with_interval(rows, level)
    else:
        predictions, bounds = model.predict(rows), model.predict_interval(rows, level)
        if blank := int((predictions != predictions).sum()):
            note(f"No prediction for {counted(blank, 'row')} with a gap. --method knn allows gaps.")
    return {"prediction": predictions, "lower": bounds[:, 0], "upper": bounds[:, 1]}
