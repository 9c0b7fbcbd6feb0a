"""The threads of a Dask cluster, in the place of worker processes."""

import ctypes
import io
import pickle
import platform
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from torchlean._budget import one_blas_thread
from torchlean._errors import InputError, describe
from torchlean._extras import optional
from torchlean._types import Resident

_CONNECT_SECONDS = 10
_MALLOC_THRESHOLDS = {-1: 64 << 20, -3: 32 << 20}  # trim and mmap: the most that glibc would choose


def connected(address: str) -> Any:
    dask = optional("distributed", "cluster")
    try:
        return dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers: {describe(error)}") from None


@contextmanager
def borrowed(address: str) -> Iterator[list["_Helper"]]:
    """One for each thread that the cluster has now."""
    with connected(address) as client:
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn(f"{address} has no workers, so all the work is done here", stacklevel=1)
        yield Pool(client).helpers(threads)


@cache
def keep_large_arrays() -> None:
    """Dask has glibc hand back every large array at once, which cost a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(setting, size)


class Pool:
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
    keep_large_arrays()
    function, arguments = _Unpacker(message, dict(zip(keys, residents, strict=True))).load()
    with one_blas_thread(), np.errstate(all="ignore"):
        return function(*arguments)


class _Helper:
    """One thread of the cluster, in the place of a worker process."""

    is_ready = True

    def __init__(self, pool: Pool) -> None:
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
