"""Two ways to give a program its memory: kept between runs, or taken for one call."""

import struct
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter, call

import numpy as np

from torchlean._llvm import address_of
from torchlean._types import Array
from torchlean.backends._native._executable import Executable
from torchlean.backends._native._memory import allocator
from torchlean.backends._plan import Plan
from torchlean.storage._storage import Storage, adopt

_LAYOUT = attrgetter("size", "dtype", "flags.c_contiguous")


class NativePlan(Plan):
    """The state has two copies. A run reads one and writes the other, and `commit` swaps them."""

    def __init__(self, program: Executable, carried: int) -> None:
        self._program = program
        self._state, self._inputs = program.inputs[:carried], program.inputs[carried:]
        self._now, self._next = frames = program.frame(), program.frame()
        self._has_run = False
        for old, new in zip(self._state, program.outputs, strict=False):
            first = old.allocate()
            second = first if new.number == old.number else new.allocate()
            for frame, (read, written) in zip(
                frames, [(first, second), (second, first)], strict=True
            ):
                frame.bind(old, read)
                frame.bind(new, written)
        self._outputs = [block.allocate() for block in program.outputs[carried:]]
        scratch = program.scratch.allocate()
        for frame in frames:
            frame.bind(program.scratch, scratch)
            for block, array in zip(program.outputs[carried:], self._outputs, strict=True):
                frame.bind(block, array)

    def load(self, state: Sequence[Storage]) -> None:
        for block, storage in zip(self._state, state, strict=True):
            self._now.blocks[block.number][:] = storage._elements()
        self._has_run = False

    def run(self, inputs: Sequence[Storage]) -> list[Storage]:
        frame, self._has_run = self._now, False
        for block, storage in zip(self._inputs, inputs, strict=True):
            frame.bind(block, storage._elements())
        self._program.run(frame)
        self._has_run = True
        return [adopt(array.copy(), array.dtype) for array in self._outputs]

    def commit(self) -> None:
        if self._has_run:
            self._now, self._next, self._has_run = self._next, self._now, False

    def state(self) -> list[Storage]:
        return [adopt(self._now.blocks[b.number].copy(), b.dtype) for b in self._state]


def as_call(program: Executable) -> Callable[[Sequence[Array]], list[Array]]:
    """Each call takes memory of its own, so several threads may make one at once."""
    inputs, table = program.inputs, program.only_table()
    blocks = [*program.outputs, program.scratch] if program.scratch.size else program.outputs
    count = len(program.outputs)
    _keep_freed_memory()

    def in_a_frame(operands: Sequence[Array]) -> list[Array]:
        frame, made = program.frame(), [block.allocate() for block in blocks]
        arrays = *map(np.ascontiguousarray, operands), *made
        for block, array in zip((*inputs, *blocks), arrays, strict=True):
            frame.bind(block, array)
        program.run(frame)
        return made[:count]

    if table is None:
        return in_a_frame
    # Blocks are numbered status, scratch, inputs, outputs and constants.
    pack = struct.Struct(f"2P{len(inputs) + count}P").pack
    constants = program.frame().bases[2 + len(inputs) + count :].tobytes()
    wanted = [(block.size, block.dtype, True) for block in inputs]
    makers = [allocator(block.size, block.dtype) for block in blocks]

    def directly(operands: Sequence[Array]) -> list[Array]:
        """A frame would take longer than most small kernels do."""
        if list(map(_LAYOUT, operands)) != wanted:
            return in_a_frame(operands)
        made = list(map(call, makers))
        scratch = made.pop() if len(made) > count else None
        spare = 0 if scratch is None else address_of(scratch)
        table.run(pack(0, spare, *map(address_of, operands), *map(address_of, made)) + constants)
        return made

    return directly


@cache
def _keep_freed_memory() -> None:
    """glibc keeps twice its largest freed block, up to 64 MB. With less, an eager step would hand
    its memory back to the system, and the next would fault it in again."""
    np.empty(31 << 20, np.uint8)
