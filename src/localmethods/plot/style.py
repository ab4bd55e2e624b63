"""What all pictures share: colours, plain text, legends and ticks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy

from localmethods.arrays import AnyArray, FloatArray
from localmethods.tables.columns import Column, Time
from localmethods.text import counted, plain

COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#332288",
    "#999933",
    "#882255",
    "#555555",
)
"""Okabe and Ito's, then Tol's."""
MARKERS = "os^DvPX"
DASHES = ("-", "--", "-.", ":")
GREY = "#707070"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_POINTS = 3000

_LONGEST_TEXT = 40
_MOST_ENTRIES = 14
_LEGEND_WIDTH = 62
"""In characters."""


def color(place: int) -> str:
    """Return the colour of a class or group."""
    return COLORS[place % len(COLORS)]


def marker(place: int) -> str:
    """Return its marker, which tells it apart where the colour does not."""
    return MARKERS[place % len(MARKERS)]


def text(value: Any) -> str:
    """Return the user's name or label, cut to a length that fits."""
    shown = plain(str(value))
    return shown if len(shown) <= _LONGEST_TEXT else f"{shown[:24]}…{shown[-15:]}"


def axes_for(ax: Axes | None) -> Axes:
    """Return the axes, or new ones in a figure of their own."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(ax: Axes, x: str, y: str) -> None:
    """Name both axes."""
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)


def legend(
    ax: Axes, entries: Sequence[tuple[Any, Any]], title: Any = None, place: Any = "best"
) -> None:
    """Add a legend of artists and their labels. With the place "below", it hides no rows."""
    if not entries:
        return
    if len(entries) > _MOST_ENTRIES:
        title, entries = f"first {_MOST_ENTRIES} of {len(entries):,}", entries[:_MOST_ENTRIES]
    layout: dict[str, Any] = {"loc": place, "ncols": 1 + (len(entries) > _MOST_ENTRIES // 2)}
    if place == "below":
        lengths = [len(text(name)) + 6 for _, name in entries]
        across = len(entries) if sum(lengths) <= _LEGEND_WIDTH else _LEGEND_WIDTH // max(lengths)
        under = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-32, units="points")
        layout = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
        layout |= {"ncols": max(across, 1), "handletextpad": 0.2, "columnspacing": 0.8}
    # Labels are filled in afterwards, since Matplotlib drops one that starts with an underscore.
    box = ax.legend(
        [artist for artist, _ in entries],
        ["-"] * len(entries),
        fontsize="small",
        title_fontsize="small",
        framealpha=0.85,
        edgecolor="none",
        **layout,
    )
    box.set_title(title and text(title))
    box.get_title().set(**PLAIN)
    for shown, (_, name) in zip(box.get_texts(), entries, strict=True):
        shown.set(text=text(name), **PLAIN)


def group_key(place: int, size: float = 4, line: str = "-") -> Line2D:
    """Return what stands for a class or group in a legend."""
    return Line2D([], [], color=color(place), marker=marker(place), ms=size, ls=line)


def round_ticks(most: int, **settings: Any) -> MaxNLocator:
    """Return ticks at multiples of 1, 2 or 5."""
    return MaxNLocator(most, steps=[1, 2, 5, 10], **settings)


def remark(ax: Axes, *parts: str) -> None:
    """Say in small print, above the right corner, what the picture leaves out."""
    if said := "; ".join(filter(None, parts)):
        ax.set_title(said, loc="right", fontsize="x-small", color=GREY, pad=3, **PLAIN)


def left_out(n_hidden: int, n_rows: int = 0) -> str:
    """Return the remark on rows beyond the axes, and on any thinning of the rest."""
    parts = [f"{counted(int(n_hidden), 'row')} beyond the axes"] * bool(n_hidden)
    return "; ".join(parts + [f"{MOST_POINTS:,} of {n_rows:,} rows drawn"] * (n_rows > MOST_POINTS))


def name_of(column: Column, is_named: bool, unnamed: str = "") -> str:
    """Return the label of a column's axis."""
    name = text(column.name) if is_named else unnamed or f"column {column.name}"
    return f"{name} (seconds)" if _is_duration(column) else name


def _is_duration(column: Column) -> bool:
    return isinstance(column, Time) and column.origin.dtype.kind == "m"


def in_units(column: Column, cells: Any) -> AnyArray:
    """Return cells as Matplotlib should place them: numbers, or dates."""
    cells = np.asarray(cells, np.float64)
    return cells - column.zero if _is_duration(column) else column.between(cells)


def fit_axis(ax: Axes, which: str, column: Column, ends: FloatArray) -> None:
    """Give the x or y axis a column's window, and ticks that suit its values."""
    shown, axis = in_units(column, ends), getattr(ax, f"{which}axis")
    getattr(ax, f"set_{which}lim")(*shown)
    if shown.dtype.kind == "M":
        axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        axis.set_major_formatter(ConciseDateFormatter(locator))
    elif axis.get_scale() == "linear":
        plain_ticks(ax, which)


def plain_ticks(ax: Axes, which: Any) -> None:
    """Write ticks in full, with no offset."""
    ax.ticklabel_format(axis=which, useOffset=False, scilimits=(-5, 7))


def log_ticks(axis: Axis) -> None:
    """Write the ticks of a logarithmic axis as plain numbers."""
    low, high = axis.get_view_interval()
    if high / low < 30 or (low > 0.1 and high < 300):
        multiples = [1, 2, 5]
    else:
        multiples = [1, 3] if high / low < 1000 else [1]
    axis.set_major_locator(LogLocator(subs=multiples))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.7g}"))
    axis.set_minor_formatter(NullFormatter())


def dots(ax: Axes, x: Any, y: Any, n_rows: int, **style: Any) -> Any:
    """Draw rows, smaller and fainter the more there are."""
    size = float(np.clip(350 / np.sqrt(max(min(n_rows, MOST_POINTS), 1)), 5, 26))
    usual: dict[str, Any] = {
        "s": size,
        "linewidths": 0.3 * (size > 10),
        "edgecolors": "white",
        "alpha": 0.9 if size > 10 else 0.55,
        "zorder": 2,
    }
    return ax.scatter(x, y, **usual | style)
