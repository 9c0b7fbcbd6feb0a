"""Where the rule of each kind of op is. A module is loaded when a graph first needs it."""

import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias, cast

import numpy as np

from torchlean._types import Shape
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.relaxation._flow import Flow
from torchlean.relaxation._rule import Rule

_RULES = {
    Kind.LAYOUT: "_sums:layout",
    Kind.GATHER: "_sums:gather",
    Kind.SIGNED_SUM: "_sums:signed_sum",
    Kind.SUMMATION: "_sums:summation",
    Kind.PRODUCT: "_products:product",
    Kind.QUOTIENT: "_products:quotient",
    Kind.MATRIX_PRODUCT: "_products:matrix_product",
    Kind.SCALED_MATRIX_PRODUCT: "_products:scaled_matrix_product",
    Kind.CONVOLUTION: "_convolution:convolution",
    Kind.TRANSPOSED_CONVOLUTION: "_convolution:convolution",
    Kind.WINDOW_MEAN: "_convolution:window_mean",
    Kind.FIXED_NORM: "_norms:fixed_norm",
    Kind.RELU: "_relu:relu",
    Kind.GATE: "_gate:gate",
    Kind.CURVE: "_smooth:on_a_curve",
}
_STAGES = {
    Kind.MAGNITUDE: "_choices:magnitude",
    Kind.LARGER: "_choices:maximum",
    Kind.SMALLER: "_choices:minimum",
    Kind.LARGEST: "_choices:largest",
    Kind.WINDOW_LARGEST: "_choices:window_largest",
    Kind.LESS: "_choices:less",
    Kind.AT_MOST: "_choices:at_most",
    Kind.EQUAL: "_choices:equal",
    Kind.CHOICE: "_choices:choice",
    Kind.CAST: "_choices:converted",
    Kind.FLOOR: "_steps:floor",
    Kind.NEAREST: "_steps:nearest",
    Kind.FLOOR_QUOTIENT: "_steps:floor_quotient",
    Kind.REMAINDER: "_steps:remainder",
    Kind.POSITION_OF_LARGEST: "_steps:position_of_largest",
    Kind.TOP_K: "_steps:top_k",
    Kind.BFLOAT16: "_notes:unchanged",
    Kind.QUANTIZE: "_quantized:quantized",
    Kind.DEQUANTIZE: "_quantized:dequantized",
    Kind.QUOTIENT: "_functions:divided",
    Kind.POWER: "_functions:raised",
    Kind.LEAKY_RELU: "_functions:leaky_relu",
    Kind.PARAMETRIC_RELU: "_functions:parametric_relu",
    Kind.ELU: "_functions:elu",
    Kind.SOFTMAX: "_softmax:softmax",
    Kind.LOG_SOFTMAX: "_softmax:log_softmax",
    Kind.LOG_SUM_EXP: "_norms:log_sum_exp",
    Kind.FIXED_NORM: "_norms:by_computed_statistics",
    Kind.NORM: "_norms:norm",
    Kind.INTERPOLATION: "_interpolation:interpolation",
    Kind.KERNEL_ERROR: "_notes:kernel_error",
    Kind.CEILING: "_notes:ceiling",
    Kind.UNCOVERED: "_notes:uncovered",
    Kind.SAME_IF_FINITE: "_notes:unchanged",
}

RuleMaker: TypeAlias = Callable[[Op, Sequence[Operand], Attributes, Shape, np.dtype], Rule]
"""The rule computes in that type, which the float constants have. It raises InputError if this mix
of constant and computed operands cannot be bounded."""


def rule_maker(op: Op) -> RuleMaker | None:
    """For an op that is one step."""
    return _loaded(_RULES[op.bounded_as]) if op.bounded_as in _RULES else None


def stages(op: Op, operands: Sequence[Flow], dtype: np.dtype) -> Callable[..., Flow] | None:
    """For an op that is the steps of its real meaning, and then one envelope for all of them.

    The function takes the operands, and the attributes by name.
    """
    kind, computed = op.bounded_as, [operand.constant is None for operand in operands]
    integers = [operand for operand in operands if np.dtype(operand.dtype).kind in "iu"]
    if kind in (Kind.QUANTIZE, Kind.DEQUANTIZE):
        return _loaded(_STAGES[kind])
    if dtype.kind in "iu" or any(kind is Kind.CAST or x.constant is None for x in integers):
        return partial(_loaded("_steps:on_integers"), op)
    if kind in (Kind.CONVOLUTION, Kind.TRANSPOSED_CONVOLUTION) and computed[1]:
        return partial(_loaded("_computed_weights:convolved"), op)
    is_one_step = kind in _RULES and not any(computed[1:])
    return _loaded(_STAGES[kind]) if kind in _STAGES and not is_one_step else None


@cache
def _loaded(place: str) -> Callable[..., Any]:
    return cast(Callable[..., Any], pkgutil.resolve_name(f"{__package__}.{place}"))
