"""A progress bar on standard error: on a terminal only, and only once a run turns out long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 1.0

Show = Callable[[str, float], None]


@contextmanager
def progress_line() -> Iterator[Show]:
    """Yields a function that takes a text and the share that is done."""
    due = time.monotonic() + _QUIET_SECONDS
    update: Show | None = None
    with ExitStack() as stack:

        def show(text: str, share: float) -> None:
            nonlocal update
            if update is None and time.monotonic() > due and sys.stderr.isatty():
                update = stack.enter_context(_bar())
            if update is not None:
                update(text, share)

        yield show


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    columns = "{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        # A full bar would stop the clock.
        yield lambda text, share: bar.update(task, description=text, completed=min(share, 0.999))
