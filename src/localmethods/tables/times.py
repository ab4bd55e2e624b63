"""Dates, times and durations of any library, as NumPy's."""

import datetime
import re
from typing import Any

import numpy as np

SECONDS = {"y": 31557600.0, "w": 604800.0, "d": 86400.0, "h": 3600.0, "min": 60.0, "s": 1.0}

_DURATION = re.compile(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(SECONDS)})")
_ISO = re.compile(r"\d{4}-(0\d|1[012])(-[0-3]\d([T ]\d\d:\d\d[\d:.]*(Z|[-+]\d\d:?\d\d)?)?)?")
_TIMES = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64


def is_time(value: Any) -> bool:
    """Return whether a value is a date, a time or a duration, or a date in ISO 8601 text."""
    if not isinstance(value, str):
        return isinstance(value, _TIMES) or hasattr(value, "to_timestamp")
    try:
        return bool(_ISO.fullmatch(value)) and as_time(value) is not None
    except ValueError:
        return False


def as_time(value: Any) -> Any:
    """Return a ``datetime64`` in UTC, or a ``timedelta64``, as which a time of day counts."""
    if isinstance(value, str) and len(value) > len("2024-12-31"):
        value = datetime.datetime.fromisoformat(value)
    if hasattr(value, "to_timestamp"):  # A pandas period.
        value = value.to_timestamp()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    if hasattr(value, "to_numpy"):  # pandas' own times, whose nanoseconds NumPy would drop.
        return value.to_numpy()
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return np.timedelta64(value)
    return np.datetime64(value)


def seconds_in(text: str) -> float | None:
    """Return the length of a duration such as "7d" or "1.5 h", or None for any other text."""
    match = _DURATION.fullmatch(text.strip())
    return float(match[1]) * SECONDS[match[2]] if match else None
