"""The deadline and the memory cap of the job under way, for all code that runs within it.

A loop whose length a file decides calls `tick`, and code that is about to take much memory calls
`reserve`. Outside a job, both do nothing.
"""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from torchlean._deadline import Deadline, OutOfTime
from torchlean._memory import MemoryCap, OutOfMemory

SECONDS_BETWEEN_READINGS = 0.02
_FIRST_READING_SECONDS = 0.1  # most jobs end sooner, and none takes much memory unannounced
_NOTABLE_BYTES = 8e6

Item = TypeVar("Item")


LIMITS = OutOfTime, OutOfMemory, MemoryError


class Meter:
    def __init__(self, deadline: Deadline, cap: MemoryCap) -> None:
        self.deadline, self.cap = deadline, cap
        self._next_reading = deadline.started + _FIRST_READING_SECONDS

    def __getstate__(self) -> dict[str, Any]:
        """A worker's memory is watched by the process that started it."""
        return vars(self) | {"_next_reading": math.inf}

    def tick(self) -> None:
        now = time.monotonic()
        if now > self.deadline.ends:
            raise OutOfTime
        if now > self._next_reading:
            self._next_reading = now + SECONDS_BETWEEN_READINGS
            self.cap.require(0)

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
        meter.cap.require(count)


def count_process(pid: int) -> None:
    """Its memory is the job's too."""
    if (meter := _CURRENT.get()) is not None:
        meter.cap.children.add(pid)
