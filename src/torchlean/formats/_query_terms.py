"""A VNN-LIB 2.0 query's assertions, restated in VNN-LIB 1.0 over one graph.

Under float32 the assertions' own arithmetic rounds, so it becomes nodes of the graph, whose results
are more outputs. Under real only products of variables do.
"""

import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from torchlean._errors import InputError, located
from torchlean._limits import MAX_DISJUNCTS
from torchlean._meter import tick, ticking
from torchlean._types import Array, Semantics, Shape
from torchlean.floats._rounding import BINARY32
from torchlean.formats._sexpr import Expression, show
from torchlean.formats._vnnlib import fraction_of, moderate, property_of
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.ops._builder import GraphBuilder, Symbol
from torchlean.ops._shapes import numbered

Tensors: TypeAlias = dict[str, tuple[Literal["X", "Y"], Array]]
"""For each declared tensor, its side of the graph and the flat position of each element."""

_RELATIONS = ("<", "<=", ">", ">=", "==", "=", "!=")
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_ELEMENT = re.compile(r"([A-Za-z][^\[\]]*)(?:\[(\d{1,9}(?:,\d{1,9})*)\])?", re.ASCII)


class Assertions:
    def __init__(self, assertions: Sequence[tuple[int, Expression]], semantics: Semantics) -> None:
        self._assertions, self._rounds = assertions, semantics == "float32"
        self.places: Tensors = {}
        self._sources: dict[str, Symbol] = {}
        self._outputs: list[Symbol] = []
        self._output_size = 0
        self._computed: dict[Expression, str] = {}

    def inputs(self, builder: GraphBuilder, shapes: Mapping[str, Shape]) -> dict[str, int]:
        """One flat input feeds all the networks. Elements asserted equal are one element of it."""
        size = 0
        for name, shape in shapes.items():
            self.places[name] = "X", size + numbered(shape)
            size += math.prod(shape)
        leader = np.arange(size)
        for relation, left, right in self._on_inputs():
            if relation in ("==", "=") and left[0] == right[0] == "X":
                leader[leader == leader[int(left[2:])]] = leader[int(right[2:])]
        distinct, new = np.unique(leader, return_inverse=True)
        self._input = Symbol(builder, builder.input((len(distinct),), "input"))
        self.places = {name: ("X", new[old]) for name, (_, old) in self.places.items()}
        return {
            name: self._input[at.ravel()].reshape(at.shape).index
            for name, (_, at) in self.places.items()
        }

    def finish(self, outputs: Mapping[str, Symbol]) -> tuple[Graph, Property]:
        implied = [(0, ("assert", bound)) for bound in self._implied_bounds()]
        for name, value in outputs.items():
            self.places[name] = "Y", self._add_output(value) + numbered(value.shape)
        restated: list[tuple[int, tuple[Expression, ...]]] = []
        for line, formula in self._assertions:
            with located(f"line {line}"):
                restated.append((line, ("assert", self._formula(formula))))
        sizes = {"X": self._input.numel(), "Y": self._output_size}
        declared = [
            (0, ("declare-const", f"{s}_{i}", "Real")) for s in sizes for i in range(sizes[s])
        ]
        graph = self._input.builder.finish([value.index for value in self._outputs])
        return graph, property_of([*declared, *restated, *implied], self._input_name)

    def _input_name(self, position: int) -> str:
        name, at = next(
            (n, at) for n, (side, at) in self.places.items() if side == "X" and position in at
        )
        return name + (str(np.argwhere(at == position)[0].tolist()) if at.ndim else "")

    def _add_output(self, value: Symbol) -> int:
        self._outputs.append(value)
        self._output_size += value.numel()
        return self._output_size - value.numel()

    def _on_inputs(self) -> Iterator[tuple[str, str, str]]:
        """The comparisons of inputs and numbers that hold throughout, before outputs are known."""
        pending = list(self._assertions)
        while pending:
            tick()
            line, formula = pending.pop()
            match formula:
                case ("and", *parts):
                    pending += [(line, part) for part in parts]
                case (str(relation), str(left), str(right)) if relation in _RELATIONS:
                    names = (_ELEMENT.fullmatch(atom) for atom in (left, right))
                    if all(name is None or name[1] in self.places for name in names):
                        with located(f"line {line}"):
                            yield relation, self._atom(left), self._atom(right)

    def _implied_bounds(self) -> Iterator[Expression]:
        """From a ≤ b, for two inputs: b's upper bounds are a's, and a's lower bounds are b's."""
        pairs = [(b, a) if r[0] == ">" else (a, b) for r, a, b in self._on_inputs() if r[0] in "<>"]
        ordered = [(a, b) for a, b in pairs if a[0] == b[0] == "X"]
        lower: dict[str, list[str]] = {}
        upper: dict[str, list[str]] = {}
        for a, b in pairs:
            if a[0] == "X" != b[0]:
                upper.setdefault(a, []).append(b)
            elif b[0] == "X" != a[0]:
                lower.setdefault(b, []).append(a)
        for a, b in ordered:
            yield from (("<=", a, end) for end in upper.get(b, []))
            yield from (("<=", end, b) for end in lower.get(a, []))

    def _formula(self, formula: Expression) -> Expression:
        match formula:
            case ("and" | "or" as connective, *parts) if parts:
                return (connective, *map(self._formula, parts))
            case (str(relation), left, right) if relation in _RELATIONS:
                return relation, self._term(left), self._term(right)
        raise InputError(f"expected a comparison, 'and' or 'or': {show(formula)}")

    def _atom(self, text: str) -> str:
        tick()
        match = _ELEMENT.fullmatch(text)
        if match is None:
            fraction_of(text)  # raises unless it is a number
            return format(Decimal(self._rounded(text)), "f") if self._rounds else text
        if match[1] not in self.places:
            raise InputError(f"'{show(match[1])}' is not declared")
        side, positions = self.places[match[1]]
        index = tuple(map(int, match[2].split(","))) if match[2] else ()
        if len(index) != positions.ndim or any(map(operator.ge, index, positions.shape)):
            raise InputError(f"{show(text)} is no element of shape {list(positions.shape)}")
        return f"{side}_{positions[index]}"

    @staticmethod
    def _rounded(text: str) -> float:
        value = BINARY32.nearest(fraction_of(text))
        if not math.isfinite(value):
            raise InputError(f"{show(text)} is no float32 number")
        return value

    def _term(self, term: Expression) -> Expression:
        if isinstance(term, str):
            return self._atom(term)
        if self._rounds:
            return self._as_output(term, lambda: self._in_float32(term))
        monomials = self._polynomial(term).items()
        return ("+", "0", *(("*", _ratio(c), self._monomial(names)) for names, c in monomials))

    def _as_output(self, key: Expression, make: Callable[[], Symbol]) -> str:
        if key not in self._computed:
            self._computed[key] = f"Y_{self._add_output(make())}"
        return self._computed[key]

    def _element(self, name: str) -> Symbol:
        position = int(name[2:])
        for value in [self._input] if name[0] == "X" else self._outputs:
            if position < value.numel():
                break
            position -= value.numel()
        if name not in self._sources:
            self._sources[name] = value.flatten()[position]
        return self._sources[name]

    def _in_float32(self, term: Expression) -> Symbol:
        match term:
            case str(text) if _ELEMENT.fullmatch(text):
                return self._element(self._atom(text))
            case str(text):
                return self._input._like(self._rounded(text))
            case ("-", operand):
                return -self._in_float32(operand)
            case (str(symbol), *operands) if symbol in _ARITHMETIC and operands:
                return reduce(_ARITHMETIC[symbol], map(self._in_float32, operands))
        raise InputError(f"expected a number, a variable or arithmetic: {show(term)}")

    def _monomial(self, names: tuple[str, ...]) -> Expression:
        if len(names) < 2:
            return names[0] if names else "1"
        return self._as_output(names, lambda: reduce(operator.mul, map(self._element, names)))

    def _polynomial(self, term: Expression) -> dict[tuple[str, ...], Fraction]:
        match term:
            case str(text) if _ELEMENT.fullmatch(text):
                return {(self._atom(text),): Fraction(1)}
            case str(text):
                return {(): fraction_of(text)}
            case ("-", first, *rest):
                negated = [("*", "-1", item) for item in rest or [first]]
                return self._polynomial(("+", first if rest else "0", *negated))
            case ("+", *operands) if operands:
                return _collected([item for o in operands for item in self._polynomial(o).items()])
            case ("*", *operands) if operands:
                return reduce(_multiplied, map(self._polynomial, operands))
        raise InputError(f"expected a number, a variable or arithmetic: {show(term)}")


def _collected(
    terms: Sequence[tuple[tuple[str, ...], Fraction]],
) -> dict[tuple[str, ...], Fraction]:
    total: dict[tuple[str, ...], Fraction] = {}
    for names, coefficient in ticking(terms):
        total[names] = moderate(total.get(names, 0) + coefficient)
    return total


def _multiplied(
    one: Mapping[tuple[str, ...], Fraction], other: Mapping[tuple[str, ...], Fraction]
) -> dict[tuple[str, ...], Fraction]:
    if len(one) * len(other) > MAX_DISJUNCTS:
        raise InputError(f"a product expands to more than {MAX_DISJUNCTS:,} terms")
    pairs = itertools.product(one.items(), other.items())
    return _collected([(tuple(sorted(a + b)), c * d) for (a, c), (b, d) in ticking(pairs)])


def _ratio(value: Fraction) -> Expression:
    return "/", str(value.numerator), str(value.denominator)
