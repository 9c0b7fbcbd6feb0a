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

from torchlean._llvm import Function, element, host
from torchlean.backends._native._loops import Axis, merged
from torchlean.backends._native._memory import Address, Launch, View, shares, task_count
from torchlean.backends._native._panels import Line, Matrix, Panel

_FETCH_CYCLES = 0.5
"""For an element that is not in the core's own cache."""
_LATENESS = 0.25
"""How long the others wait for the last thread, as a share of one task."""


class Tile(NamedTuple):
    dtype: np.dtype
    rows: int
    vectors: int
    transposed: bool
    run: int
    batch_axes: int
    lanes: int


def matmul_step(left: View, matrix: Matrix, target: View, threads: int) -> Launch:
    """All three have the same batch axes, and the target's rows are contiguous."""
    right = matrix.view
    views, dtype = (left, right, target), target.buffer.dtype
    (rows, depth), columns = left.shape[-2:], right.shape[-1]
    sizes = enumerate(target.shape[:-2])
    batch = merged([Axis(n, tuple(view.strides[at] for view in views)) for at, n in sizes])
    tile = min(_tiles(dtype, matrix, len(batch)), key=lambda t: _cycles(t, rows, columns))
    cycles = math.prod(target.shape[:-2]) * (depth + 4) * _cycles(tile, rows, columns)

    nest = [
        *batch,
        Axis(columns, (0, right.strides[-1], 1)),
        Axis(rows, (left.strides[-2], 0, target.strides[-2])),
    ]
    wanted, pieces = task_count(cycles, threads), []
    for axis in batch:
        pieces.append(shares(axis.size, wanted))
        wanted = -(-wanted // len(pieces[-1]))
    pieces += _blocks(tile, rows, columns, wanted, -(-threads // math.prod(map(len, pieces))))
    tasks = []
    for box in itertools.product(*pieces):
        starts = np.array([start for start, _ in box]) @ [axis.strides for axis in nest]
        moved = zip(views, starts.tolist(), strict=True)
        words: list[int | Address] = [Address(v.buffer, v.offset + start) for v, start in moved]
        for axis, (_, length) in zip(nest, box, strict=True):
            words += [length, *axis.strides]
        words += [depth, left.strides[-1], right.strides[-2]]
        tasks.append([*words, *map(Address, matrix.tables, (0, box[-2][0]))])
    name = f"matmul {target.shape} by {depth}"
    reads = [left.buffer, right.buffer, *matrix.tables]
    return Launch(name, reads, target.buffer, _compiled(tile), tasks, cycles)


def _tiles(dtype: np.dtype, matrix: Matrix, batch_axes: int) -> list[Tile]:
    shapes = [(1, 4), (4, 4), (6, 4), (8, 3), (4, 2), (6, 2), (8, 2), (1, 1), (8, 1)]
    spare, lanes = host().registers - 2, host().vector_bytes // dtype.itemsize
    return [
        Tile(dtype, r, v, matrix.transposed, matrix.run, batch_axes, lanes)
        for r, v in shapes
        if (r + 1) * v <= spare
    ]


def _cycles(tile: Tile, rows: int, columns: int) -> float:
    """For one step along the inner axis."""
    each = max(3, tile.rows * tile.vectors / 2) + (tile.rows + tile.vectors) / 6
    panels = -(-columns // (tile.vectors * tile.lanes))
    return panels * (-(-rows // tile.rows) * each + tile.vectors * (3 if tile.transposed else 1))


def _blocks(
    tile: Tile, rows: int, columns: int, most: int, threads: int
) -> list[list[tuple[int, int]]]:
    """Shares of the columns and of the rows. Each block fetches its operands again."""

    def cycles(cut: list[list[tuple[int, int]]]) -> float:
        widest, tallest = (max(length for _, length in parts) for parts in cut)
        each = _cycles(tile, tallest, widest) + _FETCH_CYCLES * (tallest + widest)
        return each * (math.ceil(math.prod(map(len, cut)) / threads) + _LATENESS)

    width = tile.vectors * tile.lanes
    cuts = (
        [shares(columns, across, width), shares(rows, down, tile.rows)]
        for across in range(1, most + 1)
        for down in range(1, most // across + 1)
    )
    return min(cuts, key=cycles)


@cache
def _compiled(tile: Tile) -> int:
    return _Writer(tile).code.compile()


class _Writer:
    def __init__(self, tile: Tile) -> None:
        self.code = code = Function()
        self._tile, self._kind = tile, element(tile.dtype)
        self._panel = panel = Panel(code, tile.dtype, tile.lanes, tile.vectors, tile.run)
        pointers = [code.address() for _ in range(3)]
        *batch, columns, rows = (
            (code.word(), [code.word() for _ in pointers]) for _ in range(tile.batch_axes + 2)
        )
        depth, left_step, right_step = code.word(), code.word(), code.word()
        tables = [code.address(), code.address()] if tile.run else []
        with ExitStack() as loops:
            for count, strides in batch:
                pointers = self._moved(pointers, loops.enter_context(code.loop(count)), strides)
            # Depth is outermost, so all panels meet the same, cached, part of the left operand.
            done = loops.enter_context(code.loop(depth, panel.depth))
            pointers = self._moved(pointers, done, [left_step, right_step, "0"])
            count = code.least(code.let(f"sub i64 {depth}, {done}"), panel.depth)
            column = loops.enter_context(code.loop(columns[0], tile.vectors * tile.lanes))
            left, right, target = self._moved(pointers, column, columns[1])
            remaining = code.let(f"sub i64 {columns[0]}, {column}")
            masks = [panel.mask(remaining, at * tile.lanes) for at in range(tile.vectors)]
            parts = [
                code.at("i64", t, first) for t, first in zip(tables, (done, column), strict=False)
            ]
            row_table, column_table = parts or (None, None)
            lines = Line(count, right_step, row_table), Line(remaining, columns[1][1], column_table)
            (panel.pack_transposed if tile.transposed else panel.pack)(right, *lines)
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

    def _multiply(
        self,
        lefts: list[str],
        step: str,
        count: str,
        targets: list[str],
        masks: list[str],
        resumed: str,
    ) -> None:
        code, kind, vector, lanes = self.code, self._kind, self._panel.vector, self._tile.lanes
        nothing = code.splat(kind, lanes, "-0.0")
        cells = [
            (row, at, code.variable(vector, nothing), code.at(vector, target, at))
            for row, target in enumerate(targets)
            for at in range(len(masks))
        ]
        for target in targets:
            self._panel.prefetch_next(target)
        with code.when(resumed):
            for _, at, total, place in cells:
                code.store(vector, self._panel.masked(place, masks[at]), total)
        with code.loop(count) as inner:
            rights = [code.load(vector, self._panel.at(inner, at)) for at in range(len(masks))]
            offset = code.let(f"mul i64 {inner}, {step}")
            for row, at, total, _ in cells:
                if at == 0:
                    factor = code.splat(
                        kind, lanes, code.load(kind, code.at(kind, lefts[row], offset))
                    )
                product = code.let(f"fmul {vector} {factor}, {rights[at]}")
                added = code.let(f"fadd {vector} {code.load(vector, total)}, {product}")
                code.store(vector, added, total)
        # On some processors a masked store costs as much as twenty plain ones.
        is_whole = code.let(f"extractelement <{lanes} x i1> {masks[-1]}, i32 {lanes - 1}")
        with code.when(is_whole):
            for _, _, total, place in cells:
                code.store(vector, code.load(vector, total), place)
        with code.when(code.let(f"xor i1 {is_whole}, true")):
            for _, at, total, place in cells:
                self._panel.masked(place, masks[at], code.load(vector, total))
