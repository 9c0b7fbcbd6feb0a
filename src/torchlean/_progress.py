"""A progress bar on standard error: on a terminal only, and only once a run turns out long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

_QUIET_SECONDS, _SECONDS_BETWEEN_UPDATES = 1.0, 0.1

Show = Callable[[str, float], None]


@contextmanager
def progress_line(wanted: bool = True) -> Iterator[Show]:
    """Yields a function that takes a text and the share that is done."""
    wanted = wanted and _is_terminal(sys.stderr)
    due = time.monotonic() + _QUIET_SECONDS
    update: Show | None = None
    with ExitStack() as stack:

        def show(text: str, share: float) -> None:
            nonlocal due, update
            if wanted and time.monotonic() >= due:
                update = update or stack.enter_context(_bar())
                update(text, share)
                due = time.monotonic() + _SECONDS_BETWEEN_UPDATES

        yield show


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        *("{task.description}", progress.BarColumn(), progress.TimeElapsedColumn()),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=_is_terminal(sys.stdout),
    ) as bar:
        task = bar.add_task("", total=1)
        # A full bar would stop the clock.
        yield lambda text, share: bar.update(task, description=text, completed=min(share, 0.999))
