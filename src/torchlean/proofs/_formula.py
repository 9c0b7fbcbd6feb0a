"""Formulas such as `u_t + u*u_x - 0.1*u_xx`. They are parsed, never run as Python."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from typing import Any

import torchlean as tl
from torchlean.floats._rounding import BINARY32
from torchlean.proofs._real_graphs import times

PI = Fraction("3.14159265358979323846"), Fraction("3.14159265358979323847")
"""A graph takes it as one more input, between these."""

_FUNCTIONS = ("sin", "cos", "exp", "log")
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_DECIMAL = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_LONGEST, _HIGHEST_POWER = 1000, 64


class Formula:
    """Without `functions` it is a polynomial: no division, functions or `pi`."""

    def __init__(self, text: str, names: Collection[str], functions: bool = True) -> None:
        self.text, self._source = text, " ".join(text.split()).replace("^", "**")
        self._allowed, self._functions = {*names, *["pi"] * functions}, functions
        self.names: set[str] = set()
        self.has_poles = False
        """It divides or takes a logarithm."""
        try:
            if "**" in text or len(text) > _LONGEST or "#" in text or not text.isascii():
                raise SyntaxError
            self._compute = self._compiled(ast.parse(self._source, mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = error if isinstance(error, tl.InputError) else "it cannot be parsed"
            raise tl.InputError(f"the formula '{text[:80]}': {cause}") from None

    def __call__(self, values: Mapping[str, tl.Tensor]) -> tl.Tensor:
        return _as_tensor(self._compute(values))

    def _compiled(self, node: ast.expr) -> Callable[[Mapping[str, tl.Tensor]], Any]:
        text = ast.get_source_segment(self._source, node) or ""
        match node:
            case ast.Constant() if _DECIMAL.fullmatch(text):
                return lambda _: Fraction(text)
            case ast.Name(name) if name in self._allowed:
                self.names.add(name)
                return operator.itemgetter(name)
            case ast.UnaryOp(ast.USub(), operand):
                inner = self._compiled(operand)
                return lambda values: -inner(values)
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(n))) if n <= _HIGHEST_POWER:
                inner = self._compiled(base)
                return lambda values: _power(_as_tensor(inner(values)), n)
            case ast.BinOp(a, op, b) if type(op) in _ARITHMETIC and (
                self._functions or not isinstance(op, ast.Div)
            ):
                self.has_poles |= isinstance(op, ast.Div)
                left, right = self._compiled(a), self._compiled(b)
                return lambda values: _combined(type(op), left(values), right(values))
            case ast.Call(ast.Name(name), [argument], []) if self._functions and name in _FUNCTIONS:
                self.has_poles |= name == "log"
                inner = self._compiled(argument)
                return lambda values: getattr(_as_tensor(inner(values)), name)()
        raise tl.InputError(f"'{text.replace('**', '^')}' is not allowed in it")


def _as_tensor(value: Any) -> tl.Tensor:
    if not isinstance(value, Fraction):
        return tl.tensor(value)
    nearest = BINARY32.nearest(value)
    return tl.tensor(nearest) if nearest == value else times(tl.tensor(1.0), value)


def _combined(op: type, left: Any, right: Any) -> tl.Tensor:
    if op is ast.Mult and isinstance(left, Fraction):
        left, right = right, left
    if op is ast.Mult and isinstance(right, Fraction):
        return times(_as_tensor(left), right)
    result: tl.Tensor = _ARITHMETIC[op](_as_tensor(left), _as_tensor(right))
    return result


def _power(base: tl.Tensor, exponent: int) -> tl.Tensor:
    if exponent < 2:
        return base if exponent else tl.tensor(1.0)
    half = _power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half
