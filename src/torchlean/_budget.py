"""The time, cores and memory that one job may use."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from torchlean._defaults import MEMORY_GB
from torchlean._meter import PROCESS_BYTES, SECONDS_BETWEEN_READINGS, Meter, OutOfMemory
from torchlean._worker import Worker, WorkerLost, keep_freed_memory

_LEAST_ROOM = 2 * PROCESS_BYTES  # for one worker's batches: with less, it is not worth starting
_LARGEST_BATCH = 5e8  # in bytes: one step of a larger one could pass the deadline unseen
_IN_TRANSIT = 1 / 3  # of what a worker holds, once more while that crosses to it
_SOLO_SECONDS = 0.1  # most jobs end before a worker could start
_MOST_PORTIONS = 12  # of a full batch: smaller ones spend their time in Python, not in NumPy
_REPLACEMENTS = 2  # of lost workers: more losses have a cause that new ones would meet too
_SETTING_BLAS = threading.Lock()

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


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


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, and only the thread that made it can undo it.

    So a job that starts during another leaves it alone.
    """
    with ExitStack() as stack:
        if _SETTING_BLAS.acquire(blocking=False):
            stack.callback(_SETTING_BLAS.release)
            stack.enter_context(threadpool_limits(1, "blas"))
        yield


class Budget:
    def __init__(
        self, seconds: float = math.inf, workers: int = 1, memory: float = MEMORY_GB * 1e9
    ) -> None:
        self.device = "cpu"
        """Where the search optimises its hints. The checker never leaves the CPU."""
        self.meter = Meter(seconds, memory)
        self.lacked_memory = False
        self._processes = max(1, int(min(workers, memory / (PROCESS_BYTES + _LEAST_ROOM))))
        """On this machine, with this one."""
        self._input_bytes = self._shared_bytes = 0.0
        self._borrowed: Sequence[Helper] = ()
        self._borrowed_count = self._losses = 0
        self._pool: list[Worker] | None = None

    def borrow(self, helpers: Sequence[Helper]) -> None:
        """More workers, each with as much memory of its own as one here has."""
        self._borrowed, self._borrowed_count = helpers, len(helpers)

    def __getstate__(self) -> dict[str, Any]:
        """In a worker, it keeps the limits and starts no workers of its own."""
        return vars(self) | {"_pool": None, "_borrowed": ()}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Workers may start inside, and are stopped on the way out, whatever the reason."""
        keep_freed_memory()
        self._pool, self.meter.shed = [], self._shed
        try:
            # Infinities and NaNs are handled where they matter.
            with one_blas_thread(), np.errstate(all="ignore"), self.meter.in_force():
                yield
        finally:
            pool, self._pool, self.meter.shed = self._pool, None, None
            for worker in pool:
                worker.kill()  # all at once, since waiting for each in turn would be late
            for helper in [*pool, *self._borrowed]:
                helper.stop()

    @property
    def elapsed(self) -> float:
        return self.meter.elapsed

    def tick(self) -> None:
        self.meter.tick()

    @property
    def workers(self) -> int:
        return self._processes + self._borrowed_count

    @property
    def memory(self) -> float:
        """Bytes left for arrays: half for batches under way, and half for what is stored."""
        return self._room_of_each * self.workers

    @property
    def _room_of_each(self) -> float:
        shared = self._shared_bytes * (1 + _IN_TRANSIT * (self._processes > 1))
        return self.room_for_processes / self._processes - PROCESS_BYTES - shared

    @property
    def room_for_processes(self) -> float:
        return self.meter.cap - self._input_bytes

    def hold_inputs(self, reading: Meter | None = None) -> None:
        """Set aside what reading has taken, under this meter or another."""
        self._input_bytes = (reading or self.meter).growth()

    def hold(self, count: float) -> None:
        """Set aside so many bytes in each process, and keep as many processes as then fit."""
        self._shared_bytes += count
        while self._room_of_each < _LEAST_ROOM and self._processes > 1:
            self._retire()
        self._require_room(0)

    def fitting(self, bytes_each: int, wanted: int) -> int:
        """How many items, `wanted` at most, one batch may hold."""
        while self._room_of_each < 4 * bytes_each and self._processes > 1:
            self._retire()
        self._require_room(bytes_each)
        room = min(self._room_of_each / 4, _LARGEST_BATCH)
        return int(min(wanted, max(1, room / bytes_each)))

    def _require_room(self, count: float) -> None:
        if self._room_of_each < count:
            raise OutOfMemory(self.meter.cap - self._room_of_each + count)

    def _retire(self) -> None:
        self._processes -= 1
        while self._pool and len(self._pool) >= self._processes:
            self._dismiss(self._pool[-1])

    def _dismiss(self, worker: Worker) -> None:
        if self._pool and worker in self._pool:
            self._pool.remove(worker)
        self.meter.children.discard(worker.pid)
        worker.stop()

    def _shed(self) -> bool:
        """The estimates were too low, so a worker has to go."""
        if not self._pool:
            return False
        self._processes = len(self._pool) + 1
        self._retire()
        return True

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

        Outcomes come in any order, and the caller may add tasks between them. What a lost worker
        held is done again.
        """
        running: dict[Future[Outcome], Task] = {}
        orphans: list[Task] = []

        def next_task() -> Task | None:
            return orphans.pop() if orphans else take()

        while True:
            self.tick()
            for future in [future for future in running if future.done()]:
                given = running.pop(future)
                try:
                    outcome = future.result()
                except (WorkerLost, CancelledError):
                    orphans.append(given)
                else:
                    yield outcome
            own = next_task()
            # A second task keeps a worker busy while this process is at its own.
            for load in (0, 1) if own is not None else ():
                for helper in self._ready_workers():
                    if helper.load == load and (task := next_task()) is not None:
                        running[helper.submit(work, task)] = task
            if own is not None:
                yield work(own)
            elif running:
                wait(running, SECONDS_BETWEEN_READINGS, FIRST_COMPLETED)
            else:
                return

    def _ready_workers(self) -> list[Helper]:
        """This process counts as a worker, and does everything if no other can be started."""
        if self._pool is None or self.elapsed < _SOLO_SECONDS:
            return []
        for worker in [worker for worker in self._pool if worker.is_lost]:
            self._dismiss(worker)
            self._losses += 1
            self._processes -= self._losses > _REPLACEMENTS
        ready = [worker for worker in self._pool if worker.is_ready]
        # More starting at once than there are cores would starve this process.
        with suppress(OSError):
            while len(self._pool) < min(self._processes - 1, len(ready) + available_cores()):
                self._pool.append(Worker())
                self.meter.children.add(self._pool[-1].pid)
        return [*self._borrowed, *ready]
