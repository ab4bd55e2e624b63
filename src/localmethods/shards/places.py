"""Where shards lie, and how a function is run on each."""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any
from uuid import uuid4

import numpy as np

from localmethods.arrays import BoolArray, IntArray
from localmethods.engine.threads import report, thread_limit
from localmethods.progress import muted

Arguments = Mapping[int, tuple[Any, ...]]
"""The shards that take part, each with arguments of its own."""


def by_shard(is_asked: BoolArray) -> dict[int, IntArray]:
    """Return the queries for each shard that has any, given shape (n_queries, n_shards)."""
    shards = np.flatnonzero(is_asked.any(axis=0)).tolist()
    return {at: np.flatnonzero(is_asked[:, at]) for at in shards}


class Call:
    """A function of a shard, with its other arguments, which Dask must not look into."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments
        # Dask learns how long tasks take by their names.
        self.name = getattr(function, "__name__", "call").strip("_<>")

    def __call__(self, *parts: Any) -> Any:
        return self._function(*parts, *self._arguments)

    def alone(self, *parts: Any) -> Any:
        """Make the call on one thread, since Dask runs a task for each core."""

        def run() -> Any:
            thread_limit.set(1)
            return self(*parts)

        return copy_context().run(run)


class Shards(ABC):
    """One object for each piece of a table. Functions take it, then their other arguments."""

    is_kept: bool
    """Whether the objects last from one call to the next."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _derive(self, calls: Mapping[int, Call]) -> "Shards": ...

    @abstractmethod
    def _ask(self, calls: Mapping[int, Call]) -> list[Any]: ...

    def _calls(
        self, function: Any, common: tuple[Any, ...], each: Arguments | None
    ) -> dict[int, Call]:
        each = dict.fromkeys(range(len(self)), ()) if each is None else each
        return {int(at): Call(function, *common, *own) for at, own in each.items()}

    def derive(
        self, function: Callable[..., Any], *common: Any, each: Arguments | None = None
    ) -> "Shards":
        """Return the function's results, which stay where they are made."""
        return self._derive(self._calls(function, common, each))

    def ask(
        self, function: Callable[..., Any], *common: Any, each: Arguments | None = None
    ) -> list[Any]:
        """Return the function's results, brought here."""
        return self._ask(self._calls(function, common, each))


class Streamed(Shards):
    """Views of mapped arrays. What is derived from them is made anew each time, and let go."""

    is_kept = False

    def __init__(self, recipes: Sequence[tuple[Any, ...]]) -> None:
        self._recipes = recipes

    def __len__(self) -> int:
        return len(self._recipes)

    def _derive(self, calls: Mapping[int, Call]) -> Shards:
        return Streamed([(*self._recipes[at], call) for at, call in calls.items()])

    def _ask(self, calls: Mapping[int, Call]) -> list[Any]:
        results: list[Any] = []
        label = "Streaming" * (len(calls) > 1)
        for at, last in calls.items():
            report(label, len(results), len(calls))
            value, *steps = self._recipes[at]
            with muted():
                for step in *steps, last:
                    value = step(value)
            results.append(value)
        report(label, len(calls), len(calls))
        return results


class Placed(Shards):
    """Objects that Dask holds, and makes again from their source if a worker is lost."""

    is_kept = True

    def __init__(self, parts: Iterable[Any]) -> None:
        self.parts = list(parts)

    def __len__(self) -> int:
        return len(self.parts)

    def _tasks(self, calls: Mapping[int, Call]) -> list[Any]:
        return [task(call, self.parts[at]) for at, call in calls.items()]

    def _derive(self, calls: Mapping[int, Call]) -> Shards:
        return Placed(run("persist", self._tasks(calls)))

    def _ask(self, calls: Mapping[int, Call]) -> list[Any]:
        try:
            return run("compute", self._tasks(calls)) if calls else []
        except ValueError as error:
            if not str(error).startswith("Missing dependency"):
                raise
            raise ValueError(
                "This model's rows were on a Dask cluster whose client has closed. Fit it again, "
                "and use localmethods.save to keep it."
            ) from None


def task(call: Call, *parts: Any) -> Any:
    """Return the delayed result of a call on delayed parts."""
    import dask

    return dask.delayed(Call.alone, pure=False)(
        call, *parts, dask_key_name=f"{call.name}-{uuid4().hex}"
    )


def run(how: str, tasks: list[Any]) -> list[Any]:
    """Compute or persist tasks on the current cluster, or failing one on Dask's threads."""
    import dask

    with _quietly():
        return list(getattr(dask, how)(*tasks, optimize_graph=False))


@contextmanager
def _quietly() -> Iterator[None]:
    """Queries travel in the graph, which Dask would advise against."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def spread_evenly(tasks: list[Any], sources: list[Any], sizes: list[int]) -> list[Any]:
    """Persist tasks so that each worker gets its share of the rows, moving few of their sources."""
    if (client := current_client()) is None or not (threads := client.nthreads()):
        return run("persist", tasks)
    from distributed import futures_of

    holders = client.who_has([future for each in sources for future in futures_of(each)])
    room = {worker: sum(sizes) * count / sum(threads.values()) for worker, count in threads.items()}
    largest_first, places = sorted(range(len(sizes)), key=lambda at: -sizes[at]), {}
    for must_move in False, True:
        for at in (at for at in largest_first if at not in places):
            near = [w for w in holders.get(sources[at].key, ()) if room.get(w, 0) > sizes[at] / 2]
            if near or must_move:
                places[at] = max(near or room, key=room.__getitem__)
                room[places[at]] -= sizes[at]
    with _quietly():
        return [
            client.persist(
                each, workers=[places[at]], allow_other_workers=True, optimize_graph=False
            )
            for at, each in enumerate(tasks)
        ]


def current_client() -> Any:
    """Return the client of a cluster, if there is one."""
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None
