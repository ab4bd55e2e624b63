"""All that a kNN or radius estimator has learned beside its rows, and its names in a model file."""

from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import FloatArray
from localmethods.decisions.classes import ClassTotals
from localmethods.neighbors.geometry import Geometry
from localmethods.neighbors.tuning import Choice
from localmethods.records import Record
from localmethods.search.naming import check_metric
from localmethods.tables.arranging import Heading
from localmethods.tables.ranking import Ranking
from localmethods.tables.stored import (
    describe_ranking,
    describe_summary,
    read_ranking,
    read_summary,
)
from localmethods.tables.training import Summary


class Whole(NamedTuple):
    """The statistics of a table of which an estimator holds only some rows."""

    columns: Summary
    """In the ranked columns' units."""
    targets: list[Any]


class Learned(NamedTuple):
    """The distance, the size of a neighbourhood, and the settings of the decision."""

    geometry: Geometry
    ranking: Ranking
    weights: FloatArray
    choice: Choice
    has_copies: bool
    whole: Whole | None


def describe_learned(learned: Learned, size_name: str) -> dict[str, Any]:
    """Return it as part of a model's state."""
    geometry, choice, whole = learned.geometry, learned.choice, learned.whole
    return {
        "metric": geometry.metric,
        "feature_weights": learned.weights,
        "ranked_columns": geometry.ranked_columns,
        "ranks": describe_ranking(learned.ranking),
        "chosen": {size_name: choice.size} | choice.setting,
        "loo_curve": {"sizes": list(choice.curve), "losses": list(choice.curve.values())},
        "has_copies": learned.has_copies,
        "whole_table": whole and _describe_whole(whole),
    }


def _describe_whole(whole: Whole) -> dict[str, Any]:
    classes = [{"shares": each.shares, "tie_order": each.tie_order} for each in whole.targets]
    return describe_summary(whole.columns) | {"classes": classes}


def read_learned(
    state: Record, heading: Heading, size_name: str, scale: str | None, metric_params: Any
) -> Learned:
    """Undo `describe_learned`."""
    n_columns, metric = len(heading.schema.columns), state.get("metric", str)
    check_metric(metric, metric_params, None)
    weights = heading.schema.per_column(None)
    weights[:] = state.floats("feature_weights", n_columns, low=-1e-300)
    geometry = Geometry(scale, metric_params, metric, state.get("ranked_columns", list), None)
    ranking = read_ranking(state.parts("ranks"), n_columns)
    whole = _read_whole(state.part("whole_table"), heading) if "whole_table" in state else None
    choice = _read_choice(state, size_name, bool(heading.classes))
    return Learned(geometry, ranking, weights, choice, state.get("has_copies", bool), whole)


def _read_choice(state: Record, size_name: str, has_classes: bool) -> Choice:
    chosen, curve = state.part("chosen"), state.part("loo_curve")
    size = chosen.number(size_name, *((5e-324, np.inf) if size_name == "radius" else (1, 2**53)))
    names = ["smoothing", "sharpness"] if has_classes else ["degree"]
    setting = {name: chosen.number(name, 0, 1e308) for name in names}
    if setting.get("degree"):
        setting["ridge"] = chosen.number("ridge", 0, 1e308)
        setting["slope_columns"] = chosen.get("slope_columns", list)
    losses = dict(zip(curve.get("sizes", list), curve.get("losses", list), strict=True))
    return Choice(size, setting, losses.get(size, 0.0), losses)


def _read_whole(whole: Record, heading: Heading) -> Whole:
    totals = [
        ClassTotals(
            part.floats("shares", len(classes), low=0.0),
            np.array(part.array("tie_order", [len(classes)], "i")),
        )
        for part, classes in zip(whole.parts("classes"), heading.classes, strict=True)
    ]
    return Whole(read_summary(whole, len(heading.schema.columns)), totals)
