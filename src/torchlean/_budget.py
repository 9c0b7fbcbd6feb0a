"""The time, cores and memory that one job may use."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from torchlean._defaults import MEMORY_GB
from torchlean._worker import Worker, keep_freed_memory

_PROCESS_BYTES = 80e6  # Python and NumPy, before any work
_SOLO_SECONDS = 0.1  # most jobs end before a worker could start
_MOST_PORTIONS = 12  # of a full batch: smaller ones spend their time in Python, not in NumPy

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class OutOfTime(Exception):
    """The deadline has passed."""


class OutOfMemory(Exception):
    """Going on would exceed the memory limit."""


class Helper(Protocol):
    """Something that runs tasks beside this process."""

    @property
    def is_ready(self) -> bool: ...

    @property
    def load(self) -> int: ...

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]: ...

    def stop(self) -> None: ...


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Budget:
    def __init__(
        self, seconds: float = math.inf, workers: int = 1, memory: float = MEMORY_GB * 1e9
    ) -> None:
        self.device = "cpu"
        """Where the search optimises its hints. The checker never leaves the CPU."""
        self._started = time.monotonic()
        self._deadline = self._started + seconds
        self.workers = max(1, int(min(workers, memory / (3 * _PROCESS_BYTES))))
        self.memory = memory - _PROCESS_BYTES * self.workers
        """Bytes left for arrays: half for batches under way, and half for what is stored."""
        self._pool: list[Helper] | None = None
        self._borrowed: Sequence[Helper] = ()

    def borrow(self, helpers: Sequence[Helper]) -> None:
        """More workers, each with as much memory of its own as one here has."""
        self.memory *= 1 + len(helpers) / self.workers
        self.workers += len(helpers)
        self._borrowed = helpers

    def __getstate__(self) -> dict[str, Any]:
        """In a worker, it keeps the limits and starts no workers of its own."""
        left = self._deadline - time.monotonic()  # another machine has another clock
        return vars(self) | {"_pool": None, "_borrowed": (), "_deadline": left}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _deadline=time.monotonic() + state["_deadline"])

    @contextmanager
    def running(self) -> Iterator[None]:
        """Workers may start inside, and are stopped on the way out, whatever the reason."""
        keep_freed_memory()
        pool = list(self._borrowed)
        self._pool = pool
        try:
            # Infinities and NaNs are handled where they matter.
            with threadpool_limits(1), np.errstate(all="ignore"):
                yield
        finally:
            self._pool = None
            for worker in pool:
                worker.stop()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def tick(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def fitting(self, bytes_each: int, wanted: int) -> int:
        """How many items, `wanted` at most, one batch may hold."""
        room = self.memory / (4 * self.workers * bytes_each)
        if room < 1:
            raise OutOfMemory
        return int(min(wanted, room))

    def portion(self, waiting: int, most: int) -> int:
        """How many of the waiting items to hand one worker, so that the others get some too."""
        return min(most, max(1, most // _MOST_PORTIONS, -(-waiting // self.workers)))

    def each(self, work: Callable[[Task], Outcome], tasks: Iterable[Task]) -> Iterator[Outcome]:
        """The outcomes of these tasks, in any order."""
        remaining = iter(tasks)
        return self.drain(lambda: next(remaining, None), work)

    def drain(
        self, take: Callable[[], Task | None], work: Callable[[Task], Outcome]
    ) -> Iterator[Outcome]:
        """Work until `take` has nothing and nothing is under way.

        Outcomes come in any order, and the caller may add tasks between them.
        """
        running: set[Future[Outcome]] = set()
        while True:
            self.tick()
            for future in [future for future in running if future.done()]:
                running.remove(future)
                yield future.result()
            own = take()
            # A second task keeps a worker busy while this process is at its own.
            for load in (0, 1):
                for worker in self._ready_workers():
                    if own is not None and worker.load == load and (task := take()) is not None:
                        running.add(worker.submit(work, task))
            if own is not None:
                yield work(own)
            elif running:
                wait(running, 0.1, FIRST_COMPLETED)
            else:
                return

    def _ready_workers(self) -> list[Helper]:
        """This process counts as a worker, and does everything if no other can be started."""
        if self._pool is None or self.elapsed < _SOLO_SECONDS:
            return []
        with suppress(OSError):
            while len(self._pool) < self.workers - 1:
                self._pool.append(Worker())
        return [worker for worker in self._pool if worker.is_ready]
