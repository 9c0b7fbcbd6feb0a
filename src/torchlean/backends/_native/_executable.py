"""A graph compiled to tables of tasks over numbered blocks of memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from torchlean._llvm import address_of
from torchlean._types import Array
from torchlean.backends._native._kernel import Foreign
from torchlean.backends._native._launches import Steps
from torchlean.backends._native._memory import Address, Buffer, Launch, allocator
from torchlean.backends._native._pool import pool, thread_count
from torchlean.backends._native._quantities import Quantities, Quantity
from torchlean.backends._native._rows import STATUS_BLOCK
from torchlean.backends._native._schedule import levels, place_temporaries
from torchlean.ir._graph import Graph
from torchlean.ops._selection import require_in_range

_SCRATCH_BLOCK = STATUS_BLOCK + 1
_WORTH_WAKING_CYCLES = 100_000
_BYTE = np.dtype(np.uint8)


class Block(NamedTuple):
    number: int
    size: int
    dtype: np.dtype

    def allocate(self) -> Array:
        return allocator(self.size, self.dtype)()


_STATUS = Block(STATUS_BLOCK, 2, np.dtype(np.int64))


class Frame:
    """The memory of one run: the blocks, and their addresses for the kernels."""

    def __init__(self, blocks: Sequence[Array], bases: Array) -> None:
        self.blocks, self.bases = list(blocks), bases.copy()
        self.address = address_of(self.bases)

    def bind(self, block: Block, array: Array) -> None:
        if array.size != block.size or array.dtype != block.dtype or not array.flags.c_contiguous:
            raise ValueError(f"a kernel needs {block.size} contiguous elements of {block.dtype}")
        self.blocks[block.number] = array
        self.bases[block.number] = address_of(array)


class Executable:
    """Of the first `carried` outputs, one that is just the matching input shares its block."""

    def __init__(self, graph: Graph, carried: int, foreign: Foreign) -> None:
        terms = Quantities(graph, foreign)
        outputs = _distinct_outputs(terms, carried)
        self._threads = thread_count()
        steps = Steps(terms, outputs, self._threads)
        self._fixed: list[Array] = [np.empty(0), np.empty(0)]

        def block(buffer: Buffer) -> Block:
            if buffer.block < 0:
                buffer.block = len(self._fixed)
                self._fixed.append(np.empty(0) if buffer.constant is None else buffer.constant)
            return Block(buffer.block, buffer.size, buffer.dtype)

        self.inputs = [block(steps.whole(term).buffer) for term in terms.inputs]
        self.outputs = [block(steps.whole(term).buffer) for term in outputs]
        for buffer in (buffer for step in steps.steps for buffer in step.reads):
            if buffer.constant is not None:
                block(buffer)
        self._bases = np.array(list(map(address_of, self._fixed)), np.int64)
        self.schedule = levels(steps.steps)
        self.scratch = Block(
            _SCRATCH_BLOCK, place_temporaries(self.schedule, _SCRATCH_BLOCK), _BYTE
        )
        self._stages = self._staged()

    def frame(self) -> Frame:
        """Its scratch, inputs and outputs are still to be bound."""
        frame = Frame(self._fixed, self._bases)
        frame.bind(_STATUS, np.zeros(_STATUS.size, _STATUS.dtype))
        return frame

    def run(self, frame: Frame) -> None:
        status = frame.blocks[STATUS_BLOCK]
        for stage in self._stages:
            stage(frame)
            if status[0]:
                rows, index = status.tolist()
                status[0] = 0
                require_in_range(np.array([index]), rows)

    def only_table(self) -> "Table | None":
        """If that is all there is to run, and it has no use for the status."""
        may_fail = any(step.may_fail for level in self.schedule for step in level)
        first, *others = self._stages
        return first if isinstance(first, Table) and not others and not may_fail else None

    def _staged(self) -> list[Callable[[Frame], None]]:
        """Compiled steps are joined into one table until a Python function comes between."""
        stages: list[Callable[[Frame], None]] = []
        pending: list[list[Launch]] = []
        for level in self.schedule:
            calls = [step.call for step in level if step.call is not None]
            pending.append([step for step in level if step.call is None])
            if calls or level is self.schedule[-1]:
                stages += [Table(pending, self._threads)] if any(pending) else []
                stages += map(_on_blocks, calls)
                pending = []
        return stages


class Table:
    def __init__(self, schedule: Sequence[Sequence[Launch]], threads: int) -> None:
        words: list[int] = []
        rows: list[tuple[int, int, int]] = []
        for level in schedule:
            before = len(rows)
            for step in level:
                for task in step.tasks:
                    rows.append((step.code, len(words), before))
                    words += (word for item in task for word in _encoded(item))
        self._words, self._rows = np.array(words, np.int64), np.array(rows, np.int64)
        self._rows[:, 1] = address_of(self._words) + 8 * self._rows[:, 1]
        self._address = address_of(self._rows)
        shared = sum(s.cycles for level in schedule for s in level if len(s.tasks) > 1)
        self._threads = threads if shared > _WORTH_WAKING_CYCLES else 1

    def __call__(self, frame: Frame) -> None:
        self.run(frame.address)

    def run(self, bases: int | bytes) -> None:
        """Given the address of each block, or the address of those."""
        pool().run(self._address, len(self._rows), bases, self._threads)


def _distinct_outputs(terms: Quantities, carried: int) -> list[Quantity]:
    """Each is written straight into its own block, which is flat."""
    outputs: dict[Quantity, None] = {}
    for position, term in enumerate(terms.outputs):
        while term.op == "reshape":
            term = term.operands[0]
        unchanged = position < carried and term is terms.inputs[position]
        fresh = term.operands and term not in outputs
        outputs[term if unchanged or fresh else terms.copy(term)] = None
    return list(outputs)


def _encoded(item: int | Address) -> tuple[int, ...]:
    if not isinstance(item, Address):
        return (item,)
    buffer, offset = item
    return buffer.block, buffer.start + offset * buffer.dtype.itemsize


def _on_blocks(call: Callable[[Sequence[Array]], None]) -> Callable[[Frame], None]:
    return lambda frame: call(frame.blocks)
