"""Reading ONNX's further elementwise ops, in the steps that runtimes take."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Call
from torchlean.formats._onnx_further import reads
from torchlean.formats._onnx_ops import COMMON_READERS, operands_of
from torchlean.formats._onnx_proto import type_code
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol
from torchlean.ops._shapes import broadcast
from torchlean.ops._value import concatenate


def _unary(name: str, function: Callable[..., Symbol], **defaults: float) -> None:
    def read(call: Call) -> int:
        numbers = (call.number(key, value) for key, value in defaults.items())
        return function(call.symbol(), *numbers).index

    reads(name)(read)


def _positive(alpha: float) -> float:
    if not 0 < alpha < math.inf:
        raise InputError("an alpha that is not positive is not supported")
    return alpha


def hard_sigmoid(x: Symbol, alpha: float, beta: float) -> Symbol:
    return (x * alpha + beta).clamp(0, 1)


def _celu(x: Symbol, alpha: float) -> Symbol:
    if _positive(alpha) == 1:
        return x._op("elu", alpha=1.0)
    return (x / alpha)._op("elu", alpha=1.0) * alpha


def _shrink(x: Symbol, limit: float, bias: float) -> Symbol:
    return (x + bias).where(x < -limit, (x - bias).where(x > limit, 0)).to(x.dtype)


def swish(x: Symbol, alpha: float) -> Symbol:
    return x * (x if alpha == 1 else x * alpha).sigmoid()


_unary("Ceil", recipes.rounded_up)
_unary("Celu", _celu, alpha=1)
_unary("Expm1", lambda x: x._op("expm1"))
_unary("HardSigmoid", hard_sigmoid, alpha=0.2, beta=0.5)
_unary("HardSwish", lambda x: x * hard_sigmoid(x, 1 / 6, 0.5))
_unary("IsNaN", recipes.is_nan)
_unary("Log1p", lambda x: x._op("log1p"))
_unary("Mish", lambda x: x * x._op("softplus").tanh())
_unary(
    "Selu",
    lambda x, alpha, gamma: x._op("elu", alpha=_positive(alpha)) * gamma,
    alpha=1.67326319217681884765625,
    gamma=1.05070102214813232421875,
)
_unary("Shrink", _shrink, lambd=0.5, bias=0)
_unary("Softsign", lambda x: x / (1 + abs(x)))
_unary("Swish", swish, alpha=1)
_unary("Tan", recipes.tangent)
_unary("ThresholdedRelu", lambda x, alpha: x.where(x > alpha, 0), alpha=1)


@reads("IsInf", widens=False)
def _is_infinite(call: Call) -> int:
    """Without an infinite constant, with which it could not be bounded."""
    x = call.symbol()
    largest, wanted = float(np.finfo(call.dtype()).max), call.attributes.get
    above, below = x > largest, x < -largest
    found = (above & bool(wanted("detect_positive", 1))) | (
        below & bool(wanted("detect_negative", 1))
    )
    return found.index


def read_prelu(call: Call) -> int:
    x, slopes = call.symbol(), call.symbol(1)
    if call.opset < 7 and slopes.ndim == 1 and x.ndim > 1:  # then, one for each channel
        slopes = slopes.reshape(-1, *[1] * (x.ndim - 2))
    if broadcast(x.shape, slopes.shape) != x.shape:
        raise InputError(f"slopes of shape {list(slopes.shape)} do not fit {list(x.shape)}")
    return x._op("prelu", slopes).index


def read_mod(call: Call) -> int:
    a, b = operands_of(call, 2)
    magnitudes = all(call.builder.nodes[index].op == "abs" for index in (a, b))
    if call.attributes.get("fmod") and not magnitudes:
        return recipes.truncated_remainder(call.symbol(), call.symbol(1)).index
    return call.emit("remainder", a, b)


def read_pow(call: Call) -> int:
    base, exponent = operands_of(call, 2)
    if call.dtype() == call.dtype(1):
        return call.emit("pow", base, exponent)
    wide = call.dtype() if call.dtype().kind == "f" else np.dtype(float)
    converted = (cast(call, at, wide) for at in (0, 1))
    return Symbol(call.builder, call.emit("pow", *converted)).to(call.dtype()).index


def cast(call: Call, position: int, dtype: np.dtype) -> int:
    conversion = replace(
        call, inputs=[call.input(position)], attributes={"to": type_code(dtype.name)}
    )
    converted = COMMON_READERS["Cast"](conversion)
    assert isinstance(converted, int)
    return converted


@reads("CastLike", widens=False)
def _cast_like(call: Call) -> int:
    return cast(call, 0, call.dtype(1))


@reads("Xor")
def _xor(call: Call) -> int:
    a, b = (Symbol(call.builder, index) for index in operands_of(call, 2))
    return ((a | b) & ~(a & b)).index


def summed(terms: list[Symbol]) -> Symbol:
    """In any order."""
    if len(terms) < 3:
        return reduce(Symbol.__add__, terms)
    return _stacked(terms)._reduced("sum", 0, False)


def _stacked(terms: list[Symbol]) -> Symbol:
    shape = broadcast(*(term.shape for term in terms))
    return concatenate([term.expand(shape).unsqueeze(0) for term in terms])


reads("Sum")(lambda call: summed(call.symbols()).index)
reads("Mean")(lambda call: _stacked(call.symbols()).mean(0).index)
