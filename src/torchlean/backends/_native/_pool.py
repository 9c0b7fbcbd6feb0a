"""Running a table of tasks on several threads, without returning to Python in between.

A task is a row of three words: its code, its arguments, and how many tasks must be done before it
starts. Threads draw tickets from a *board*. Tickets only ever grow, so a late thread cannot take
a task of one job for a task of another.
"""

import ctypes
import os
import threading
from functools import cache
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._llvm import Function, address_of, host
from torchlean._pool import available_cores

THREADS_VARIABLES = ("TORCHLEAN_NUM_THREADS", "OMP_NUM_THREADS")
# Words of the board. Those that change often have a cache line each.
_NEXT, _DONE, _END, _FIRST, _TABLE, _BASES, _BOARD_WORDS = 0, 16, 32, 33, 34, 35, 48
_PATIENCE = 1 << 15
"""How often a thread looks for work before it goes to sleep: for about a millisecond."""


def thread_count() -> int:
    for name in THREADS_VARIABLES:
        if text := os.environ.get(name, "").split(",")[0].strip():
            if not text.isdecimal() or not int(text):
                raise InputError(f"{name} must be a positive integer, not {text!r}")
            return int(text)
    return available_cores()


class Pool:
    def __init__(self) -> None:
        self._board = np.zeros(_BOARD_WORDS, np.int64)
        self._address = address_of(self._board)
        self._busy = threading.Lock()
        self._alarms: list[threading.Lock] = []

    def run(self, table: int, count: int, bases: int | bytes, threads: int) -> None:
        """Alone, if the pool is at work for another caller."""
        if threads == 1 or not self._busy.acquire(blocking=False):
            _alone()(table, count, bases)
            return
        try:
            lead = _lead()
            while len(self._alarms) < threads - 1:
                self._start_thread()
            for alarm in self._alarms[: threads - 1]:
                if alarm.locked():
                    alarm.release()
            lead(table, count, bases, self._address)
        finally:
            self._busy.release()

    def _start_thread(self) -> None:
        alarm, follow = threading.Lock(), _follow()

        def serve() -> None:
            while alarm.acquire():
                follow(0, 0, 0, self._address)

        threading.Thread(target=serve, name="torchlean-kernels", daemon=True).start()
        self._alarms.append(alarm)


@cache
def pool() -> Pool:
    return Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


class _Runner(Function):
    def __init__(self) -> None:
        super().__init__("ptr %table, i64 %count, ptr %bases, ptr %board")

    def function(self, arity: int) -> Any:
        """ctypes lets go of the GIL while it runs."""
        parameters = ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
        return ctypes.CFUNCTYPE(None, *parameters[:arity])(self.compile())

    def field(self, word: int) -> str:
        return self.at("i64", "%board", word)

    def read(self, word: int) -> str:
        return self.let(f"load atomic i64, ptr {self.field(word)} acquire, align 8")

    def perform(self, row: str, bases: str) -> None:
        code, words = (self.load("ptr", self.at("i64", row, word)) for word in (0, 1))
        self.do(f"call void {code}(ptr {bases}, ptr {words})")

    def relax(self, turn: str) -> None:
        if "+sse2" in host().features:
            self.call("void", "llvm.x86.sse2.pause")
        if os.name == "posix":
            # The thread that we wait for may need this very core.
            with self.when(self.let(f"icmp eq i64 {self.let(f'and i64 {turn}, 255')}, 255")):
                self.call("i32", "sched_yield")

    def await_done(self, count: str) -> None:
        with self.forever() as (turn, stop):
            with self.when(self.let(f"icmp sge i64 {self.read(_DONE)}, {count}")):
                stop()
            self.relax(turn)

    def work(self) -> None:
        """Until no ticket is left."""
        with self.forever() as (_, stop):
            ticket = self.read(_NEXT)
            with self.when(self.let(f"icmp sge i64 {ticket}, {self.read(_END)}")):
                stop()
            after = self.let(f"add i64 {ticket}, 1")
            swap = f"cmpxchg ptr {self.field(_NEXT)}, i64 {ticket}, i64 {after} acq_rel acquire"
            with self.when(self.let(f"extractvalue {{i64, i1}} {self.let(swap)}, 1")):
                # The job cannot end before this task does, so its description stands still.
                first = self.read(_FIRST)
                table, bases = (self.load("ptr", self.field(word)) for word in (_TABLE, _BASES))
                row = self.strided("i64", table, self.let(f"sub i64 {ticket}, {first}"), 3)
                before = self.load("i64", self.at("i64", row, 2))
                self.await_done(self.let(f"add i64 {first}, {before}"))
                self.perform(row, bases)
                self.let(f"atomicrmw add ptr {self.field(_DONE)}, i64 1 acq_rel")


@cache
def _alone() -> Any:
    code = _Runner()
    with code.loop("%count") as number:
        code.perform(code.strided("i64", "%table", number, 3), "%bases")
    return code.function(3)


@cache
def _lead() -> Any:
    code = _Runner()
    first = code.read(_END)
    code.store("i64", first, code.field(_FIRST))
    code.store("ptr", "%table", code.field(_TABLE))
    code.store("ptr", "%bases", code.field(_BASES))
    end = code.let(f"add i64 {first}, %count")
    code.do(f"store atomic i64 {end}, ptr {code.field(_END)} release, align 8")
    code.work()
    code.await_done(end)
    return code.function(4)


@cache
def _follow() -> Any:
    code = _Runner()
    with code.forever():
        code.work()
        with code.forever() as (turn, stop):
            with code.when(code.let(f"icmp slt i64 {code.read(_NEXT)}, {code.read(_END)}")):
                stop()
            with code.when(code.let(f"icmp eq i64 {turn}, {_PATIENCE}")):
                code.leave()
            code.relax(turn)
    return code.function(4)
