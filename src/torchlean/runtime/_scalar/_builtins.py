"""The functions that a scalar function may call, other than those written in Python."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from torchlean.backends._generated._kernel import HOST_ONLY, Unsupported
from torchlean.floats import _division
from torchlean.runtime._scalar._numbers import Unknown, Writer, computed, kind_of


def _numpy(op: str, function: np.ufunc, writer: Writer, *operands: Any) -> Unknown:
    kind = type(computed(function, *(kind_of(item)(1) for item in operands)))
    return writer.apply(op, kind, *operands)


def _converted(kind: type, writer: Writer, value: Unknown) -> Unknown:
    return writer.apply("cast", kind, value)


def _libm(op: str, writer: Writer, *operands: Any) -> Unknown:
    return writer.finite(writer.apply(op, float, *operands))


def _sqrt(writer: Writer, value: Unknown) -> Unknown:
    writer.require(writer.negation(writer.compare("<", value, 0)))
    return writer.apply("sqrt", float, value)


def _floor(writer: Writer, value: Unknown) -> Unknown:
    return writer.integer(writer.apply("floor", float, value))


def _truncated(writer: Writer, value: Unknown) -> Unknown:
    magnitude = writer.apply("floor", float, writer.apply("abs", float, value))
    return writer.integer(writer.apply("copysign", float, magnitude, value))


def _is_nan(truth: type, writer: Writer, value: Unknown) -> Unknown:
    return Unknown(truth, writer.compare("!=", value, value).variable)


def _ceil(writer: Writer, value: Unknown) -> Unknown:
    return writer.unary("neg", _floor(writer, writer.apply("neg", float, value)))


_INSTRUCTIONS: dict[Any, tuple[int, Callable[..., Unknown]]] = {
    abs: (1, lambda writer, value: writer.unary("abs", value)),
    bool: (1, lambda writer, value: Unknown(bool, writer.truth(value).variable)),
    int: (1, _truncated),
    **{kind: (1, partial(_converted, kind)) for kind in (float, np.float32, np.float64)},
    **{
        getattr(np, op): (1, partial(_numpy, op, getattr(np, op)))
        for op in ("abs", "sqrt", "floor")
    },
    **{getattr(np, op): (2, partial(_numpy, op, getattr(np, op))) for op in ("fmod", "copysign")},
    **{getattr(math, op): (1 + (op == "pow"), partial(_libm, op)) for op in HOST_ONLY},
    math.sqrt: (1, _sqrt),
    math.floor: (1, _floor),
    math.ceil: (1, _ceil),
    math.fabs: (1, lambda writer, value: writer.apply("abs", float, value)),
    math.copysign: (2, lambda writer, *operands: writer.apply("copysign", float, *operands)),
    math.isnan: (1, partial(_is_nan, bool)),
    np.isnan: (1, partial(_is_nan, np.bool_)),
}


def is_builtin(function: Any) -> bool:
    return any(function is known for known in _INSTRUCTIONS)


def call_builtin(writer: Writer, function: Any, arguments: list[Any]) -> Unknown:
    arity, write = _INSTRUCTIONS[function]
    if len(arguments) != arity:
        raise Unsupported(f"{function.__name__} with {len(arguments)} arguments")
    return write(writer, *arguments)


# What follows is translated as a user's code is.


def _min(*items: Any) -> Any:
    items = items[0] if len(items) == 1 else items
    least = items[0]
    for item in items:
        if item < least:
            least = item
    return least


def _max(*items: Any) -> Any:
    items = items[0] if len(items) == 1 else items
    most = items[0]
    for item in items:
        if item > most:
            most = item
    return most


def floored(recipe: Callable[..., Any], kind: type, is_python: bool, a: Any, b: Any) -> Any:
    held = np.float64 if is_python else kind
    if is_python and b == 0:
        raise ZeroDivisionError
    return kind(recipe(np, held(a), held(b)))


def bottom_up(step: Callable[..., Any], base: int, count: int) -> Any:
    """A recurrence as a loop. `step(k, previous)` is its body, given the value at k − 1."""
    value = step(base)
    for k in range(base + 1, count + 1):
        value = step(k, value)
    return value


IN_PYTHON = {min: _min, max: _max}
FLOORED = {"%": _division.remainder, "//": _division.floor_divide}
OWN_MODULES = (__name__, _division.__name__)
