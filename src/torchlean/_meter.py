"""The deadline and the memory cap of the job under way, for all code that runs within it.

A loop whose length a file decides calls `tick`, and code that is about to take much memory calls
`reserve`. Outside a job, both do nothing.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

PROCESS_BYTES = 80e6
"""Python and NumPy, before any work."""
SECONDS_BETWEEN_READINGS = 0.02
_FIRST_READING_SECONDS = 0.05  # most jobs end sooner, and none takes much memory unannounced
_NOTABLE_BYTES = 8e6

Item = TypeVar("Item")


class OutOfTime(Exception):
    """The deadline has passed."""


class OutOfMemory(Exception):
    """Going on would exceed the memory limit."""

    def __init__(self, needed: float = 0) -> None:
        super().__init__(needed)
        self.needed = needed
        """Bytes that the job takes at least, or 0 if that is not known."""


LIMITS = OutOfTime, OutOfMemory, MemoryError


def resident_bytes(pid: int | None = None) -> int:
    import psutil

    with suppress(psutil.Error):
        return int(psutil.Process(pid).memory_info().rss)
    return 0


class Meter:
    def __init__(self, seconds: float = math.inf, cap: float = math.inf) -> None:
        self._started = time.monotonic()
        self._deadline, self.cap = self._started + seconds, cap
        self.children: set[int] = set()
        """Processes whose memory counts too."""
        self.shed: Callable[[], bool] | None = None
        """Gives some memory back, if it can."""
        self._callers_bytes: float | None = None
        self._next_reading = self._started + _FIRST_READING_SECONDS

    def __getstate__(self) -> dict[str, Any]:
        """A worker has another clock, and its memory is watched by the process that started it."""
        return {"cap": self.cap, "left": self.seconds_left}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Meter(state["left"], state["cap"])), _next_reading=math.inf)

    def own_the_process(self) -> None:
        """Count all of its memory. Otherwise what the caller held before is not the job's."""
        self._callers_bytes = 0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def tick(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            raise OutOfTime
        if now > self._next_reading:
            self._next_reading = now + SECONDS_BETWEEN_READINGS
            self.require(0)

    def require(self, more: float) -> None:
        while self.cap < math.inf and (needed := self._used() + more) > self.cap:
            if self.shed is None or not self.shed():
                raise OutOfMemory(needed if more else 0)

    def growth(self) -> float:
        """What the job has taken so far, if that is worth measuring."""
        return 0 if self._callers_bytes is None else max(self._used() - PROCESS_BYTES, 0)

    def _used(self) -> float:
        own = resident_bytes()
        if self._callers_bytes is None:
            self._callers_bytes = max(own - PROCESS_BYTES, 0)
        return own - self._callers_bytes + sum(map(resident_bytes, self.children))

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[Meter | None] = ContextVar("meter", default=None)


def tick() -> None:
    if (meter := _CURRENT.get()) is not None:
        meter.tick()


def ticking(items: Iterable[Item]) -> Iterator[Item]:
    meter = _CURRENT.get()
    for item in items:
        if meter is not None:
            meter.tick()
        yield item


def reserve(count: float) -> None:
    """Before so many more bytes are taken."""
    if count > _NOTABLE_BYTES and (meter := _CURRENT.get()) is not None:
        meter.tick()
        meter.require(count)


def count_process(pid: int) -> None:
    """Its memory is the job's too."""
    if (meter := _CURRENT.get()) is not None:
        meter.children.add(pid)
