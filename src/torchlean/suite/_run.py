"""Running instances side by side. One that fails or hangs costs only its own row."""

import time
from collections.abc import Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from torchlean._errors import describe
from torchlean._memory import PROCESS_BYTES, resident_bytes
from torchlean._pool import available_cores
from torchlean._worker import Worker
from torchlean.suite._instances import Instance
from torchlean.suite._results import Outcome
from torchlean.suite._solve import Settings, Solved, failed, solve

_GRACE_SECONDS = 5.0
_LEAST_SHARE_GB = 0.25  # on which a small network is searched at full speed
_THINNING = 4  # of the rows that run at once, each time that some lack memory
_SWOLLEN = 0.25  # of its share: a worker that keeps more after a row is replaced


class _Running(NamedTuple):
    row: int
    worker: Worker
    started: float


def run_here(
    instances: Mapping[int, Instance], settings: Settings, workers: int
) -> Generator[tuple[int, Outcome], None, None]:
    """Rows and their outcomes, as they end.

    Those that run at once share the memory limit. One that lacks memory is done again beside fewer.
    """
    memory = max(settings.max_memory - PROCESS_BYTES / 1e9, settings.max_memory / 2)
    at_once = int(min(workers, memory / _LEAST_SHARE_GB))
    while instances:
        at_once, cramped = max(1, min(at_once, len(instances))), {}
        share = replace(settings, max_memory=memory / at_once)
        with closing(_side_by_side(instances, share, at_once)) as ends:
            for row, (outcome, lacked_memory) in ends:
                if lacked_memory and at_once > 1:
                    cramped[row] = instances[row]
                else:
                    yield row, outcome
        instances, at_once = cramped, at_once // _THINNING


def _side_by_side(
    instances: Mapping[int, Instance], settings: Settings, at_once: int
) -> Generator[tuple[int, Solved], None, None]:
    cores = max(1, available_cores() // at_once)
    waiting = list(reversed(list(instances)))
    running: dict[Future[Solved], _Running] = {}
    idle: list[Worker] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                row, worker = waiting.pop(), idle.pop() if idle else Worker()
                future = worker.submit(solve, row, instances[row], settings, cores, (), True)
                running[future] = _Running(row, worker, time.monotonic())
            wait(running, 0.25, FIRST_COMPLETED)
            for future, (row, worker, started) in list(running.items()):
                instance, seconds = instances[row], time.monotonic() - started
                is_fit = False
                if future.done() and future.exception() is None:
                    solved, kept = future.result(), resident_bytes(worker.pid) - PROCESS_BYTES
                    is_fit = kept < _SWOLLEN * settings.max_memory * 1e9
                elif future.done():
                    solved = failed(instance, "error", seconds, describe(future.exception()))
                elif seconds > instance.timeout + _GRACE_SECONDS:
                    solved = failed(instance, "timeout", seconds, "It had to be stopped.")
                else:
                    continue
                del running[future]
                if is_fit:
                    idle.append(worker)
                else:
                    worker.stop()
                yield row, solved
    finally:
        for worker in [*idle, *(job.worker for job in running.values())]:
            worker.stop()
