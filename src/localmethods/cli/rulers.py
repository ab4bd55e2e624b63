"""Numbers and dates as labels, and the axes of pictures made of text."""

import math
import shutil
import sys
from typing import Any, NamedTuple

import numpy as np

from localmethods.arrays import AnyArray
from localmethods.cli.terminal import print_lines
from localmethods.tables.times import SECONDS, as_time

_CALENDAR: list[tuple[Any, tuple[int, ...]]] = [
    ("s", (1, 5, 15)),
    ("m", (1, 5, 15)),
    ("h", (1, 3, 6, 12)),
    ("D", (1, 2, 7, 14)),
    ("M", (1, 3, 6)),
    ("Y", (1, 2, 5, 10, 20, 50, 100, 1000)),
]


def number(value: float, detail: float) -> str:
    """Return a number with enough digits to show about a hundredth of ``detail``."""
    digits = 2 - math.floor(math.log10(max(detail, 1e-300)))
    value = round(value, digits) + 0.0
    if -6 < digits < 7 and abs(value) < 1e15:
        return f"{value:.{max(digits, 0)}f}"
    figures = digits + math.floor(math.log10(abs(value) or detail)) + 1
    return f"{value:.{min(max(figures, 1), 17)}g}"


def quantity(length: float, is_time: bool) -> str:
    """Return a length to three digits. One of time is in seconds, and is given a fitting unit."""
    if not is_time:
        return number(length, length or 1.0)
    unit = next((u for u in ("d", "h", "min") if length >= SECONDS[u]), "s")
    return f"{quantity(length / SECONDS[unit], False)} {unit}"


class Ruler(NamedTuple):
    """The ascending points along an axis, which need not be evenly spaced."""

    points: AnyArray
    turn: AnyArray | None = None
    """For a periodic column, the ends of the turn into which labels are wrapped."""

    def label(self, value: Any) -> str:
        """Return a value with the digits that can be told apart where it lies."""
        points = self.points
        value = value if isinstance(value, float) else as_time(value)
        at = int(np.searchsorted(points, value).clip(1, len(points) - 1))
        detail = (points[at] - points[at - 1]) * len(points) / 2
        if isinstance(value, float):
            return number(value, float(detail))
        seconds = detail / np.timedelta64(10, "s")
        unit = "D" if seconds > 86400 else "m" if seconds > 120 else "s" if seconds > 1 else "ms"
        return self._date(value, unit)

    def _date(self, value: Any, unit: Any) -> str:
        text = str(np.datetime_as_string(value, unit)).replace("T", " ")
        is_daily = self.turn is not None and np.ptp(self.turn) <= np.timedelta64(1, "D")
        return text.partition(" ")[2] or "00:00" if is_daily else text

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Return round values, each with how far along it lies."""
        points = self.points
        pairs = self._round_numbers(most) if points.dtype.kind == "f" else self._round_dates(most)
        places = np.searchsorted(points, np.array([value for value, _ in pairs], points.dtype))
        return [(at / len(points), text) for at, (_, text) in zip(places, pairs, strict=True)]

    def _round_numbers(self, most: int) -> list[tuple[Any, str]]:
        marks = self.points[np.linspace(0, len(self.points) - 1, most + 1).astype(int)]
        gaps = np.diff(marks)
        if gaps.max() > 1.5 * gaps.min():
            nearest = [number(*each) for each in zip(marks[1:-1], 100 * gaps[:-1], strict=True)]
            return [(float(text), text) for text in nearest]
        least = gaps.mean() * (1 - 1e-9)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        first, last = math.ceil(marks[0] / step - 1e-9), math.floor(marks[-1] / step + 1e-9)
        values = shown = np.arange(first, last + 1) * step
        if self.turn is not None:
            low, high = self.turn
            shown = values + (high - low) * (1.0 * (values < low) - (values > high))
        return [
            (value, number(each, step * 100)) for value, each in zip(values, shown, strict=True)
        ]

    def _round_dates(self, most: int) -> list[tuple[Any, str]]:
        low, high = self.points[[0, -1]]
        for unit, strides in _CALENDAR:
            first, last = (int(end.astype(f"M8[{unit}]").astype(int)) for end in (low, high))
            for stride in strides:
                if (last - first) / stride <= most:
                    values = np.arange(first // stride * stride, last + 1, stride).astype(
                        f"M8[{unit}]"
                    )
                    shown = "m" if unit == "h" else unit
                    return [(each, self._date(each, shown)) for each in values[values >= low]]
        return []

    def sideways(self, height: int) -> list[str]:
        """Return a label, or none, for each row from the top down."""
        labels = [""] * height
        for share, text in self.ticks(max(height // 3, 2)):
            labels[min(int(share * height), height - 1)] = text
        return labels[::-1]


def picture_width(margin: int) -> int:
    """Return how many characters a picture may have beside labels this wide."""
    return max(min(shutil.get_terminal_size().columns, 110) - margin - 3, 20)


def has_blocks() -> bool:
    """Return whether standard output can show more than ASCII."""
    return (sys.stdout.encoding or "").lower().startswith("utf")


def print_picture(labels: list[str], rows: list[str], margin: int) -> None:
    """Print rows of characters, from the top down, beside their labels."""
    for label, row in zip(labels, rows, strict=True):
        print(f"{label:>{margin}} |{row}".rstrip())


def print_ruler(ruler: Ruler, name: str, width: int, margin: int) -> None:
    """Print the axis under a picture."""
    marks, labels = ["-"] * width, ""
    for share, text in ruler.ticks(max(width // 9, 2)):
        place = min(int(share * width), width - 1)
        start = min(max(place + 1 - len(text) // 2, 0), width + 1 - len(text))
        if start > len(labels) or not labels:
            marks[place], labels = "+", labels.ljust(start) + text
    print(f"{'':{margin}} +{''.join(marks)}\n{'':{margin}} {labels}")
    print_lines([[f"{'':{margin}}  {name}"]])
