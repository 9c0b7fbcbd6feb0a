"""Python's and NumPy's arithmetic on scalars, written as instructions.

A number that depends on the element is `Unknown`. Any other is itself, and is computed at once. An
unknown Python integer is held in a float64, and the element fails if it outgrows that.
"""

import itertools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from torchlean.backends._generated._kernel import Instruction, Kernel, Unsupported, Variable
from torchlean.floats._float import is_format
from torchlean.storage._scalars import (
    BOOL,
    FLOAT32,
    FLOAT64,
    DType,
    default_type,
    promote,
    scalar_type,
)

OPERATORS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod, "**": operator.pow},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne, "&": operator.and_, "|": operator.or_},
    **{"^": operator.xor, "<<": operator.lshift, ">>": operator.rshift},
}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow"}
_RELATIONS = {"<": "less", "<=": "less_equal", "==": "equal", "!=": "equal"}
_HELD_AS: dict[type, DType] = {
    **{bool: BOOL, np.bool_: BOOL, np.float32: FLOAT32},
    **{int: FLOAT64, float: FLOAT64, np.float64: FLOAT64},
}
_PYTHON = (bool, int, float, complex)
_EXACT_INTEGERS = 2**52


class Raises(Exception):
    """On this path the function raises an exception."""


@dataclass(frozen=True)
class Unknown:
    kind: type
    variable: Variable


def kind_of(value: Any) -> type:
    return value.kind if isinstance(value, Unknown) else type(value)


def can_vary(value: Any) -> bool:
    return kind_of(value) in _HELD_AS or is_format(kind_of(value))


def is_number(value: Any) -> bool:
    return can_vary(value) or isinstance(value, np.number)


def held_as(kind: type) -> DType:
    if kind not in _HELD_AS and not is_format(kind):
        raise Unsupported(f"arithmetic in {kind.__name__} is not supported")
    return _HELD_AS.get(kind, kind)


def class_of(dtype: DType) -> type:
    """Of the scalars in a tensor of this type."""
    return dtype if isinstance(dtype, type) else dtype.type


def result_type(given: DType, kinds: Iterable[type]) -> DType:
    """Of a tensor of results of these classes. Python's numbers take the type of the others."""
    kinds = set(kinds)
    strong = [scalar_type(kind) for kind in kinds - {*_PYTHON, np.bool_}]
    if kinds and kinds <= {bool, np.bool_}:
        return BOOL
    dtype = reduce(promote, strong) if strong else given
    weak = (default_type(kind(0)) for kind in _PYTHON if kind in kinds)
    return reduce(lambda found, other: promote(found, other, weak=True), weak, dtype)


def computed(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
        raise Raises from None


class Writer:
    """Adds instructions to one block of a kernel at a time."""

    def __init__(self) -> None:
        self.kernel, self._numbers = Kernel([]), itertools.count()
        self.block, self.place, self.written = self.new_block(), "", 0
        self.decrements: dict[Variable, Any] = {}
        """For an integer made as n − 1, that n."""

    def new_block(self) -> int:
        self.kernel.blocks.append([])
        return len(self.kernel.blocks) - 1

    def fresh(self, kind: type) -> Unknown:
        return Unknown(kind, Variable(next(self._numbers), held_as(kind)))

    def write(
        self, op: str, *operands: Variable, target: Variable | None = None, to: Iterable[int] = ()
    ) -> None:
        self.written += 1
        self.kernel.blocks[self.block].append(Instruction(op, target, operands, [*to], self.place))

    def apply(self, op: str, kind: type, *operands: Any, result: type | None = None) -> Unknown:
        """On operands converted to `kind`."""
        made = self.fresh(result or kind)
        self.write(op, *[self.variable(item, kind) for item in operands], target=made.variable)
        return made

    def variable(self, value: Any, kind: type) -> Variable:
        dtype = held_as(kind)
        if isinstance(value, Unknown) and value.variable.dtype is dtype:
            return value.variable
        made = self.fresh(kind).variable
        if isinstance(value, Unknown):
            self.write("cast", value.variable, target=made)
        elif kind in (int, float) and isinstance(value, int) and abs(value) > _EXACT_INTEGERS:
            raise Unsupported(f"the integer {value} is too large")
        else:
            self.kernel.constants[made] = computed(class_of(dtype), value)
        return made

    def require(self, condition: Any) -> None:
        self.write("require", self.variable(condition, bool))

    def truth(self, value: Unknown) -> Unknown:
        if value.variable.dtype is BOOL:
            return value
        return self.compare("!=", value, 0)

    def negation(self, value: Unknown) -> Unknown:
        return self.apply("not", bool, self.truth(value))

    def common_kind(self, symbol: str, a: Any, b: Any) -> type:
        """Found by doing it, so the rules of promotion are Python's and NumPy's own."""
        if not (is_number(a) and is_number(b)):
            raise Unsupported(f"{symbol} of {kind_of(a).__name__} and {kind_of(b).__name__}")
        return type(computed(OPERATORS[symbol], kind_of(a)(1), kind_of(b)(1)))

    def compare(self, symbol: str, a: Any, b: Any) -> Unknown:
        if symbol in (">", ">="):
            symbol, a, b = symbol.replace(">", "<"), b, a
        kind, truth = self.common_kind("/", a, b), self.common_kind(symbol, a, b)
        found = self.apply(_RELATIONS[symbol], kind, a, b, result=truth)
        return self.apply("not", truth, found) if symbol == "!=" else found

    def binary(self, symbol: str, a: Any, b: Any) -> Unknown:
        if symbol.replace(">", "<") in _RELATIONS:
            return self.compare(symbol, a, b)
        kind = self.common_kind(symbol, a, b) if symbol in _ARITHMETIC else bool
        if held_as(kind) is BOOL:
            raise Unsupported(f"{symbol} of {kind_of(a).__name__} and {kind_of(b).__name__}")
        if symbol == "/" and kind is float:
            self.require(self.compare("!=", b, 0))
        if symbol == "**" and kind is int:
            self.require(self.compare(">=", b, 0))  # or else the result is a float
        found = self.apply(_ARITHMETIC[symbol], kind, a, b)
        if kind is not int:
            return self.finite(found) if symbol == "**" and kind is float else found
        whole = self.integer(found)
        if symbol == "-" and not isinstance(b, Unknown) and b == 1:
            self.decrements[whole.variable] = a
        return whole

    def unary(self, op: str, value: Unknown) -> Unknown:
        """`op` is "neg", "abs" or "cast"."""
        if value.kind is np.bool_:
            raise Unsupported("arithmetic in bool is not supported")
        kind = int if value.kind is bool else value.kind
        found = self.apply(op, kind, value)
        return self.integer(found) if kind is int else found

    def integer(self, whole: Unknown) -> Unknown:
        """Python's int, which has no −0, from a float that is whole."""
        self.require(self.compare("<=", self.apply("abs", float, whole), _EXACT_INTEGERS))
        return self.apply("add", int, whole, 0)

    def finite(self, value: Unknown) -> Unknown:
        """Where Python's own floats give no finite result, they mostly raise an exception."""
        self.require(self.compare("<", self.apply("abs", float, value), np.inf))
        return value
