"""The memory that a job may take, as measured."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

PROCESS_BYTES = 80e6
"""Python and NumPy, before any work."""


class OutOfMemory(Exception):
    """Going on would exceed the memory limit."""

    def __init__(self, needed: float = 0) -> None:
        super().__init__(needed)
        self.needed = needed
        """Bytes that the job takes at least, or 0 if that is not known."""


def resident_bytes(pid: int | None = None) -> int:
    import psutil

    with suppress(psutil.Error):
        return int(psutil.Process(pid).memory_info().rss)
    return 0


def keep_freed_memory() -> None:
    """Once it has freed one large block, glibc stops returning smaller ones to the system.

    Otherwise page faults on NumPy's temporaries take half of the time.
    """
    bytes(30_000_000)


class MemoryCap:
    def __init__(self, limit: float = math.inf) -> None:
        self.limit = limit
        self.children: set[int] = set()
        """Processes whose memory counts too."""
        self.shed: Callable[[], bool] | None = None
        """Gives some memory back, if it can."""
        self.ended_the_job = False
        self._callers_bytes: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryCap, (self.limit,)

    def own_the_process(self) -> None:
        """Count all of its memory. Otherwise what the caller held before is not the job's."""
        self._callers_bytes = 0

    def require(self, more: float) -> None:
        while self.limit < math.inf and (needed := self._used() + more) > self.limit:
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
