"""Running instances on a Dask cluster, whose workers see the same files under the same paths."""

import ctypes
import io
import pickle
import platform
import queue
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from torchlean._budget import one_blas_thread
from torchlean._errors import InputError, describe
from torchlean._extras import optional
from torchlean._types import Resident
from torchlean.suite._instances import Instance
from torchlean.suite._results import Outcome
from torchlean.suite._solve import Settings, Solved, failed, solve

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 1.0
_MALLOC_THRESHOLDS = {-1: 64 << 20, -3: 32 << 20}  # trim and mmap: the most that glibc would choose


def run_on_cluster(
    address: str, instances: Mapping[int, Instance], settings: Settings
) -> Generator[tuple[int, Outcome], None, None]:
    """Dask does again whatever a lost worker held. Threads that would idle share each search."""
    dask = optional("distributed", "cluster")
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers: {describe(error)}") from None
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
                yield row, solve(row, item, settings, 1, _Pool(client).helpers(threads)).outcome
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


@cache
def _keep_freed_memory() -> None:
    """Dask has glibc hand back every large array at once, which cost a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(setting, size)


def _solve(*arguments: Any) -> Solved:
    _keep_freed_memory()
    return solve(*arguments)


class _Pool:
    """Sends the large objects of one search once each, as tasks that Dask can run again."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._residents: dict[int, tuple[Resident, Any]] = {}

    def helpers(self, count: int) -> list["_Helper"]:
        return [_Helper(self) for _ in range(count)]

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        needed: dict[int, Any] = {}

        def key_of(item: Any) -> int | None:
            if not isinstance(item, Resident):
                return None
            if id(item) not in self._residents:
                sent = self.client.submit(pickle.loads, pickle.dumps(item), pure=False)
                self._residents[id(item)] = item, sent
            needed[id(item)] = self._residents[id(item)][1]
            return id(item)

        message = io.BytesIO()
        _Packer(message, key_of).dump((function, arguments))
        return self.client.submit(
            _run, message.getvalue(), list(needed), *needed.values(), pure=False
        )


# Subclasses, since Python 3.13.0 lets no instance have hooks of its own.
class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, key_of: Callable[[Any], int | None]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._key_of = key_of

    def persistent_id(self, item: Any) -> int | None:
        return self._key_of(item)


class _Unpacker(pickle.Unpickler):
    def __init__(self, message: bytes, residents: Mapping[int, Resident]) -> None:
        super().__init__(io.BytesIO(message))
        self._residents = residents

    def persistent_load(self, key: int) -> Resident:
        return self._residents[key]


def _run(message: bytes, keys: list[int], *residents: Resident) -> Any:
    _keep_freed_memory()
    function, arguments = _Unpacker(message, dict(zip(keys, residents, strict=True))).load()
    with one_blas_thread(), np.errstate(all="ignore"):
        return function(*arguments)


class _Helper:
    """One thread of the cluster, in the place of a worker process."""

    is_ready = True

    def __init__(self, pool: _Pool) -> None:
        self._pool = pool
        self._running: dict[Future[Any], Any] = {}

    @property
    def load(self) -> int:
        self._running = {mine: far for mine, far in self._running.items() if not mine.done()}
        return len(self._running)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        mine: Future[Any] = Future()

        def deliver(far: Any) -> None:
            try:
                mine.set_result(far.result())
            except BaseException as error:
                # The search would do a cancelled task itself, and this one may kill its process.
                is_cancelled = isinstance(error, CancelledError)
                mine.set_exception(RuntimeError(describe(error)) if is_cancelled else error)

        self._running[mine] = self._pool.submit(function, *arguments)
        self._running[mine].add_done_callback(deliver)
        return mine

    def stop(self) -> None:
        self._pool.client.cancel(list(self._running.values()))
