"""The primitives that have a curve."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._composite import Concrete
from torchlean.ops._curve import Curve, ErrorBudget, logistic_slope, special
from torchlean.ops._curved import OnACurve
from torchlean.ops._formulas import erf_formula, exp_formula, log_formula, tanh_formula
from torchlean.ops._op import Attributes, Use, continuous_type
from torchlean.ops._pointwise import Pointwise, widely
from torchlean.ops._signature import CONTINUOUS, FLOATS
from torchlean.ops._value import V
from torchlean.storage._scalars import FLOAT32, DType, same_type

_U = BINARY32.roundoff
_WAVE = ErrorBudget(8 * _U, 2 * _U)
_QUARTERS = (math.pi / 2, 3 * math.pi / 2)


class Elementary(OnACurve, Pointwise):
    formula: ClassVar[Any] = None
    """What defines it in float32, if not `function`."""
    takes = CONTINUOUS

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return continuous_type(dtypes)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V | None:
        (x,), formula = operands, type(self).formula
        return formula(x) if formula and same_type(x.dtype, FLOAT32) else None

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        expanded = self.expand([Concrete(operands[0])], attributes)
        return super().evaluate(operands, attributes) if expanded is None else expanded.array


class Exp(Elementary):
    name, onnx, aten = "exp", "Exp", "exp"
    function, formula = widely(np.exp), exp_formula
    curve = Curve(np.exp, np.exp, ErrorBudget(8 * _U))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.result


class Log(Elementary):
    name, onnx, aten = "log", "Log", "log"
    function, formula = widely(np.log), log_formula
    curve = Curve(np.log, np.reciprocal, ErrorBudget(8 * _U), convex=False, domain="positive")

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent / use.operands[0]


class Sqrt(Elementary):
    name, onnx, aten = "sqrt", "Sqrt", "sqrt"
    function = np.sqrt
    curve = Curve(
        np.sqrt,
        lambda x: 0.5 / np.sqrt(x),
        ErrorBudget(2 * _U, 0),
        convex=False,
        domain="not negative",
    )

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent / (2 * use.result)


class Tanh(Elementary):
    name, onnx, aten = "tanh", "Tanh", "tanh"
    function, formula = widely(np.tanh), tanh_formula
    curve = Curve(np.tanh, lambda x: 4 * logistic_slope(2 * x), _WAVE, bends=(0,))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * (1 - use.result * use.result)


def _erf(x: Array) -> Any:
    if x.size and hasattr(x.flat[0], "erf"):  # as NumPy does for its own functions
        return np.frompyfunc(lambda item: item.erf(), 1, 1)(x)
    return special("erf", x)


class Erf(Elementary):
    name, onnx, aten = "erf", "Erf", "erf"
    function, formula, takes = widely(_erf), erf_formula, FLOATS
    curve = Curve(
        partial(special, "erf"),
        lambda x: np.exp(-x * x) * (2 / math.sqrt(math.pi)),
        ErrorBudget(4 * _U, 8 * _U),
        bends=(0,),
    )

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (x,) = use.operands
        slope: float = 2 / math.pi**0.5
        return cotangent * (-x * x).exp() * slope


class Sin(Elementary):
    name, onnx, aten = "sin", "Sin", "sin"
    function = widely(np.sin)
    curve = Curve(np.sin, np.cos, _WAVE, _QUARTERS, (0, math.pi), math.tau)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[0].cos()


class Cos(Elementary):
    name, onnx, aten = "cos", "Cos", "cos"
    function = widely(np.cos)
    curve = Curve(
        np.cos, lambda x: -np.sin(x), _WAVE, (0, math.pi), _QUARTERS, math.tau, convex=False
    )

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return -cotangent * use.operands[0].sin()
