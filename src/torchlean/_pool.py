"""Handing a job's tasks to worker processes, which start when the job turns out long."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from torchlean._errors import WorkerLost
from torchlean._memory_plan import MemoryPlan
from torchlean._meter import SECONDS_BETWEEN_READINGS, Meter

if TYPE_CHECKING:
    from torchlean._worker import Worker

_SOLO_SECONDS = 0.1  # most jobs end before a worker could start
_MOST_PORTIONS = 12  # of a full batch: smaller ones spend their time in Python, not in NumPy
_REPLACEMENTS = 2  # of lost workers: more losses have a cause that new ones would meet too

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


def in_threads(work: Callable[[Task], None], tasks: Iterable[Task], threads: int) -> None:
    """For work that lets go of the interpreter. The first error stops all the threads."""
    remaining, taking, failed = iter(tasks), threading.Lock(), threading.Event()

    def serve() -> None:
        try:
            while not failed.is_set():
                with taking:
                    task = next(remaining, None)
                if task is None:
                    return
                work(task)
        except BaseException:
            failed.set()
            raise

    if threads == 1:
        serve()
        return
    with futures.ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(copy_context().run, serve) for _ in range(threads - 1)]
        serve()
        for other in others:
            other.result()


class WorkerPool:
    def __init__(self, meter: Meter, plan: MemoryPlan) -> None:
        self._meter, self._plan = meter, plan
        self._workers: list[Worker] | None = None
        """None where no worker may start."""
        self._borrowed: Sequence[Helper] = ()
        self._losses = 0

    def __getstate__(self) -> dict[str, Any]:
        """A worker starts none of its own."""
        return vars(self) | {"_workers": None, "_borrowed": ()}

    def borrow(self, helpers: Sequence[Helper]) -> None:
        self._borrowed, self._plan.borrowed = helpers, len(helpers)

    @contextmanager
    def open(self) -> Iterator[None]:
        """Workers may start inside, and are stopped on the way out, whatever the reason."""
        workers: list[Worker] = []
        self._workers = workers
        self._meter.cap.shed, self._plan.on_fewer = self._shed, self._trim
        try:
            yield
        finally:
            self._workers = self._meter.cap.shed = self._plan.on_fewer = None
            for worker in workers:
                worker.kill()  # all at once, since waiting for each in turn would be late
            for helper in [*workers, *self._borrowed]:
                helper.stop()

    @property
    def threads(self) -> int:
        """For work that lets go of the interpreter, while the other processes have none."""
        return min(self._plan.processes, available_cores())

    def portion(self, waiting: int, most: int) -> int:
        """How many of the waiting items to hand one worker, so that the others get some too."""
        return min(most, max(1, most // _MOST_PORTIONS, -(-waiting // self._plan.workers)))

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
            self._meter.tick()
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
        workers, plan = self._workers, self._plan
        if workers is None or self._meter.deadline.elapsed < _SOLO_SECONDS:
            return []
        for worker in [worker for worker in workers if worker.is_lost]:
            self._dismiss(worker)
            self._losses += 1
            plan.processes -= self._losses > _REPLACEMENTS
        ready = [worker for worker in workers if worker.is_ready]
        # More starting at once than there are cores would starve this process.
        with suppress(OSError):
            while len(workers) < min(plan.processes - 1, len(ready) + available_cores()):
                from torchlean._worker import Worker

                workers.append(Worker())
                self._meter.cap.children.add(workers[-1].pid)
        return [*self._borrowed, *ready]

    def _shed(self) -> bool:
        """The estimates were too low, so a worker has to go."""
        if not self._workers:
            return False
        self._plan.processes = len(self._workers) + 1
        self._plan.retire()
        return True

    def _trim(self) -> None:
        while self._workers and len(self._workers) >= self._plan.processes:
            self._dismiss(self._workers[-1])

    def _dismiss(self, worker: "Worker") -> None:
        if self._workers and worker in self._workers:
            self._workers.remove(worker)
        self._meter.cap.children.discard(worker.pid)
        worker.stop()
