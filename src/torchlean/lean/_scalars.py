"""A program as the list of scalar nodes that lean/Spec.lean describes. The theorem trusts this."""

import math
from collections.abc import Iterator
from enum import IntEnum
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import CONSTANT, INPUT, Graph
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._flow import Settled
from torchlean.relaxation._maps import LinearMap, Pick, Product
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._relu import ReluRule

_COVERED = {
    *(Kind.LAYOUT, Kind.GATHER, Kind.SIGNED_SUM, Kind.SUMMATION, Kind.WINDOW_MEAN),
    *(Kind.PRODUCT, Kind.QUOTIENT, Kind.MATRIX_PRODUCT, Kind.SCALED_MATRIX_PRODUCT),
    *(Kind.CONVOLUTION, Kind.TRANSPOSED_CONVOLUTION, Kind.RELU, Kind.MAGNITUDE),
    *(Kind.LARGER, Kind.SMALLER, Kind.LARGEST, Kind.WINDOW_LARGEST, Kind.SAME_IF_FINITE),
}
_CHUNK_ELEMENTS = 2_000_000

ONE = 0
"""The node whose value is 1."""


class ScalarKind(IntEnum):
    """As lean/Checker/Read.lean numbers them."""

    ONE, INPUT, SUM, EXACT, RELU, MAX = range(6)


class Term(NamedTuple):
    weight: float | Fraction
    drift: float | Fraction
    source: int


class Scalar(NamedTuple):
    kind: ScalarKind
    operands: tuple[int, ...] = ()
    terms: tuple[Term, ...] = ()


def outside(what: str) -> InputError:
    return InputError(f"the Lean checker's theorem does not cover {what}")


def require_covered(graph: Graph) -> None:
    for index, node in enumerate(graph.nodes):
        if node.op not in (INPUT, CONSTANT) and OPS[node.op].bounded_as not in _COVERED:
            raise outside(graph._label(index))


class Scalars:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.nodes = [Scalar(ScalarKind.ONE)]
        self.first: list[int] = []
        """The node of each step's first element."""
        self.excess: dict[int, int] = {}
        """For a maximum of a and b, the node relu(b − a)."""
        for index, step in enumerate(ticking(program.steps)):
            made = (
                self._step(step)
                if index
                else [Scalar(ScalarKind.INPUT, (k,)) for k in range(step.size)]
            )
            self.first.append(len(self.nodes))
            self.nodes += made

    def at(self, positions: Array) -> Array:
        """The node at each of a certificate's positions, or −1."""
        step, element = self.program.locate(positions)
        return np.where(step < 0, -1, np.array(self.first)[step] + element)

    def _step(self, step: Step) -> list[Scalar]:
        firsts = [self.first[source] for source in step.sources]
        if isinstance(step.rule, Affine) and type(step.rule).envelope is Affine.envelope:
            return self._sums(step.rule, step)
        if isinstance(step.rule, ReluRule):
            return [Scalar(ScalarKind.RELU, (firsts[0] + k,)) for k in range(step.size)]
        if isinstance(step.rule, Settled):
            return [self._settled(firsts[0] + k, len(self.nodes) + k) for k in range(step.size)]
        raise outside("products and quotients of two computed tensors")

    def _sums(self, rule: Affine, step: Step) -> list[Scalar]:
        rows: list[list[Term]] = [[] for _ in range(rule.size)]
        for part, source in zip(rule.parts, step.sources, strict=True):
            size, first = self.program.steps[source].size, self.first[source]
            for row, terms in zip(ticking(rows), _rows(part, size, rule.size, first), strict=True):
                row += self._divided(part, terms) if part.roundings > 1 else terms
        for bias in rule.biases:
            for row, value in zip(rows, bias.value.tolist(), strict=True):
                row += [Term(value, 0, ONE)] if value else []
        copies = not any([p.roundings for p in rule.parts] + [b.roundings for b in rule.biases])
        return [
            Scalar(
                ScalarKind.SUM if step.rounds and len(row) > copies else ScalarKind.EXACT,
                (),
                tuple(row),
            )
            for row in ticking(rows)
        ]

    def _divided(self, part: LinearMap, terms: list[Term]) -> list[Term]:
        """A quotient is a product with the exact reciprocal, or with the rounded one."""
        if isinstance(part, Product):
            raise outside("Gemm with alpha other than 1")
        if isinstance(part, Pick):
            # A float64 reciprocal tells its float32 divisor exactly.
            return [self._over(Fraction(float(np.float32(1 / w))), node) for w, _, node in terms]
        total = tuple(Term(math.copysign(1, w), 0, node) for w, _, node in terms)
        self.nodes.append(Scalar(ScalarKind.SUM, (), total))
        return [self._over(Fraction(round(1 / part.factor)), len(self.nodes) - 1)]

    def _over(self, divisor: Fraction, node: int) -> Term:
        rounded = BINARY32.nearest(1 / divisor)
        if math.isinf(rounded):
            raise outside("a divisor whose reciprocal overflows")
        return Term(1 / divisor, self.program.rounding * abs(Fraction(rounded) - 1 / divisor), node)

    def _settled(self, source: int, number: int) -> Scalar:
        """A copy, unless it is a + relu(b − a): Lean then knows its range as that of a maximum."""
        match self.nodes[source]:
            case Scalar(ScalarKind.EXACT, _, ((1, 0, a), (1, 0, excess))) if (
                self.nodes[excess].kind == ScalarKind.RELU
            ):
                match self.nodes[self.nodes[excess].operands[0]]:
                    case Scalar(ScalarKind.EXACT, _, ((1, 0, b), (-1, 0, subtracted))) if (
                        subtracted == a
                    ):
                        self.excess[number] = excess
                        return Scalar(ScalarKind.MAX, (a, b))
        return Scalar(ScalarKind.EXACT, (), (Term(1, 0, source),))


def _rows(part: LinearMap, inputs: int, outputs: int, first: int) -> Iterator[list[Term]]:
    """Each output's terms. No map has two on one input, so a unit vector reads them off exactly."""
    if isinstance(part, Pick):
        for weight, index in zip(part.weights.tolist(), part.index.tolist(), strict=True):
            yield [Term(weight, 0, first + index)] if weight else []
        return
    count = max(1, _CHUNK_ELEMENTS // max(inputs, outputs))
    for start in range(0, outputs, count):
        for row in part.transpose(np.eye(min(count, outputs - start), outputs, start)):
            (used,) = np.nonzero(row)
            pairs = zip(row[used].tolist(), (first + used).tolist(), strict=True)
            yield [Term(weight, 0, node) for weight, node in pairs]
