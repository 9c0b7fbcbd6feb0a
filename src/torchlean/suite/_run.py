"""Running instances side by side. One that fails or hangs costs only its own row."""

import time
from collections.abc import Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import NamedTuple

from torchlean._budget import available_cores
from torchlean._errors import describe
from torchlean._worker import Worker
from torchlean.suite._solve import Settings, failed, solve
from torchlean.suite._tables import Instance, Outcome

_GRACE_SECONDS = 5.0


class _Running(NamedTuple):
    row: int
    worker: Worker
    started: float


def run_here(
    instances: Mapping[int, Instance], settings: Settings, workers: int
) -> Generator[tuple[int, Outcome], None, None]:
    """Rows and their outcomes, as they end. The memory limit is shared among those that run."""
    at_once = max(1, min(workers, len(instances)))
    share = (
        replace(settings, max_memory=settings.max_memory / at_once),
        max(1, available_cores() // at_once),
    )
    waiting = list(reversed(list(instances)))
    running: dict[Future[Outcome], _Running] = {}
    idle: list[Worker] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                row, worker = waiting.pop(), idle.pop() if idle else Worker()
                future = worker.submit(solve, row, instances[row], *share)
                running[future] = _Running(row, worker, time.monotonic())
            wait(running, 0.25, FIRST_COMPLETED)
            for future, (row, worker, started) in list(running.items()):
                instance, seconds = instances[row], time.monotonic() - started
                if future.done() and future.exception() is None:
                    outcome = future.result()
                    idle.append(worker)
                elif future.done():
                    outcome = failed(instance, "error", seconds, describe(future.exception()))
                    worker.stop()
                elif seconds > instance.timeout + _GRACE_SECONDS:
                    outcome = failed(instance, "timeout", seconds, "It had to be stopped.")
                    worker.stop()
                else:
                    continue
                del running[future]
                yield row, outcome
    finally:
        for worker in [*idle, *(job.worker for job in running.values())]:
            worker.stop()
