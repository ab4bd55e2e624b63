"""How the engine is compiled and cached.

Compiled code never allocates: callers pass results and scratch space in. That lets Numba drop
reference counting, which otherwise dominates loops that hand arrays to small functions.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}

# Numba's cache notices edits to a function's own file only, not to the files of its callees.
_SOURCE_HASH = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]

_parameters: dict[str, list[str]] = {}


def compiled(function: Function) -> Function:
    """Make an entry point: compiled on first use, cached on disk, and run without the GIL."""
    if numba.config.DISABLE_JIT:
        return function
    function.__qualname__ += f"_{_SOURCE_HASH}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # There is nowhere to write a cache.
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Make a plain function callable from compiled code, at no cost for the call."""
    return cast(Function, register_jitable(**_INLINED)(function))


def record(cls: Record) -> Record:
    """Make the methods of a ``NamedTuple`` callable from compiled code.

    Each call is resolved at compile time from the tuple's class, so one loop serves many metrics
    and rules at the speed of a hand-written one, and can still be cached. Methods that share a
    name must take the same parameters, and a method's name hides any tuple's field of that name.
    """
    for name, member in vars(cls).items():
        if callable(member) and not name.startswith("_"):
            parameters = list(inspect.signature(member).parameters)
            if name not in _parameters:
                _resolve_by_class(member)
            if _parameters.setdefault(name, parameters) != parameters:
                raise TypeError(f"{cls.__name__}.{name} must take {_parameters[name]}.")
    return cls


def _resolve_by_class(model: Callable[..., Any]) -> None:
    @functools.wraps(model)  # Numba reads the parameters from here.
    def resolve(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, model.__name__, None)

    overload_method(types.BaseNamedTuple, model.__name__, strict=False, jit_options=_INLINED)(
        resolve
    )
