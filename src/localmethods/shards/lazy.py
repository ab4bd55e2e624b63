"""Answers queries that lie in a Dask collection with a collection, computed when asked for."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from localmethods.shards.places import Call, Placed, current_client, task
from localmethods.shards.sources import partitions
from localmethods.tables.frames import is_dask, renumbered

Method = TypeVar("Method", bound=Callable[..., Any])


def takes_shards(method: Method) -> Method:
    """Let a method that answers each row of its first argument take them in shards.

    If the model's own rows are in shards, its ``_answer_from_shards`` may stand between.
    """
    name, first = method.__name__, method.__code__.co_varnames[1]

    @functools.wraps(method)
    def answer(model: Any, *arguments: Any, **settings: Any) -> Any:
        queries, *others = arguments or [settings.pop(first, None)]
        if is_dask(queries):
            return _lazily(model, name, queries, others, settings)
        if (between := getattr(model, "_excerpts", None)) is not None:
            return model._answer_from_shards(between, method, queries, others, settings)
        return method(model, queries, *others, **settings)

    return cast(Method, answer)


def _ask(model: Any, part: Any, *rest: Any) -> Any:
    *_, name, others, settings, first_row = rest
    found = getattr(model, name)(part, *others, **settings)
    return renumbered(found, first_row) if name == "explain" else found


def _lazily(
    model: Any, name: str, queries: Any, others: list[Any], settings: dict[str, Any]
) -> Any:
    import dask

    parts = partitions(queries)
    # Asking about no rows checks the call, and calibrates the model here, once for all workers.
    example = getattr(model, name)(_no_rows(queries, parts), *others, **settings)
    lengths = list(queries.chunks[0]) if hasattr(queries, "chunks") else [np.nan] * len(parts)
    if name == "explain" and np.isnan(lengths).any():
        lengths = Placed(parts).ask(len)
    client = current_client()
    sent = client.scatter([model], broadcast=True, hash=False)[0] if client else None
    snapshot = copy.copy(model)  # It may be fitted again before this is computed.
    shared = dask.delayed(sent or task(Call(lambda: snapshot)))
    # These keep the model's own shards alive for as long as the result may need them.
    anchors = [task(Call(callable), each) for each in _held_parts(model)] if client else []
    answers = [
        task(Call(_ask, name, others, settings, start), shared, part, *anchors)
        for part, start in zip(parts, np.cumsum([0, *lengths[:-1]]), strict=True)
    ]
    return _collection(answers, lengths, example)


def _held_parts(model: Any) -> list[Any]:
    return [part for shards in getattr(model, "_held", ()) for part in getattr(shards, "parts", ())]


def _no_rows(queries: Any, parts: list[Any]) -> Any:
    if isinstance(queries, list):
        return Placed(parts[:1]).ask(lambda part: part[:0])[0]
    return (
        np.empty((0, *queries.shape[1:]), queries.dtype)
        if hasattr(queries, "chunks")
        else queries._meta
    )


def _collection(answers: list[Any], lengths: list[Any], example: Any) -> Any:
    import dask.array

    if isinstance(example, tuple | list):
        items = (_collection([a[at] for a in answers], lengths, e) for at, e in enumerate(example))
        return type(example)(items)
    if isinstance(example, np.ndarray):
        blocks = [
            dask.array.from_delayed(each, (length, *example.shape[1:]), example.dtype)
            for each, length in zip(answers, lengths, strict=True)
        ]
        return dask.array.concatenate(blocks)
    if not hasattr(example, "columns"):
        return dask.delayed(_stacked)(answers)
    import dask.dataframe

    frames = [task(Call(_in_pandas), each) for each in answers]
    return dask.dataframe.from_delayed(frames, _in_pandas(example), verify_meta=False)


def _stacked(matrices: list[Any]) -> Any:
    from scipy.sparse import vstack

    return vstack(matrices)


def _in_pandas(frame: Any) -> Any:
    return frame.to_pandas() if hasattr(frame, "to_pandas") else frame
