"""A progress bar on standard error, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_UPDATES = 0.1


@contextmanager
def progress_bar(steps: int, wanted: bool) -> Iterator[Callable[[int, float], None] | None]:
    """Yields a function that takes the steps done and the last loss, or None if there is no bar."""
    if not (wanted and sys.stderr is not None and sys.stderr.isatty()):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = "training", progress.BarColumn(), progress.MofNCompleteColumn(), "{task.description}"
    with progress.Progress(
        *columns,
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    ) as bar:
        task, due = bar.add_task("", total=steps), 0.0

        def show(done: int, loss: float) -> None:
            nonlocal due
            if done == steps or time.monotonic() > due:
                bar.update(task, completed=done, description=f"loss {loss:.4g}")
                due = time.monotonic() + _SECONDS_BETWEEN_UPDATES

        yield show
