"""The time, threads and memory that one job may use."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

DEFAULT_MEMORY_GB = 4.0

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class OutOfTime(Exception):
    """The deadline passed, or the job was interrupted."""


class OutOfMemory(Exception):
    """Going on would exceed the memory limit."""


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Budget:
    """Workers are threads: NumPy releases the GIL, and nothing has to be copied or pickled."""

    def __init__(
        self, seconds: float = math.inf, workers: int = 1, memory: float = DEFAULT_MEMORY_GB * 1e9
    ) -> None:
        self.deadline = time.monotonic() + seconds
        self.workers = workers
        self.memory = memory
        self._pool: ThreadPoolExecutor | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the workers, and stop them on the way out, whatever the reason."""
        with threadpool_limits(1), np.errstate(all="ignore"):
            if self.workers > 1:
                self._pool = ThreadPoolExecutor(self.workers, initializer=_silence_overflow)
            try:
                yield
            finally:
                self.deadline = -math.inf
                if self._pool is not None:
                    self._pool.shutdown(cancel_futures=True)

    def tick(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime

    def fitting(self, bytes_each: int, wanted: int) -> int:
        """How many items, `wanted` at most, each worker may hold at once."""
        room = int(self.memory / (4 * self.workers * bytes_each))
        if room < 1:
            raise OutOfMemory
        return max(1, min(wanted, room))

    def map(self, work: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Iterator[Outcome]:
        """Not for use from a worker, which would wait for itself."""
        return map(work, tasks) if self._pool is None else self._pool.map(work, tasks)

    def drain(
        self, take: Callable[[], Task | None], work: Callable[[Task], Outcome]
    ) -> Iterator[Outcome]:
        """Work until `take` has nothing and nothing is under way.

        The caller may add tasks between outcomes, which come in the order of their tasks.
        """
        if self._pool is None:
            while (task := take()) is not None:
                self.tick()
                yield work(task)
            return
        running: deque[Future[Outcome]] = deque()
        while True:
            self.tick()
            # One task in reserve, so that no worker idles while the oldest one runs on.
            while len(running) <= self.workers and (task := take()) is not None:
                running.append(self._pool.submit(work, task))
            if not running:
                return
            yield running.popleft().result()


def _silence_overflow() -> None:
    # Infinities and NaNs are handled where they matter; NumPy's error state is per thread.
    np.seterr(all="ignore")
