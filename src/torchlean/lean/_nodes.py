"""The scalar nodes of lean/Spec.lean, in the blocks that lean/Checker/ReadClaim.lean reads."""

from collections.abc import Sequence
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from torchlean._meter import reserve, tick
from torchlean._types import Array
from torchlean.lean._stencils import Stencils
from torchlean.lean._words import bits, floats, interleaved, listed, nats, rational


class Format(NamedTuple):
    relative: float
    absolute: float
    limit: float


EXACT = Format(0, 0, 2.0**400)


class Part(NamedTuple):
    """Some terms of each of a block's sums. Its origins are nodes."""

    stencils: Stencils
    drift: Array | float


class _Block(IntEnum):
    INPUT, ONE, SUM, OP, BUDGETED, FORMULA, CONSTANT = range(7)


COPY, RELU, GATE, PRODUCT = (nats(code) for code in range(4))
CURVES = {
    name: nats(4, code)
    for code, name in enumerate(("exp", "log", "sigmoid", "tanh", "sin", "cos", "elu"), 1)
}
STAIRS = {
    name: nats(5, code)
    for code, name in enumerate(("floor", "ceiling", "nearest", "truncation", "whole"))
}


def power(exponent: float) -> bytes:
    return nats(4, 0) + rational(Fraction(exponent))


class Nodes:
    """Each method adds a block, and returns the numbers of its nodes."""

    def __init__(self, inputs: int) -> None:
        self.blocks: list[bytes] = []
        self.starts = [0]
        self.inputs = self._add(_Block.INPUT, inputs)
        self.one = int(self._add(_Block.ONE, 1)[0])

    def _add(self, kind: _Block, count: int, *contents: bytes) -> Array:
        tick()
        self.blocks.append(b"".join([nats(kind, count), *contents]))
        self.starts.append(self.starts[-1] + count)
        return np.arange(*self.starts[-2:])

    def bias(self, values: Array) -> Stencils:
        return Stencils.single(values, np.full(len(values), self.one))

    def sums(self, count: int, parts: Sequence[Part], form: Format, rescalings: int = 0) -> Array:
        columns = listed(_column(count, part) for part in parts)
        return self._add(_Block.SUM, count, floats(form), nats(rescalings), columns)

    def ops(self, op: bytes, form: Format, first: Array, second: Array | None = None) -> Array:
        operands = nats(first, first if second is None else second)
        return self._add(_Block.OP, first.size, floats(form), op, operands)

    def budgeted(self, exact: Array, budget: bytes, operands: Sequence[Array]) -> Array:
        return self._add(
            _Block.BUDGETED, exact.size, budget, nats(exact), listed(map(nats, operands))
        )

    def formulas(self, count: int, formula: bytes, operands: Sequence[Array]) -> Array:
        return self._add(_Block.FORMULA, count, formula, listed(map(nats, operands)))

    def constants(self, values: Array) -> Array:
        """For budgets to read. They have the shape of the values."""
        distinct, chosen = np.unique(values, return_inverse=True)
        made: Array = self._add(_Block.CONSTANT, len(distinct), floats(distinct))[chosen]
        return made.reshape(values.shape)


def _column(count: int, part: Part) -> bytes:
    reserve(64 * len(part.stencils.weights))
    sizes, offsets, weights, chosen, origins = part.stencils.without_zeros()
    table, _ = interleaved((sizes, 1), (offsets, sizes), (bits(weights), sizes))
    drifts = np.broadcast_to(part.drift, count)
    return b"".join([nats(len(sizes)), table.tobytes(), nats(chosen, origins), floats(drifts)])
