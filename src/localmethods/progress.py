"""Shows the progress of long work."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from localmethods.engine.threads import reporter

_PATIENCE_SECONDS = 0.5


@contextmanager
def muted() -> Iterator[None]:
    """Keep the steps of a larger job, which reports its own progress, from reporting theirs."""
    token = reporter.set(None)
    try:
        yield
    finally:
        reporter.reset(token)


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
    # Code that only needs `muted` should not wait for these.
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield
        return
    began = time.monotonic()
    bar = Progress(console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("")

    def report(label: str, done: int, total: int) -> None:
        bar.update(task, description=label, completed=done, total=total)
        if not bar.live.is_started and time.monotonic() - began > _PATIENCE_SECONDS:
            stack.enter_context(bar)

    with ExitStack() as stack:
        stack.callback(reporter.reset, reporter.set(report))
        yield
