"""IEEE 754 in integer arithmetic, for any binary format."""

from torchlean.floats._float import (
    Float,
    bfloat16,
    binary,
    binary16,
    binary32,
    binary64,
    binary128,
)
from torchlean.floats._interval import Interval
from torchlean.floats._operations import (
    add,
    compare,
    convert,
    cos,
    divide,
    exp,
    fma,
    log,
    multiply,
    round_to_integral,
    sin,
    sqrt,
    subtract,
    tanh,
)
from torchlean.floats._rounding import Flags

__all__ = [
    "Flags",
    "Float",
    "Interval",
    "add",
    "bfloat16",
    "binary",
    "binary16",
    "binary32",
    "binary64",
    "binary128",
    "compare",
    "convert",
    "cos",
    "divide",
    "exp",
    "fma",
    "log",
    "multiply",
    "round_to_integral",
    "sin",
    "sqrt",
    "subtract",
    "tanh",
]
