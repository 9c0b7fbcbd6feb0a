"""Who is listening to the ops that this thread applies."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchlean.runtime._cell import Overlay
    from torchlean.runtime._tape import Tape
    from torchlean.runtime._trace import Tracer


class _Listeners(threading.local):
    tapes: tuple["Tape", ...] = ()
    tracer: "Tracer | None" = None
    overlays: tuple["Overlay", ...] = ()
    """The innermost comes first."""


LISTENERS = _Listeners()


@contextmanager
def listening(tapes: tuple["Tape", ...], tracer: "Tracer | None") -> Iterator[None]:
    before = LISTENERS.tapes, LISTENERS.tracer
    try:
        LISTENERS.tapes, LISTENERS.tracer = tapes, tracer
        yield
    finally:
        LISTENERS.tapes, LISTENERS.tracer = before


@contextmanager
def restoring_listeners() -> Iterator[None]:
    """A second guard. Ctrl-C can strike a clean-up inside, and leave its listener for good."""
    before = LISTENERS.tapes, LISTENERS.tracer, LISTENERS.overlays
    try:
        yield
    except KeyboardInterrupt:
        LISTENERS.tapes, LISTENERS.tracer, LISTENERS.overlays = before
        raise
