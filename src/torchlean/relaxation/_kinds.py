"""Where the rule of each kind of op is. A module is loaded when a graph first needs it."""

import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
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
    Kind.QUOTIENT: "_functions:divided",
    Kind.POWER: "_functions:raised",
    Kind.LEAKY_RELU: "_functions:leaky_relu",
    Kind.ELU: "_functions:elu",
    Kind.SOFTMAX: "_softmax:softmax",
    Kind.LOG_SOFTMAX: "_softmax:log_softmax",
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


def stages(op: Op, operands: Sequence[Flow]) -> Callable[..., Flow] | None:
    """For an op that is the steps of its real meaning, and then one envelope for all of them.

    The function takes the operands, and the attributes by name.
    """
    only_scales = op.bounded_as is Kind.QUOTIENT and operands[1].constant is not None
    return _loaded(_STAGES[op.bounded_as]) if op.bounded_as in _STAGES and not only_scales else None


@cache
def _loaded(place: str) -> Callable[..., Any]:
    return cast(Callable[..., Any], pkgutil.resolve_name(f"{__package__}.{place}"))
