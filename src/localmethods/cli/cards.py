"""Lays out one prediction for a terminal: the row beside its nearest neighbours."""

import shutil
from typing import Any

import polars as pl

from localmethods.cli.terminal import print_lines, width_of
from localmethods.cli.trained import Trained, file_rows
from localmethods.text import counted

_MOST_NEIGHBORS = 8
_MOST_COLUMNS = 15
_MOST_CLASSES = 4
_WIDEST_CELL = 20


def print_card(trained: Trained, query: pl.DataFrame, title: str) -> None:
    """Print the answer for one row, how its neighbours voted, and as many of them as fit."""
    model = trained.model
    lines = model.explain(query)
    target = lines[lines.columns[4]]
    if trained.has_classes:
        answer = f"{model.predict(query)[0]} (probability {model.predict_proba(query).max():.3f})"
        votes = pl.DataFrame({"label": target, "vote": lines["vote"]}).group_by("label").sum()
        leaders = votes.sort("vote", "label", descending=[True, False]).head(_MOST_CLASSES).rows()
        tally = ", ".join(f"{vote:.0%} {label}" for label, vote in leaders)
    else:
        lower, upper = map(_text, model.predict_interval(query)[0])
        answer = f"{_text(model.predict(query)[0])} (90%: {lower} to {upper})"
        tally = f"from {_text(target.min())} to {_text(target.max())}"
    typicality = model.typicality(query)[0]
    print_lines([[f"{title}: {trained.target} = {answer}"]])
    print_lines(
        [[f"Its {counted(lines.height, 'neighbour')}: {tally}. Typicality {typicality:.2f}."], []]
    )
    table = _side_by_side(trained, query, lines.head(_MOST_NEIGHBORS))
    while len(table[0]) > 3 and width_of(table) > shutil.get_terminal_size().columns:
        table = [line[:-1] for line in table]
    remarks = "In brackets: the column's share of the distance."
    if trained.has_classes and model.best_params_["sharpness"] > 1:
        remarks += " A class that is commoner here than overall has its votes raised."
    if len(table[0]) - 2 < lines.height:
        remarks += " Pass -o FILE for every neighbour."
    print_lines([*table, [remarks], []])


def _side_by_side(trained: Trained, query: pl.DataFrame, lines: pl.DataFrame) -> list[list[str]]:
    names, model = trained.names, trained.model
    values, shares = lines.columns[-2 * len(names) : -len(names)], lines.columns[-len(names) :]
    rows = file_rows(lines["row"].to_numpy(), trained.dropped)
    targets = lines.columns[4 : -2 * len(names)]
    table = [
        ["", "this row", *(f"row {row}" for row in rows)],
        ["distance", "", *(f"{distance:.3g}" for distance in lines["distance"])],
        ["vote", "", *(f"{vote:.1%}" for vote in lines["vote"])],
        *([_text(name), "", *map(_text, lines[name])] for name in targets),
    ]
    for at in (-model.feature_weights_).argsort(kind="stable")[:_MOST_COLUMNS]:
        pairs = zip(lines[values[at]], lines[shares[at]], strict=True)
        cells = [_text(value) + (f" ({share:.0%})" if share else "") for value, share in pairs]
        table.append([_text(names[at]), _text(query[names[at]][0]), *cells])
    return table


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.5g}"
    text = "-" if value is None else str(value)
    return text if len(text) <= _WIDEST_CELL + 4 else text[:_WIDEST_CELL] + "..."
