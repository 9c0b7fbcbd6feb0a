"""A worker process that runs functions for its parent.

Threads do not scale on NumPy calls as short as ours, and `multiprocessing` would either fork a
threaded process or import the user's script again. Only our own pipes carry pickles.
"""

import contextlib
import importlib
import io
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, TypeVar

import numpy as np

from torchlean._errors import WorkerLost
from torchlean._memory import keep_freed_memory
from torchlean._types import Resident

Outcome = TypeVar("Outcome")

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_PRELOADED = ("torchlean.ops.", "torchlean.relaxation.", "torchlean.checker.", "torchlean.search.")
_ONLY_HERE = "torchlean.search._device"  # it imports PyTorch, and no worker uses the card


class Worker:
    def __init__(self) -> None:
        code = f"import {__name__}; {__name__}.serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            # Ctrl-C goes to the parent alone, which then stops its workers.
            start_new_session=True,
        )
        self._courier = ThreadPoolExecutor(1)
        self._resident: dict[int, Resident] = {}
        self._futures: list[Future[Any]] = []
        loaded = [n for n in sys.modules.copy() if n.startswith(_PRELOADED) and n != _ONLY_HERE]
        self._started = self.submit(_import_all, loaded)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_lost(self) -> bool:
        return self._process.poll() is not None

    @property
    def is_ready(self) -> bool:
        return self._started.done() and self._started.exception() is None

    @property
    def load(self) -> int:
        self._futures = [future for future in self._futures if not future.done()]
        return len(self._futures)

    def submit(self, function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
        message = io.BytesIO()
        _Packer(message, self._resident).dump((function, arguments))
        self._futures.append(self._courier.submit(self._exchange, message.getvalue()))
        return self._futures[-1]

    def _exchange(self, message: bytes) -> Any:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            _send(self._process.stdin, message)
            failed, outcome = pickle.loads(_receive(self._process.stdout))
        except (OSError, EOFError):
            raise WorkerLost(f"a worker process ended with status {self._process.wait()}") from None
        if failed:
            raise outcome
        return outcome

    def kill(self) -> None:
        self._process.kill()

    def stop(self) -> None:
        self.kill()
        self._courier.shutdown(cancel_futures=True)
        with contextlib.suppress(OSError):
            self._process.__exit__(None, None, None)


class _Packer(pickle.Pickler):
    def __init__(self, file: IO[bytes], resident: dict[int, Resident]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._resident = resident

    def reducer_override(self, item: Any) -> Any:
        if not isinstance(item, Resident):
            return NotImplemented
        if id(item) in self._resident:
            return _recall, (id(item),)
        # Holding on to it also keeps its id from being reused.
        self._resident[id(item)] = item
        return _settle, (id(item), type(item), vars(item))


_RESIDENTS: dict[int, Resident] = {}


def _settle(key: int, kind: type[Resident], state: dict[str, Any]) -> Resident:
    item = _RESIDENTS[key] = object.__new__(kind)
    vars(item).update(state)
    return item


def _recall(key: int) -> Resident:
    return _RESIDENTS[key]


def _import_all(modules: list[str]) -> None:
    for name in modules:
        importlib.import_module(name)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    length = int.from_bytes(pipe.read(8))
    message = pipe.read(length)
    if not length or len(message) < length:
        raise EOFError
    return message


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, loading a library waits for any thread that is reading standard input.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        # The pipe closes when the parent ends, however it ends; so must we, even in mid-task.
        with contextlib.suppress(EOFError):
            while True:
                messages.put(_receive(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    keep_freed_memory()
    np.seterr(all="ignore")
    while True:
        answer: tuple[bool, Any]
        try:
            function, arguments = pickle.loads(messages.get())
            answer = False, function(*arguments)
        except Exception as error:
            answer = True, error
        with contextlib.suppress(BrokenPipeError):
            _send(answers, pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
