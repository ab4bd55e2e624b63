"""Python values to and from JSON. Arrays are set aside, and nothing that is read is ever run.

A value that JSON lacks becomes an object with one key, which starts with ``$`` and names its type.
"""

import datetime as dt
import math
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np

from localmethods.arrays import Pieces
from localmethods.sums.kernels import NAMES, Kernel

_LONGEST_RANGE = 10**7
_LONGEST_LABEL = 1000
_PLAIN_ARRAYS = "biufmMUS"
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "$datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "$date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "$time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "$decimal": (Decimal, str, Decimal),
    "$uuid": (UUID, str, UUID),
    "$bytes": (bytes, bytes.hex, bytes.fromhex),
}


def encode(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Return the JSON for a value. Each array goes into ``arrays``, under its path."""

    def each(items: Any) -> list[Any]:
        return [encode(item, f"{path}/{at}", arrays) for at, item in enumerate(items)]

    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"$ticks": [int(value.astype(np.int64)), value.dtype.str]}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, np.ndarray | Pieces):
        if isinstance(value, np.ndarray) and value.dtype.kind not in _PLAIN_ARRAYS:
            return {"$objects": [list(value.shape), each(value.flat)]}
        arrays[f"{path}.npy"] = value
        return {"$array": f"{path}.npy"}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key.isascii() and key.isidentifier() for key in value):
            return {key: encode(item, f"{path}/{key}", arrays) for key, item in value.items()}
        return {"$pairs": each(map(list, value.items()))}
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | set | frozenset):
        return {"$tuple": each(value)}
    return _encode_other(value, path, each)


def _encode_other(value: Any, path: str, each: Callable[[Any], list[Any]]) -> Any:
    for tag, (kind, write, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    if isinstance(value, dt.timedelta):
        return {"$duration": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, range):
        return {"$range": [value.start, value.stop, value.step]}
    if isinstance(value, Kernel) and value.name in NAMES and value == Kernel(value.name):
        return {"$kernel": value.name}
    pandas, stats = sys.modules.get("pandas"), sys.modules.get("scipy.stats")
    if pandas and isinstance(value, pandas.Interval):
        return {"$interval": each([value.left, value.right, value.closed])}
    if pandas and isinstance(value, pandas.DataFrame):
        return {"$frame": each([value.to_numpy(), list(value.index), list(value.columns)])}
    if pandas and isinstance(value, pandas.Series):
        return {"$series": each([value.to_numpy(), list(value.index)])}
    family: Any = getattr(value, "dist", None)
    name = str(getattr(family, "name", ""))
    if stats and family and type(family) is type(getattr(stats, name, None)):
        return {"$distribution": each([name, list(value.args), value.kwds])}
    if hasattr(value, "to_list"):
        return each(value.to_list())
    what = (
        "a function"
        if callable(value) or isinstance(value, Kernel)
        else f"a {type(value).__name__}"
    )
    raise ValueError(
        f"This model cannot be saved: {path} is {what}, and a model file holds only plain data. "
        "Use a named setting or text in its place, or pickle the model."
    )


def decode(value: Any, read_array: Callable[[str], Any], is_setting: bool = False) -> Any:
    """Undo `encode`. Only a setting may be a long range: a label that is one gets spelled out."""
    if isinstance(value, list):
        return [decode(item, read_array, is_setting) for item in value]
    if not isinstance(value, dict):
        return value
    decoded = {
        key: decode(item, read_array, is_setting or key == "params") for key, item in value.items()
    }
    tag = next(iter(decoded), "")
    if not tag.startswith("$"):
        return decoded
    content = decoded[tag]
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][2](content)
    if tag == "$range":
        return _range(content, _LONGEST_RANGE if is_setting else _LONGEST_LABEL)
    return read_array(content) if tag == "$array" else _READERS[tag](content)


def _ticks(count: int, kind: str) -> Any:
    if np.dtype(kind).kind not in "mM":
        raise ValueError(f"{kind!r} is not a type of time")
    return np.array(count, np.int64).view(kind)[()]


def _range(ends: list[int], longest: int) -> range:
    if len(result := range(*ends)) > longest:
        raise ValueError("a range is too long")
    return result


def _of_pandas(kind: str, parts: list[Any]) -> Any:
    import pandas

    # Pandas would repeat a lone value over an index of any length.
    if kind != "Interval" and np.shape(parts[0]) != tuple(map(len, parts[1:])):
        raise ValueError(f"a {kind} does not match its index")
    return getattr(pandas, kind)(*parts)


def _distribution(name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    from scipy import stats

    family = getattr(stats, name, None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"SciPy has no distribution {name!r}")
    return family(*arguments, **keywords)


_READERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$pairs": dict,
    "$tuple": tuple,
    "$kernel": Kernel,
    "$objects": lambda parts: np.fromiter(parts[1], object).reshape(parts[0]),
    "$ticks": lambda parts: _ticks(*parts),
    "$duration": lambda parts: dt.timedelta(*parts),
    "$interval": partial(_of_pandas, "Interval"),
    "$series": partial(_of_pandas, "Series"),
    "$frame": partial(_of_pandas, "DataFrame"),
    "$distribution": lambda parts: _distribution(*parts),
}
