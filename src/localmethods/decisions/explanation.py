"""The account of a prediction: who voted, with what weight, and why each was near."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from localmethods.arrays import AnyArray, FloatArray, sum_by
from localmethods.decisions.neighborhoods import Members, Neighborhoods
from localmethods.search.distances import Distance
from localmethods.tables.frames import make_frame
from localmethods.tables.rows import Rows

Describer = Callable[[Members], Mapping[str, AnyArray]]
"""Gives the members' targets as named columns, and may give their ``vote`` anew."""


def accounts(hoods: Neighborhoods, describe: Describer) -> AnyArray:
    """Return, for each neighbourhood, a record array with a line for each row that votes."""
    result = np.empty(len(hoods), object)
    for part, members in hoods.members():
        columns: dict[str, AnyArray] = {
            "row": members.rows,
            "distance": members.distances,
            "vote": members.votes,
        }
        columns |= describe(members)
        local = members.hoods - part.start
        columns["vote"] = (
            columns["vote"] / np.maximum(sum_by(local, columns["vote"]), 1e-300)[local]
        )
        lines = np.empty(len(local), [(name, values.dtype) for name, values in columns.items()])
        for name, values in columns.items():
            lines[name] = values
        result[part] = np.fromiter(np.split(lines, members.starts[1:-1]), object)
    return result


def as_frame(
    lists: AnyArray,
    no_lines: AnyArray,
    rows: Rows,
    distance: Distance,
    queries: FloatArray,
    library: Any,
) -> Any:
    """Return the accounts as one frame, with each neighbour's columns and their shares.

    ``no_lines`` is an empty account, which gives the columns when there are no queries.
    """
    lines = np.concatenate([no_lines, *lists])
    sizes = np.fromiter(map(len, lists), np.int64, len(lists))
    owners = np.repeat(np.arange(len(lists)), sizes)
    columns: dict[str, AnyArray] = {"query": owners}
    columns |= {name: np.ascontiguousarray(lines[name]) for name in lines.dtype.names or ()}
    columns["row"] = rows.numbers[lines["row"]].astype(np.int64)
    sites = rows.sites_of(lines["row"])
    cells, originals = (
        each[sites].astype(np.float64) for each in (rows.table.cells, rows.originals)
    )
    schema = rows.table.schema
    names = [str(name) if schema.is_named else f"x{name}" for name in schema.names]
    if distance.has_columns:
        for name, column, values in zip(names, schema.columns, originals.T, strict=True):
            columns[free_name(name, columns)] = column.decode(np.ascontiguousarray(values))
    terms = distance.terms(
        distance.embed(cells), distance.embed(queries.astype(np.float64))[owners]
    )
    if terms is not None:
        totals = terms.sum(axis=1, keepdims=True)
        for name, shares in zip(names, (terms / np.where(totals > 0, totals, 1.0)).T, strict=True):
            columns[free_name(f"{name}_share", columns)] = np.ascontiguousarray(shares)
    return make_frame(columns, library)


def target_names(names: list[Any]) -> list[str]:
    """Return the names under which targets can stand in an account."""
    taken = ["query", "row", "distance", "vote"]
    for name in names:
        taken.append(free_name(str(name), taken))
    return taken[4:]


def free_name(name: str, taken: Any) -> str:
    """Return the name, with underscores added until it is not taken."""
    while name in taken:
        name += "_"
    return name
