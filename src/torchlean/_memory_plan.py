"""How many processes, and how large a batch, fit a job's memory. It goes by estimates."""

from collections.abc import Callable
from typing import Any

from torchlean._memory import PROCESS_BYTES, OutOfMemory

_LEAST_ROOM = 2 * PROCESS_BYTES  # for one worker's batches: with less, it is not worth starting
_LARGEST_BATCH = 5e8  # in bytes: one step of a larger one could pass the deadline unseen
_IN_TRANSIT = 1 / 3  # of what a worker holds, once more while that crosses to it


class MemoryPlan:
    def __init__(self, limit: float, processes: int) -> None:
        self._limit = limit
        self.processes = max(1, int(min(processes, limit / (PROCESS_BYTES + _LEAST_ROOM))))
        """On this machine, with this one."""
        self.borrowed = 0
        """Workers elsewhere, each with as much memory of its own as one here has."""
        self.on_fewer: Callable[[], None] | None = None
        self._input_bytes = self._shared_bytes = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"on_fewer": None}

    @property
    def workers(self) -> int:
        return self.processes + self.borrowed

    @property
    def room(self) -> float:
        """Bytes left for arrays: half for batches under way, and half for what is stored."""
        return self._room_of_each * self.workers

    @property
    def _room_of_each(self) -> float:
        shared = self._shared_bytes * (1 + _IN_TRANSIT * (self.processes > 1))
        return self.room_for_processes / self.processes - PROCESS_BYTES - shared

    @property
    def room_for_processes(self) -> float:
        return self._limit - self._input_bytes

    def hold_inputs(self, count: float) -> None:
        """Set aside, in this process alone, what reading has taken."""
        self._input_bytes = count

    def hold(self, count: float) -> None:
        """Set aside so many bytes in each process, and keep as many processes as then fit."""
        self._shared_bytes += count
        while self._room_of_each < _LEAST_ROOM and self.processes > 1:
            self.retire()
        self._require_room(0)

    def fitting(self, bytes_each: int, wanted: int) -> int:
        """How many items, `wanted` at most, one batch may hold."""
        while self._room_of_each < 4 * bytes_each and self.processes > 1:
            self.retire()
        self._require_room(bytes_each)
        room = min(self._room_of_each / 4, _LARGEST_BATCH)
        return int(min(wanted, max(1, room / bytes_each)))

    def _require_room(self, count: float) -> None:
        if self._room_of_each < count:
            raise OutOfMemory(self._limit - self._room_of_each + count)

    def retire(self) -> None:
        self.processes -= 1
        if self.on_fewer is not None:
            self.on_fewer()
