"""One loop nest that computes an elementwise expression over strided views, and may reduce it.

Vectors lie along an axis that is kept, so each sum still adds its terms one by one, in order.
Sizes, strides and constants are arguments: one compiled kernel serves many shapes.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import numpy as np

from torchlean._llvm import Function, element, host
from torchlean._types import Array
from torchlean.backends._native._instructions import Vectors
from torchlean.backends._native._memory import Address, Launch, View, shares, task_count

LOAD, LITERAL = "load", "literal"
_SCATTERED = -1
_UINT8 = np.dtype(np.uint8)


class Instruction(NamedTuple):
    op: str
    dtype: np.dtype
    operands: tuple[int, ...]
    """Earlier instructions; or the number of a view, or of a literal."""


class Expression:
    """Its value is that of its last instruction."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.views: list[View] = []
        self.literals: list[int] = []

    def add(self, op: str, dtype: np.dtype, *operands: int) -> int:
        self.instructions.append(Instruction(op, dtype, operands))
        return len(self.instructions) - 1

    def load(self, view: View) -> int:
        self.views.append(view)
        return self.add(LOAD, view.buffer.dtype, len(self.views) - 1)

    def literal(self, value: Array) -> int:
        self.literals.append(int(value.view(f"i{value.itemsize}").item()))
        return self.add(LITERAL, value.dtype, len(self.literals) - 1)


class Axis(NamedTuple):
    size: int
    strides: tuple[int, ...]
    """In each view, and last in the target."""


class Signature(NamedTuple):
    instructions: tuple[Instruction, ...]
    reduction: str | None
    lanes: int
    steps: tuple[int, ...]
    """For each view and the target, its stride along the vector: 0, 1, 2 or scattered."""
    outer: int
    reduced: int


def loop_step(
    name: str,
    expression: Expression,
    target: View,
    threads: int,
    reduction: str | None = None,
    axes: Sequence[int] = (),
) -> Launch:
    """With a reduction, `target` is broadcast along `axes`."""
    views = [*expression.views, target]
    shape = target.shape
    every = [Axis(n, tuple(view.strides[at] for view in views)) for at, n in enumerate(shape)]
    kept = (axis for at, axis in enumerate(every) if at not in axes)
    outer = merged(sorted(kept, key=lambda axis: -abs(axis.strides[-1])))
    reduced = merged([every[at] for at in axes])
    outer = outer or [Axis(1, (0,) * len(views))]
    in_place = any(view.buffer is target.buffer for view in expression.views)
    widest = host().vector_bytes // 4
    work = sum(item.op not in (LOAD, LITERAL) for item in expression.instructions)

    def lanes(axis: Axis) -> int:
        # The last vector overlaps the one before, unless that would add something twice.
        fitting = axis.size & -axis.size if in_place else 1 << axis.size.bit_length() - 1
        return min(widest, fitting)

    def cycles_each(axis: Axis) -> float:
        scattered = sum(step == _SCATTERED for step in _steps(axis))
        return (1 + work / 2 + 2 * len(views)) / lanes(axis) + scattered

    along = min(reversed(outer), key=cycles_each)
    outer.remove(along)
    nest = [*outer, along, *reduced]
    instructions = tuple(expression.instructions)
    signature = Signature(
        instructions, reduction, lanes(along), _steps(along), len(outer), len(reduced)
    )
    cycles = cycles_each(along) * math.prod(shape)
    units = [1] * len(outer) + [signature.lanes]
    cut = nest_tasks(views, nest, units, task_count(cycles, threads))
    tasks = [words + list(expression.literals) for words in cut]
    reads = [view.buffer for view in expression.views]
    return Launch(name, reads, target.buffer, _compiled(signature), tasks, cycles)


def nest_tasks(
    views: Sequence[View], nest: Sequence[Axis], units: Sequence[int], count: int
) -> Iterator[list[int | Address]]:
    """The words of about `count` tasks. One of the first axes is cut, at multiples of its unit."""
    split = max(range(len(units)), key=lambda at: min(nest[at].size // units[at], count))
    for start, length in shares(nest[split].size, count, units[split]):
        moved = zip(views, nest[split].strides, strict=True)
        words: list[int | Address] = [Address(v.buffer, v.offset + start * n) for v, n in moved]
        for at, axis in enumerate(nest):
            words += [length if at == split else axis.size, *axis.strides]
        yield words


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same positions in the same order, on as few axes as can be."""
    fewer: list[Axis] = []
    for axis in axes:
        if fewer and fewer[-1].strides == tuple(axis.size * n for n in axis.strides):
            fewer[-1] = Axis(fewer[-1].size * axis.size, axis.strides)
        elif axis.size > 1:
            fewer.append(axis)
    return fewer


def _steps(axis: Axis) -> tuple[int, ...]:
    *sources, target = axis.strides
    known = (stride if stride in (0, 1, 2) else _SCATTERED for stride in sources)
    return (*known, 1 if target == 1 or axis.size == 1 else _SCATTERED)


@cache
def _compiled(signature: Signature) -> int:
    return _Writer(signature).code.compile()


class _Writer:
    def __init__(self, signature: Signature) -> None:
        self.code = code = Function()
        self._signature, self._vectors = signature, Vectors(code, signature.lanes)
        instructions, reduction, lanes, steps, outer, reduced = signature
        result = instructions[-1].dtype
        self._kinds = [element(item.dtype) for item in instructions if item.op == LOAD]
        self._kinds.append(element(result))
        pointers = [code.address() for _ in steps]
        nest = [(code.word(), [code.word() for _ in steps]) for _ in range(outer + 1 + reduced)]
        self._literals = [self._literal(item.dtype) for item in instructions if item.op == LITERAL]
        size, given = nest[outer]
        self._strides = [
            g if n == _SCATTERED else str(n) for n, g in zip(steps, given, strict=True)
        ]
        with ExitStack() as loops:
            for count, strides in nest[:outer]:
                pointers = self._moved(pointers, loops.enter_context(code.loop(count)), strides)
            last = code.let(f"sub i64 {size}, {lanes}")
            start = code.least(loops.enter_context(code.loop(size, lanes)), last)
            pointers = self._moved(pointers, start, self._strides)
            if reduction is None:
                value = self._evaluate(pointers)
            else:
                value = self._reduce(reduction, pointers, nest[outer + 1 :])
            self._store(value, result, pointers[-1])

    def _moved(self, pointers: list[str], index: str, strides: list[str]) -> list[str]:
        each = zip(self._kinds, pointers, strides, strict=True)
        return [self.code.strided(kind, pointer, index, stride) for kind, pointer, stride in each]

    def _reduce(
        self, reduction: str, pointers: list[str], nest: list[tuple[str, list[str]]]
    ) -> str:
        code, vectors, dtype = self.code, self._vectors, self._signature.instructions[-1].dtype
        kind = vectors.type(dtype)
        total = code.variable(kind, vectors.neutral(reduction, dtype))
        with ExitStack() as loops:
            for count, strides in nest:
                pointers = self._moved(pointers, loops.enter_context(code.loop(count)), strides)
            term = self._evaluate(pointers)
            code.store(kind, vectors.combine(reduction, code.load(kind, total), term, dtype), total)
        return vectors.finish(reduction, code.load(kind, total), dtype)

    def _evaluate(self, pointers: list[str]) -> str:
        instructions = self._signature.instructions
        values: list[str] = []
        for op, dtype, operands in instructions:
            if op == LITERAL:
                values.append(self._literals[operands[0]])
            elif op == LOAD:
                loaded = self._load(operands[0], pointers[operands[0]])
                values.append(self._from_memory(loaded, dtype))
            else:
                source = instructions[operands[0]].dtype
                values.append(self._vectors.apply(op, [values[i] for i in operands], source, dtype))
        return values[-1]

    def _from_memory(self, value: str, dtype: np.dtype) -> str:
        return self._vectors.cast(value, _UINT8, dtype) if dtype.kind == "b" else value

    def _literal(self, dtype: np.dtype) -> str:
        code, bits, kind = self.code, f"i{8 * dtype.itemsize}", element(dtype)
        word = code.word()
        narrow = word if bits == "i64" else code.let(f"trunc i64 {word} to {bits}")
        value = code.let(f"bitcast {bits} {narrow} to {kind}")
        return self._from_memory(code.splat(kind, self._signature.lanes, value), dtype)

    def _load(self, view: int, pointer: str) -> str:
        code, lanes, kind = self.code, self._signature.lanes, self._kinds[view]
        step, vector = self._signature.steps[view], f"<{lanes} x {kind}>"
        if step == 0:
            return code.splat(kind, lanes, code.load(kind, pointer))
        if step == 1 or lanes == 1:
            return code.load(vector, pointer)
        if step == 2:
            # The second half starts one early, so that nothing is read past the last element.
            halves = (
                code.load(vector, pointer),
                code.load(vector, code.at(kind, pointer, lanes - 1)),
            )
            picks = [2 * lane + (2 * lane >= lanes) for lane in range(lanes)]
            return code.shuffle(vector, *halves, picks)
        value = "poison"
        for lane in range(lanes):
            one = code.load(kind, code.strided(kind, pointer, lane, self._strides[view]))
            value = code.let(f"insertelement {vector} {value}, {kind} {one}, i32 {lane}")
        return value

    def _store(self, value: str, dtype: np.dtype, pointer: str) -> None:
        code, lanes, kind = self.code, self._signature.lanes, self._kinds[-1]
        vector = f"<{lanes} x {kind}>"
        if dtype.kind == "b":
            value = self._vectors.cast(value, dtype, _UINT8)
        if self._signature.steps[-1] == 1:
            code.store(vector, value, pointer)
            return
        for lane in range(lanes):
            one = code.let(f"extractelement {vector} {value}, i32 {lane}")
            code.store(kind, one, code.strided(kind, pointer, lane, self._strides[-1]))
