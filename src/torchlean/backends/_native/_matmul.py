"""Matrix products, tiled in registers.

Vectors lie along the columns of the result, so each element still gets its products one by one, in
order, each rounded before it is added.
"""

import itertools
import math
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import numpy as np

from torchlean.backends._native._llvm import Function, element, host
from torchlean.backends._native._loops import Axis, merged
from torchlean.backends._native._memory import Address, Step, View, shares, task_count

_DEPTH = 128
"""How many rows of the right operand are packed at a time: the panel should stay in L1."""


class Tile(NamedTuple):
    dtype: np.dtype
    rows: int
    vectors: int
    transposed: bool
    """The right operand is contiguous along its rows' axis, not along its columns'."""
    batch_axes: int
    lanes: int


def can_pack(right: View) -> bool:
    return any(right.strides[axis] == 1 or right.shape[axis] == 1 for axis in (-1, -2))


def matmul_step(left: View, right: View, target: View, threads: int) -> Step:
    """All three have the same batch axes, and the target's rows are contiguous."""
    views, dtype = (left, right, target), target.buffer.dtype
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    sizes = enumerate(target.shape[:-2])
    batch = merged([Axis(n, tuple(view.strides[at] for view in views)) for at, n in sizes])
    transposed = columns > 1 and right.strides[-1] != 1
    tile = min(_tiles(dtype, transposed, len(batch)), key=lambda t: _cycles(t, rows, columns))
    cycles = math.prod(target.shape[:-2]) * (depth + 4) * _cycles(tile, rows, columns)

    width = tile.vectors * tile.lanes
    nest = [
        *batch,
        Axis(columns, (0, right.strides[-1], 1)),
        Axis(rows, (left.strides[-2], 0, target.strides[-2])),
    ]
    # Rows are split last, since each share of them packs the right operand again.
    wanted, pieces = task_count(cycles, threads), []
    for axis, unit in zip(nest, [1] * len(batch) + [width, 8 * tile.rows], strict=True):
        pieces.append(shares(axis.size, wanted, unit))
        wanted = -(-wanted // len(pieces[-1]))
    tasks = []
    for box in itertools.product(*pieces):
        starts = np.array([start for start, _ in box]) @ [axis.strides for axis in nest]
        moved = zip(views, starts.tolist(), strict=True)
        words: list[int | Address] = [Address(v.buffer, v.offset + start) for v, start in moved]
        for axis, (_, length) in zip(nest, box, strict=True):
            words += [length, *axis.strides]
        tasks.append([*words, depth, left.strides[-1], right.strides[-2]])
    name = f"matmul {target.shape} by {depth}"
    return Step(name, [left.buffer, right.buffer], target.buffer, _compiled(tile), tasks, cycles)


def _tiles(dtype: np.dtype, transposed: bool, batch_axes: int) -> list[Tile]:
    shapes = [(1, 4), (4, 4), (6, 4), (8, 3), (4, 2), (6, 2), (8, 2), (1, 1), (8, 1)]
    spare, lanes = host().registers - 2, host().vector_bytes // dtype.itemsize
    return [
        Tile(dtype, r, v, transposed, batch_axes, lanes) for r, v in shapes if (r + 1) * v <= spare
    ]


def _cycles(tile: Tile, rows: int, columns: int) -> float:
    """For one step along the inner axis."""
    each = max(3, tile.rows * tile.vectors / 2) + (tile.rows + tile.vectors) / 6
    panels = -(-columns // (tile.vectors * tile.lanes))
    return panels * (-(-rows // tile.rows) * each + tile.vectors * (3 if tile.transposed else 1))


@cache
def _compiled(tile: Tile) -> int:
    return _Writer(tile).code.compile()


class _Writer:
    def __init__(self, tile: Tile) -> None:
        self.code = code = Function()
        self._tile, self._kind = tile, element(tile.dtype)
        self._vector = f"<{tile.lanes} x {self._kind}>"
        self._panel = code.variable(f"[{_DEPTH * tile.vectors} x {self._vector}]")
        pointers = [code.address() for _ in range(3)]
        *batch, columns, rows = (
            (code.word(), [code.word() for _ in pointers]) for _ in range(tile.batch_axes + 2)
        )
        depth, left_step, right_step = code.word(), code.word(), code.word()
        with ExitStack() as loops:
            for count, strides in batch:
                pointers = self._moved(pointers, loops.enter_context(code.loop(count)), strides)
            column = loops.enter_context(code.loop(columns[0], tile.vectors * tile.lanes))
            pointers = self._moved(pointers, column, columns[1])
            remaining = code.let(f"sub i64 {columns[0]}, {column}")
            masks = [self._mask(remaining, at * tile.lanes) for at in range(tile.vectors)]
            done = loops.enter_context(code.loop(depth, _DEPTH))
            left, right, target = self._moved(pointers, done, [left_step, right_step, "0"])
            count = code.least(code.let(f"sub i64 {depth}, {done}"), _DEPTH)
            if tile.transposed:
                self._pack_transposed(right, columns[1][1], count, remaining)
            else:
                self._pack(right, right_step, count, masks)
            row = loops.enter_context(code.loop(rows[0], tile.rows))
            # Past the last row, that row is computed again.
            last = code.let(f"sub i64 {rows[0]}, 1")
            each = [code.least(code.let(f"add i64 {row}, {r}"), last) for r in range(tile.rows)]
            lefts = [code.strided(self._kind, left, r, rows[1][0]) for r in each]
            targets = [code.strided(self._kind, target, r, rows[1][2]) for r in each]
            resumed = code.let(f"icmp ne i64 {done}, 0")
            self._multiply(lefts, left_step, count, targets, masks, resumed)

    def _moved(self, pointers: list[str], index: str, strides: list[str]) -> list[str]:
        each = zip(pointers, strides, strict=True)
        return [self.code.strided(self._kind, pointer, index, stride) for pointer, stride in each]

    def _mask(self, count: str, first: int) -> str:
        """Which of the lanes numbered from `first` are below `count`."""
        lanes = self._tile.lanes
        numbers = ", ".join(f"i32 {first + lane}" for lane in range(lanes))
        limit = self.code.let(f"trunc i64 {self.code.least(count, 1 << 20)} to i32")
        limits = self.code.splat("i32", lanes, limit)
        return self.code.let(f"icmp slt <{lanes} x i32> <{numbers}>, {limits}")

    def _masked(self, pointer: str, mask: str, stored: str | None = None) -> str:
        lanes, vector = self._tile.lanes, self._vector
        suffix = f"v{lanes}f{8 * self._tile.dtype.itemsize}.p0"
        place = ("ptr", pointer), ("i32", 1), (f"<{lanes} x i1>", mask)
        if stored is not None:
            return self.code.call("void", f"llvm.masked.store.{suffix}", (vector, stored), *place)
        zero = vector, "zeroinitializer"
        return self.code.call(vector, f"llvm.masked.load.{suffix}", *place, zero)

    def _in_panel(self, row: str, vector: int | str) -> str:
        start = self.code.strided(self._vector, self._panel, row, self._tile.vectors)
        return self.code.at(self._vector, start, vector)

    def _pack(self, right: str, stride: str, count: str, masks: list[str]) -> None:
        code = self.code
        with code.loop(count) as row:
            source = code.strided(self._kind, right, row, stride)
            for at, mask in enumerate(masks):
                value = self._masked(code.at(self._vector, source, at), mask)
                code.store(self._vector, value, self._in_panel(row, at))

    def _pack_transposed(self, right: str, stride: str, count: str, columns: str) -> None:
        code, lanes, vector = self.code, self._tile.lanes, self._vector
        last, half = code.let(f"sub i64 {columns}, 1"), lanes // 2
        with code.loop(self._tile.vectors) as at, code.loop(count, lanes) as row:
            mask = self._mask(code.let(f"sub i64 {count}, {row}"), 0)
            corner, first = code.at(self._kind, right, row), code.let(f"mul i64 {at}, {lanes}")
            each = (code.least(code.let(f"add i64 {first}, {n}"), last) for n in range(lanes))
            square = [self._masked(code.strided(self._kind, corner, n, stride), mask) for n in each]
            # Interleaving the two halves log₂(lanes) times transposes a square.
            low = [lane // 2 + lane % 2 * lanes for lane in range(lanes)]
            high = [pick + half for pick in low]
            for _ in range(half.bit_length()):
                pairs = zip(square[:half], square[half:], strict=True)
                square = [code.shuffle(vector, *pair, p) for pair in pairs for p in (low, high)]
            corner = self._in_panel(row, at)
            for lane, value in enumerate(square):
                code.store(vector, value, code.at(vector, corner, lane * self._tile.vectors))

    def _multiply(
        self,
        lefts: list[str],
        step: str,
        count: str,
        targets: list[str],
        masks: list[str],
        resumed: str,
    ) -> None:
        code, kind, vector, lanes = self.code, self._kind, self._vector, self._tile.lanes
        nothing = code.splat(kind, lanes, "-0.0")
        cells = [
            (row, at, code.variable(vector, nothing), code.at(vector, target, at))
            for row, target in enumerate(targets)
            for at in range(len(masks))
        ]
        with code.when(resumed):
            for _, at, total, place in cells:
                code.store(vector, self._masked(place, masks[at]), total)
        with code.loop(count) as inner:
            rights = [code.load(vector, self._in_panel(inner, at)) for at in range(len(masks))]
            offset = code.let(f"mul i64 {inner}, {step}")
            for row, at, total, _ in cells:
                if at == 0:
                    factor = code.splat(
                        kind, lanes, code.load(kind, code.at(kind, lefts[row], offset))
                    )
                product = code.let(f"fmul {vector} {factor}, {rights[at]}")
                added = code.let(f"fadd {vector} {code.load(vector, total)}, {product}")
                code.store(vector, added, total)
        for _, at, total, place in cells:
            self._masked(place, masks[at], code.load(vector, total))
