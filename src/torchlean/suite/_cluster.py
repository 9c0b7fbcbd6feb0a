"""Running instances on a Dask cluster, whose workers see the same files under the same paths."""

import queue
import warnings
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

from torchlean._errors import describe
from torchlean.api._cluster import Pool, connected, keep_large_arrays
from torchlean.suite._instances import Instance
from torchlean.suite._results import Outcome
from torchlean.suite._solve import Settings, Solved, failed, solve

_PATIENCE_SECONDS = 1.0


def run_on_cluster(
    address: str, instances: Mapping[int, Instance], settings: Settings
) -> Generator[tuple[int, Outcome], None, None]:
    """Dask does again whatever a lost worker held. Threads that would idle share each search."""
    client = connected(address)
    settings = replace(
        settings,
        certificates=settings.certificates and settings.certificates.resolve(),
        witnesses=settings.witnesses and settings.witnesses.resolve(),
    )
    instances = {
        row: item._replace(folder=item.folder.resolve()) for row, item in instances.items()
    }
    with client:
        threads = sum(client.nthreads().values())
        if len(instances) < threads:
            for row, item in instances.items():
                yield row, solve(row, item, settings, 1, Pool(client).helpers(threads)).outcome
            return
        rows = {
            client.submit(_solve, row, item, settings, 1, pure=False, priority=-row): row
            for row, item in instances.items()
        }
        for future in _as_completed(client, set(rows)):
            row = rows[future]
            try:
                solved = future.result()
            except Exception as error:  # such as one that killed three workers in turn
                solved = failed(instances[row], "error", 0, describe(error))
            yield row, solved.outcome


def _as_completed(client: Any, waiting: set[Any]) -> Generator[Any, None, None]:
    """It goes on waiting where there are no workers, since a batch system may yet bring some."""
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for future in waiting:
        future.add_done_callback(ended.put)
    had_workers = True
    while waiting:
        try:
            waiting.remove(future := ended.get(timeout=_PATIENCE_SECONDS))
            yield future
        except queue.Empty:
            has_workers = bool(client.nthreads())
            if had_workers and not has_workers:
                address = client.scheduler.address
                warnings.warn(
                    f"the scheduler has no workers; waiting for one: dask worker {address}",
                    stacklevel=1,
                )
            had_workers = has_workers


def _solve(*arguments: Any) -> Solved:
    keep_large_arrays()
    return solve(*arguments)
