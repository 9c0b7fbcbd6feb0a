"""Running instances side by side. One that fails or hangs costs only its own row."""

import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchlean._budget import available_cores
from torchlean._errors import InputError, describe
from torchlean._types import Semantics
from torchlean._worker import Worker
from torchlean.api._verify import verify
from torchlean.suite._tables import Instance, Outcome

_GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class Settings:
    semantics: Semantics
    workers: int
    max_memory: float
    certificates: Path | None


class _Running(NamedTuple):
    row: int
    worker: Worker
    started: float


def run_suite(
    instances: Sequence[Instance], settings: Settings, report: Callable[[int], None]
) -> list[Outcome]:
    """The outcomes in the instances' order. `report` hears how many are done."""
    at_once = min(settings.workers, len(instances))
    outcomes: dict[int, Outcome] = {}
    waiting = list(reversed(range(len(instances))))
    running: dict[Future[Outcome], _Running] = {}
    idle: list[Worker] = []
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                row, worker = waiting.pop(), idle.pop() if idle else Worker()
                future = worker.submit(_solve, row, instances[row], settings, at_once)
                running[future] = _Running(row, worker, time.monotonic())
            wait(running, 0.25, FIRST_COMPLETED)
            for future, (row, worker, started) in list(running.items()):
                instance, seconds = instances[row], time.monotonic() - started
                if future.done() and future.exception() is None:
                    outcomes[row] = future.result()
                    idle.append(worker)
                elif future.done():
                    outcomes[row] = _outcome(
                        instance, "error", seconds, describe(future.exception())
                    )
                    worker.stop()
                elif seconds > instance.timeout + _GRACE_SECONDS:
                    outcomes[row] = _outcome(instance, "timeout", seconds, "It had to be stopped.")
                    worker.stop()
                else:
                    continue
                del running[future]
            report(len(outcomes))
    finally:
        for worker in [*idle, *(job.worker for job in running.values())]:
            worker.stop()
    return [outcomes[row] for row in range(len(instances))]


def _outcome(
    instance: Instance, verdict: str, seconds: float, reason: str, certificate: str = ""
) -> Outcome:
    return Outcome(instance.onnx, instance.vnnlib, verdict, seconds, certificate, reason)


def _solve(row: int, instance: Instance, settings: Settings, at_once: int) -> Outcome:
    started = time.monotonic()
    try:
        # The reason repeats any warning.
        with warnings.catch_warnings(action="ignore"):
            result = verify(
                *instance.paths(),
                semantics=settings.semantics,
                timeout=instance.timeout,
                workers=max(1, available_cores() // at_once),
                max_memory=settings.max_memory / at_once,
            )
        name = ""
        if result.certificate is not None and settings.certificates is not None:
            stems = (
                Path(file.removesuffix(".gz")).stem[:100]
                for file in (instance.onnx, instance.vnnlib)
            )
            name = f"{row + 1}-{'-'.join(stems)}.cert"
            result.certificate.save(settings.certificates / name)
    except InputError as error:
        return _outcome(instance, "error", time.monotonic() - started, describe(error))
    return _outcome(instance, result.verdict, result.seconds, result.reason, name)
