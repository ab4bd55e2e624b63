"""The groups of `--by`, each with its own model."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from localmethods.arrays import AnyArray
from localmethods.cli.loading import load, values_of
from localmethods.cli.reading import TableFile, Usage
from localmethods.cli.terminal import note
from localmethods.decisions.explanation import free_name
from localmethods.tables.schema import listed
from localmethods.text import counted

MOST_DRAWN = 10

_MOST_GROUPS = 500
_TOO_FEW = "cannot be chosen|none is left|distinct x|fewer than the|found none"


class Group(NamedTuple):
    """The rows that share a label, which is None if there are no groups, and their model."""

    label: Any
    rows: Any
    model: Any
    n_rows: int


def load_groups(request: Any, names: list[str]) -> TableFile:
    """Read a table for these columns, and for any --by and --weights."""
    usage = Usage(names, needed=[request.by, request.weights])
    return load(request.table, request, categorical=[request.by] if request.by else (), usage=usage)


def largest(groups: list[Group], count: int) -> list[Group]:
    """Return the groups that have the most rows, in their own order."""
    places = sorted(range(len(groups)), key=lambda at: -groups[at].n_rows)[:count]
    return [groups[at] for at in sorted(places)]


def name_legend(ax: Any, by: str | None, n_drawn: int, n_groups: int) -> None:
    """Put the groups' column above their labels, and say if some were not drawn."""
    from localmethods.plot.style import text

    if by is not None:
        ax.get_legend().set_title(
            text(by) + f" (largest {n_drawn} of {n_groups})" * (n_drawn < n_groups)
        )


def largest_remark(n_drawn: int, n_groups: int) -> list[str]:
    """Return the remark under a terminal's pictures, if some groups were not drawn."""
    return [f"Drawn: the largest {n_drawn} of {counted(n_groups, 'group')}."] * (n_drawn < n_groups)


def labeled(
    by: str | None, group: Group, places: dict[str, AnyArray], results: dict[str, AnyArray]
) -> pl.DataFrame:
    """Return a group's label, some places, and the results there under names that are free."""
    columns = [pl.Series(name, values) for name, values in places.items()]
    if by is not None:
        columns.insert(0, pl.Series(by, [group.label]).gather(np.zeros(len(columns[0]), int)))
    taken = [column.name for column in columns]
    columns += [pl.Series(free_name(name, taken), values) for name, values in results.items()]
    return pl.DataFrame(columns)


def fit_groups(
    file: TableFile, by: str | None, is_kept: pl.Series, fit: Callable[[Any], Any]
) -> list[Group]:
    """Call ``fit`` on each group's positions among the kept rows, and name any too small."""
    if not by:
        kept = np.arange(int(is_kept.sum()))
        return [Group(None, kept, fit(slice(None)), file.n_rows if file.folder else len(kept))]
    if file.folder:
        raise ValueError("--by takes a file, not a folder. Put each group in a folder of its own.")
    labels = values_of(file, by).filter(is_kept)
    if (count := labels.n_unique()) > _MOST_GROUPS:
        raise ValueError(f"Column {by!r} has {count:,} groups; --by takes at most {_MOST_GROUPS}.")
    members = pl.DataFrame({"label": labels}).with_row_index().group_by("label").agg("index")
    as_numbers = pl.col("label").cast(pl.Float64, strict=False)
    in_order = members.sort(as_numbers, "label", nulls_last=True)
    groups, faults = [], {}
    for label, rows in zip(in_order["label"], in_order["index"], strict=True):
        try:
            groups.append(Group(label, rows.to_numpy(), fit(rows.to_numpy()), len(rows)))
        except ValueError as error:
            # Any other fault is in the options, and must not cost a group its place.
            if not re.search(_TOO_FEW, str(error)):
                raise
            faults[label] = error
    if not groups:
        raise ValueError(f"No group of {by!r} can be fitted. {next(iter(faults.values()))}")
    if faults:
        note(f"Left out {listed(faults)}, with too few values. {next(iter(faults.values()))}")
    return groups
