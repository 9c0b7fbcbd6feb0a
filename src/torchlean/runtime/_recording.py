"""Who is listening to the ops that this thread applies."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from torchlean.ops._op import Attributes, Op, Use
from torchlean.storage._scalars import DType


class Recorder(Protocol):
    """A tracer. Tensors and cells are built on this module, so it cannot name their types."""

    def record(self, op: Op, use: Use[Any]) -> None: ...


class Follower(Recorder, Protocol):
    """A tape."""

    def follows(self, operands: Sequence[Any], result: DType) -> bool: ...

    def instead(self, op: Op, operands: Sequence[Any], attributes: Attributes) -> Any:
        """The result by other ops, if it would rather follow those; or None."""

    def reading(self, tensor: Any, /) -> None: ...


class Interceptor(Protocol):
    """An overlay."""

    def read(self, cell: Any) -> Any: ...

    def write(self, cell: Any, value: Any) -> bool: ...


class _Listeners(threading.local):
    tapes: tuple[Follower, ...] = ()
    tracer: Recorder | None = None
    overlays: tuple[Interceptor, ...] = ()
    """The innermost comes first."""
    next_key: Callable[[], Any] | None = None
    """For random numbers without a seed."""


LISTENERS = _Listeners()


@contextmanager
def listening(tapes: tuple[Follower, ...], tracer: Recorder | None) -> Iterator[None]:
    before = LISTENERS.tapes, LISTENERS.tracer
    try:
        LISTENERS.tapes, LISTENERS.tracer = tapes, tracer
        yield
    finally:
        LISTENERS.tapes, LISTENERS.tracer = before


@contextmanager
def restoring_listeners() -> Iterator[None]:
    """A second guard. Ctrl-C can strike a clean-up inside, and leave its listener for good."""
    before = LISTENERS.tapes, LISTENERS.tracer, LISTENERS.overlays, LISTENERS.next_key
    try:
        yield
    except KeyboardInterrupt:
        LISTENERS.tapes, LISTENERS.tracer, LISTENERS.overlays, LISTENERS.next_key = before
        raise
