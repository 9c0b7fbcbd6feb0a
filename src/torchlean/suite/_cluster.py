"""Running instances on a Dask cluster, whose workers see the same files under the same paths."""

import ctypes
import io
import pickle
import platform
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from torchlean._errors import InputError, describe
from torchlean._extras import optional
from torchlean._worker import Resident
from torchlean.suite._solve import Settings, failed, solve
from torchlean.suite._tables import Instance, Outcome

_CONNECT_SECONDS = 10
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
        settings, certificates=settings.certificates and settings.certificates.resolve()
    )
    instances = {
        row: item._replace(folder=item.folder.resolve()) for row, item in instances.items()
    }
    with client:
        threads = sum(client.nthreads().values())
        if len(instances) < threads:
            for row, item in instances.items():
                yield row, solve(row, item, settings, 1, _Pool(client).helpers(threads))
            return
        rows = {
            client.submit(_solve, row, item, settings, 1, pure=False, priority=-row): row
            for row, item in instances.items()
        }
        for future in dask.as_completed(rows, loop=client.loop):
            row = rows[future]
            try:
                yield row, future.result()
            except Exception as error:  # such as one that killed three workers in turn
                yield row, failed(instances[row], "error", 0, describe(error))


@cache
def _keep_freed_memory() -> None:
    """Dask has glibc hand back every large array at once, which cost a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(setting, size)


def _solve(*arguments: Any) -> Outcome:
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
        packer = pickle.Pickler(message, pickle.HIGHEST_PROTOCOL)
        packer.persistent_id = key_of  # type: ignore[method-assign]
        packer.dump((function, arguments))
        return self.client.submit(
            _run, message.getvalue(), list(needed), *needed.values(), pure=False
        )


def _run(message: bytes, keys: list[int], *residents: Resident) -> Any:
    _keep_freed_memory()
    unpacker = pickle.Unpickler(io.BytesIO(message))
    unpacker.persistent_load = dict(zip(keys, residents, strict=True)).__getitem__  # type: ignore[method-assign]
    function, arguments = unpacker.load()
    with threadpool_limits(1), np.errstate(all="ignore"):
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
                mine.set_exception(error)

        self._running[mine] = self._pool.submit(function, *arguments)
        self._running[mine].add_done_callback(deliver)
        return mine

    def stop(self) -> None:
        self._pool.client.cancel(list(self._running.values()))
