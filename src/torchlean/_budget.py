"""All that one job may use: its time, its memory, its workers and its device."""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from torchlean._deadline import Deadline
from torchlean._defaults import MEMORY_GB
from torchlean._memory import MemoryCap, keep_freed_memory
from torchlean._memory_plan import MemoryPlan
from torchlean._meter import Meter
from torchlean._pool import WorkerPool

_SETTING_BLAS = threading.Lock()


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
        self.deadline = Deadline(seconds)
        self.cap = MemoryCap(memory)
        self.meter = Meter(self.deadline, self.cap)
        self.plan = MemoryPlan(memory, workers)
        self.pool = WorkerPool(self.meter, self.plan)
        self.device = "cpu"
        """Where the search optimises its hints. The checker never leaves the CPU."""

    @contextmanager
    def running(self) -> Iterator[None]:
        keep_freed_memory()
        # Infinities and NaNs are handled where they matter.
        with self.pool.open(), one_blas_thread(), np.errstate(all="ignore"), self.meter.in_force():
            yield
