"""Copying between two layouts whose neighbours lie along different axes, a square at a time."""

import math
from contextlib import ExitStack
from functools import cache

import numpy as np

from torchlean._llvm import Function, element, host
from torchlean.backends._native._loops import Axis, merged, nest_tasks
from torchlean.backends._native._memory import Launch, View, task_count


def transpose_step(name: str, source: View, target: View, threads: int) -> Launch | None:
    """None unless each has a vector's worth of neighbours, and on an axis of its own."""
    dtype, views = target.buffer.dtype, (source, target)
    lanes = host().vector_bytes // dtype.itemsize
    every = [
        Axis(n, tuple(view.strides[at] for view in views)) for at, n in enumerate(target.shape)
    ]
    nest = merged(sorted(every, key=lambda axis: -abs(axis.strides[1])))
    read = [axis for axis in nest[:-1] if axis.strides[0] == 1 and axis.size >= lanes]
    if dtype.kind != "f" or not read or nest[-1].strides[1] != 1 or nest[-1].size < lanes:
        return None
    if abs(nest[-1].strides[0]) <= 2:
        return None
    nest.remove(read[0])
    nest.insert(-1, read[0])
    cycles = math.prod(target.shape)
    units = [1] * (len(nest) - 2) + [lanes, lanes]
    tasks = list(nest_tasks(views, nest, units, task_count(cycles, threads)))
    code = _compiled(dtype, lanes, len(nest) - 2)
    return Launch(name, [source.buffer], target.buffer, code, tasks, cycles)


def transposed_square(code: Function, vector: str, square: list[str]) -> list[str]:
    """By interleaving the two halves log₂(lanes) times."""
    lanes, half = len(square), len(square) // 2
    low = [lane // 2 + lane % 2 * lanes for lane in range(lanes)]
    high = [pick + half for pick in low]
    for _ in range(half.bit_length()):
        pairs = zip(square[:half], square[half:], strict=True)
        square = [code.shuffle(vector, *pair, picks) for pair in pairs for picks in (low, high)]
    return square


@cache
def _compiled(dtype: np.dtype, lanes: int, outer: int) -> int:
    code, kind = Function(), element(dtype)
    vector, pointers = f"<{lanes} x {kind}>", [code.address(), code.address()]
    nest = [(code.word(), [code.word(), code.word()]) for _ in range(outer + 2)]
    with ExitStack() as loops:
        for at, (size, strides) in enumerate(nest):
            step = 1 if at < outer else lanes
            # The last square overlaps the one before.
            last = code.let(f"sub i64 {size}, {step}")
            index = code.least(loops.enter_context(code.loop(size, step)), last)
            each = zip(pointers, strides, strict=True)
            pointers = [code.strided(kind, pointer, index, stride) for pointer, stride in each]
        (source, target), read_stride, write_stride = pointers, nest[-1][1][0], nest[-2][1][1]
        rows = [code.load(vector, code.strided(kind, source, n, read_stride)) for n in range(lanes)]
        for n, column in enumerate(transposed_square(code, vector, rows)):
            code.store(vector, column, code.strided(kind, target, n, write_stride))
    return code.compile()
