"""Copying a part of a product's right operand into a small contiguous panel.

The operand may be a matrix only in name, as the windows of a convolution are. Two tables then say
where each of its rows and columns lies, and it is never stored.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchlean._llvm import Function, element, host
from torchlean._types import Array
from torchlean.backends._native._memory import ALIGNMENT, Buffer, View
from torchlean.backends._native._transpose import transposed_square

_LEAST_DEPTH, _PANEL_BYTES = 128, 1 << 14
"""A panel should stay in the nearest cache."""


class Matrix(NamedTuple):
    view: View
    transposed: bool
    """Neighbours in memory lie down a column, not along a row."""
    tables: Sequence[Buffer] = ()
    """Offsets of the rows and of the columns, in place of the view's last two strides."""
    run: int = 0
    """With tables: so many neighbours lie together."""


def strided_matrix(view: View) -> Matrix | None:
    together = [
        stride == 1 or size == 1 for size, stride in zip(view.shape, view.strides, strict=True)
    ]
    return Matrix(view, not together[-1]) if any(together[-2:]) else None


def tabled_matrix(source: View, shape: Sequence[int], transposed: bool) -> Matrix | None:
    """`source` reshaped to `shape`, and perhaps transposed, if that only joins axes."""
    counts = [math.prod(source.shape[axis:]) for axis in range(len(source.shape) + 1)]
    if shape[-1] not in counts or shape[-2] * shape[-1] not in counts:
        return None
    slow, fast = counts.index(shape[-2] * shape[-1]), counts.index(shape[-1])
    batch = source._replace(shape=source.shape[:slow], strides=source.strides[:slow])
    try:
        batch = batch.through(lambda array: array.reshape(shape[:-2], copy=False))
    except ValueError:
        return None
    order = -1 if transposed else 1
    offsets = _offsets(source, slow, fast), _offsets(source, fast, len(source.shape))
    lanes = host().vector_bytes // source.buffer.dtype.itemsize
    run = math.gcd(source.shape[-1], lanes) if source.strides[-1] == 1 else 1
    # Lanes past the end read the first elements again.
    tables = [Buffer.holding(np.pad(table, (0, 4 * lanes))) for table in offsets[::order]]
    view = batch._replace(shape=(*shape[:-2], *shape[-2:][::order]), strides=(*batch.strides, 0, 0))
    return Matrix(view, transposed, tables, run if shape[-1] > 1 else 1)


def _offsets(view: View, first: int, last: int) -> Array:
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(view.shape[first:last], view.strides[first:last], strict=True):
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return offsets


class Line(NamedTuple):
    """The rows, or the columns, that go into one panel."""

    length: str
    stride: str
    table: str | None


class Panel:
    def __init__(self, code: Function, dtype: np.dtype, lanes: int, vectors: int, run: int) -> None:
        self._code, self._dtype, self._kind = code, dtype, element(dtype)
        self._lanes, self._vectors, self._run = lanes, vectors, run
        self.vector = f"<{lanes} x {self._kind}>"
        fitting = _PANEL_BYTES // (vectors * lanes * dtype.itemsize)
        self.depth = max(_LEAST_DEPTH, fitting - fitting % lanes)
        self._memory = code.variable(f"[{self.depth * vectors} x {self.vector}]")

    def at(self, row: str, vector: int | str) -> str:
        start = self._code.strided(self.vector, self._memory, row, self._vectors)
        return self._code.at(self.vector, start, vector)

    def mask(self, count: str, first: int | str) -> str:
        """Which of the lanes numbered from `first` are below `count`."""
        code, lanes = self._code, self._lanes
        left = code.least(code.let(f"sub i64 {count}, {first}"), lanes)
        limit = code.splat("i32", lanes, code.let(f"trunc i64 {left} to i32"))
        numbers = ", ".join(f"i32 {lane}" for lane in range(lanes))
        return code.let(f"icmp slt <{lanes} x i32> <{numbers}>, {limit}")

    def masked(self, pointer: str, mask: str, stored: str | None = None) -> str:
        """A load, or a store if there is something to store."""
        suffix = f"v{self._lanes}f{8 * self._dtype.itemsize}.p0"
        place = ("ptr", pointer), ("i32", 1), (f"<{self._lanes} x i1>", mask)
        if stored is not None:
            return self._code.call(
                "void", f"llvm.masked.store.{suffix}", (self.vector, stored), *place
            )
        zero = self.vector, "zeroinitializer"
        return self._code.call(self.vector, f"llvm.masked.load.{suffix}", *place, zero)

    def prefetch_next(self, pointer: str) -> None:
        """What lies one panel further along a row. The processor cannot follow so many rows."""
        code, per_line = self._code, ALIGNMENT // host().vector_bytes
        for at in range(self._vectors, 2 * self._vectors, per_line):
            ahead = code.at(self.vector, pointer, at)
            hints = ("i32", 0), ("i32", 2), ("i32", 1)  # to read, from the second cache; data
            code.call("void", "llvm.prefetch.p0", ("ptr", ahead), *hints)

    def pack(self, corner: str, rows: Line, columns: Line) -> None:
        code, lanes = self._code, self._lanes
        masks = [self.mask(columns.length, at * lanes) for at in range(self._vectors)]
        with code.loop(rows.length) as row:
            start = self._moved(corner, rows, row)
            self.prefetch_next(self._moved(start, columns, 0))
            for at, mask in enumerate(masks):
                code.store(
                    self.vector, self._along(start, columns, at * lanes, mask), self.at(row, at)
                )

    def pack_transposed(self, corner: str, rows: Line, columns: Line) -> None:
        code, lanes, vector = self._code, self._lanes, self.vector
        last = code.let(f"sub i64 {columns.length}, 1")
        with code.loop(self._vectors) as at, code.loop(rows.length, lanes) as row:
            mask, first = self.mask(rows.length, row), code.let(f"mul i64 {at}, {lanes}")
            each = (code.least(code.let(f"add i64 {first}, {n}"), last) for n in range(lanes))
            square = [self._along(self._moved(corner, columns, n), rows, row, mask) for n in each]
            top = self.at(row, at)
            for lane, value in enumerate(transposed_square(code, vector, square)):
                code.store(vector, value, code.at(vector, top, lane * self._vectors))

    def _moved(self, pointer: str, line: Line, index: int | str) -> str:
        code = self._code
        if line.table is None:
            return code.strided(self._kind, pointer, index, line.stride)
        return code.at(self._kind, pointer, code.load("i64", code.at("i64", line.table, index)))

    def _along(self, pointer: str, line: Line, first: int | str, mask: str) -> str:
        code, length = self._code, self._run
        if line.table is None:
            return self.masked(code.at(self._kind, pointer, first), mask)
        starts = (code.let(f"add i64 {first}, {lane}") for lane in range(0, self._lanes, length))
        runs = [
            code.load(f"<{length} x {self._kind}>", self._moved(pointer, line, s)) for s in starts
        ]
        while len(runs) > 1:
            pairs, both = zip(runs[::2], runs[1::2], strict=True), list(range(2 * length))
            runs = [code.shuffle(f"<{length} x {self._kind}>", *pair, both) for pair in pairs]
            length *= 2
        return runs[0]
