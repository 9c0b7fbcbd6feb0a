"""Two ways to give a program its memory: kept between runs, or taken for one call."""

from collections.abc import Sequence

from torchlean._types import Array
from torchlean.backends._native._executable import Executable
from torchlean.backends._plan import Plan
from torchlean.storage._storage import Storage, adopt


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


def run_once(program: Executable, operands: Sequence[Array]) -> Array:
    """For a program with one output. Several threads may do this at once."""
    frame, (output,) = program.frame(), program.outputs
    result = output.allocate()
    frame.bind(output, result)
    if program.scratch.size:
        frame.bind(program.scratch, program.scratch.allocate())
    for block, operand in zip(program.inputs, operands, strict=True):
        frame.bind(block, operand)
    program.run(frame)
    return result
