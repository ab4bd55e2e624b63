"""Shows the progress of long work."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from localmethods.engine.threads import reporter

_PATIENCE_SECONDS = 0.5


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw a bar on standard error for the fitting and searching done inside this block.

    Nothing is drawn for quick work, or where standard error is neither a terminal nor a notebook.

    Examples
    --------
    >>> import localmethods as lm
    >>> with lm.show_progress():
    ...     model = lm.KNNRegressor().fit([1, 2, 3, 4], [2, 4, 6, 8])
    """
    began = time.monotonic()
    bar: Any = None

    def report(label: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > _PATIENCE_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            is_hidden = not (console.is_terminal or console.is_jupyter)
            bar = stack.enter_context(
                Progress(console=console, transient=True, redirect_stdout=False, disable=is_hidden)
            )
            bar.add_task(label)
        if bar is not None:
            bar.update(bar.task_ids[0], description=label, completed=done, total=total)

    with ExitStack() as stack:
        stack.callback(reporter.reset, reporter.set(report))
        yield
