"""Inverse and hyperbolic functions, each in a form that does not cancel."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._curve import Curve, ErrorBudget
from torchlean.ops._curved import Activation
from torchlean.ops._op import Attributes, Use
from torchlean.ops._value import V

_BUDGET = ErrorBudget(16 * BINARY32.roundoff)
_HUGE = 2.0**60  # 1 is nothing beside it, and its square is still a float32
_NEWTON_STEPS = 3  # each cubes the error, which starts at 0.08


class Log1p(Activation):
    name = aten = "log1p"
    curve = Curve(np.log1p, lambda x: 1 / (1 + x), _BUDGET, convex=False, domain="above -1")

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        rounded = 1 + x
        # The ratio makes up for what the sum rounded away.
        return x.where((rounded == 1) | (x == math.inf), rounded.log() * (x / (rounded - 1)))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent / (1 + use.operands[0])


class Expm1(Activation):
    name = aten = "expm1"
    curve = Curve(np.expm1, np.exp, _BUDGET)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        half = (x.clamp(-1, 1) / 2).tanh()
        return (2 * half / (1 - half)).where(x.abs() < 0.5, x.exp() - 1)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[0].exp()


def _half_exp(x: V) -> V:
    """It overflows no sooner than its value does."""
    root = (x / 2).exp()
    return root / 2 * root


class Sinh(Activation):
    name, onnx, aten = "sinh", "Sinh", "sinh"
    curve = Curve(np.sinh, np.cosh, _BUDGET, bends=(0,), convex=False)

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return x.tanh() * x._op("cosh")

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[0]._op("cosh")


class Cosh(Activation):
    name, onnx, aten = "cosh", "Cosh", "cosh"
    curve = Curve(np.cosh, np.sinh, _BUDGET, turns=(0,))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        larger = _half_exp(operands[0].abs())
        return larger + 0.25 / larger

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent * use.operands[0]._op("sinh")


class Atan(Activation):
    name, onnx, aten = "atan", "Atan", "atan"
    curve = Curve(np.arctan, lambda x: 1 / (1 + x * x), _BUDGET, bends=(0,))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x = operands[0].clamp(-_HUGE, _HUGE)
        angle = x / (1 + x.abs()) * (math.pi / 2)
        for _ in range(_NEWTON_STEPS):
            sine, cosine = angle.sin(), angle.cos()
            angle = angle - (sine - x * cosine) / (cosine + x * sine)  # tan(angle − atan x)
        return angle

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent / (1 + use.operands[0].square())


def _other_leg(x: V) -> V:
    return ((1 - x) * (1 + x)).sqrt()


def _arc_slope(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(np.abs((1 - x) * (1 + x))))


class Asin(Activation):
    name, onnx, aten = "asin", "Asin", "asin"
    curve = Curve(np.arcsin, _arc_slope, _BUDGET, bends=(0,), convex=False, domain="from -1 to 1")

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return (x / _other_leg(x))._op("atan")

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent / _other_leg(use.operands[0])


class Acos(Activation):
    name, onnx, aten = "acos", "Acos", "acos"
    curve = Curve(np.arccos, lambda x: -_arc_slope(x), _BUDGET, bends=(0,), domain="from -1 to 1")

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return 2 * ((1 - x) / (1 + x)).sqrt()._op("atan")

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return -cotangent / _other_leg(use.operands[0])


def _or_of_double(x: V, moderate: V) -> V:
    """Where x is huge, both of the functions below are log 2x."""
    return (x.log() + math.log(2)).where(x > _HUGE, moderate)


class Asinh(Activation):
    name, onnx, aten = "asinh", "Asinh", "asinh"
    curve = Curve(np.arcsinh, lambda x: 1 / np.hypot(1, x), _BUDGET, bends=(0,))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        size, square = x.abs(), x * x
        found = _or_of_double(size, (size + square / (1 + (1 + square).sqrt()))._op("log1p"))
        return (-found).where(x < 0, found)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent / (1 + use.operands[0].square()).sqrt()


class Acosh(Activation):
    name, onnx, aten = "acosh", "Acosh", "acosh"
    curve = Curve(np.arccosh, _arc_slope, _BUDGET, convex=False, domain="from 1")

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return _or_of_double(x, (x - 1 + (x - 1).sqrt() * (x + 1).sqrt())._op("log1p"))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (x,) = use.operands
        return cotangent / ((x - 1) * (x + 1)).sqrt()


class Atanh(Activation):
    name, onnx, aten = "atanh", "Atanh", "atanh"
    curve = Curve(
        np.arctanh,
        lambda x: 1 / ((1 - x) * (1 + x)),
        _BUDGET,
        bends=(0,),
        convex=False,
        domain="between -1 and 1",
    )

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        return (x._op("log1p") - (-x)._op("log1p")) / 2

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        (x,) = use.operands
        return cotangent / ((1 - x) * (1 + x))
