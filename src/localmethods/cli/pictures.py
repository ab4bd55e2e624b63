"""The pictures that the commands draw, as files or for a page."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from localmethods import plot
from localmethods.cli.terminal import note
from localmethods.files import replacing
from localmethods.plot.planes import plane_columns

Drawing = Callable[..., Any]
"""Draws on the ``ax`` that it is given."""

_PANEL = (5.4, 4.1)
_STAMPS = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


def render(drawings: Sequence[Drawing], kind: str, keeps_text: bool = False) -> bytes:
    """Return a file with a panel for each drawing. Kept text is set in the viewer's own fonts."""
    across = min(len(drawings), 2 if len(drawings) != 3 else 3)
    down = math.ceil(len(drawings) / across)
    scale = 1.0 if len(drawings) > 1 or keeps_text else 1.25
    settings: Any = {
        "svg.fonttype": "none" if keeps_text else "path",
        "svg.hashsalt": "",
        "pdf.fonttype": 42,
    }
    with rc_context(settings), warnings.catch_warnings(record=True, action="always") as caught:
        size = _PANEL[0] * across * scale, _PANEL[1] * down * scale
        figure = Figure(size, layout="constrained")
        for place, draw in enumerate(drawings, start=1):
            draw(ax=figure.add_subplot(down, across, place))
        figure.savefig(stream := io.BytesIO(), format=kind, dpi=170, metadata=_STAMPS.get(kind))
    if not keeps_text and any("Glyph" in str(each.message) for each in caught):
        note(
            "The font lacks some letters in the picture. In an .svg file, the viewer supplies them."
        )
    return stream.getvalue()


def write_picture(drawings: Sequence[Drawing], path: Path) -> None:
    """Write the drawings in the format that the file's name ends with."""
    kind = path.suffix[1:].lower()
    content = render(drawings, kind, keeps_text=kind == "svg")
    with replacing(path) as stream:
        stream.write(content)


def overview(model: Any, new: Any = None, level: float = 0.95) -> list[Drawing]:
    """Return the picture of what a predictor answers, if its columns allow one."""
    schema = model._training.heading.schema
    if len(plane_columns(model)) >= 2:
        return [partial(plot.decision_regions, model, new=new)]
    if schema.is_scalable.tolist() == [True] and not hasattr(model, "classes_"):
        return [partial(plot.smooth, model, level=level)]
    return []


def tuning(model: Any) -> list[Drawing]:
    """Return the pictures of what was chosen."""
    if hasattr(model, "posterior_k_"):
        return [partial(plot.posterior_k, model), partial(plot.posterior_beta, model)]
    if not (hasattr(model, "best_params_") and model._is_tuned):
        return []
    shown = [plot.loo_curve, plot.feature_weights][: len(model.feature_weights_)]
    return [partial(each, model) for each in shown]
