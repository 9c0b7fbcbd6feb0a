"""How PyTorch's CPU kernels round, where one of them becomes several of our nodes.

docs/guarantees.md derives each figure.
"""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from torchlean.floats._rounding import BINARY32
from torchlean.ops._recipes import compounded, noted
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import FLOAT32

_SAME_STEPS = (
    "_chunk_cat _euclidean_dist _prelu_kernel _reshape_alias _unsafe_index addcdiv addcmul addr "
    "alias_copy aminmax baddbmm block_diag channel_shuffle clamp_max clamp_min deg2rad diag_embed "
    "expand_copy fill glu hardshrink hardsigmoid hardswish huber_loss im2col lerp linalg_cross "
    "logit mish mse_loss nansum pixel_shuffle pixel_unshuffle rad2deg reflection_pad1d "
    "reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d rot90 "
    "sgn sinc smooth_l1_loss softshrink split_with_sizes_copy squeeze_copy t_copy take threshold "
    "transpose_copy unsafe_split unsafe_split_with_sizes unsqueeze_copy vdot zero"
)
SAME_STEPS = frozenset(_SAME_STEPS.split())
"""Kernels that stay within the envelopes of PyTorch's own decomposition of them. Each is tested."""

_LARGEST_EXPONENT = math.floor(math.log(BINARY32.largest))


def has_same_steps(name: str, options: Mapping[str, Any]) -> bool:
    """A kernel applies `alpha` inside its sum, and a decomposition afterwards."""
    return name in SAME_STEPS and options.get("alpha", 1) == 1


def interpolation(result: Tensor, x: Tensor) -> Tensor:
    """It computes its coordinates in float32, and may mix all the axes at once."""
    lengths = x.shape[2:]
    roundings = sum(8 * (length + 2) for length in lengths)
    return noted(result, x, rank=len(lengths), roundings=roundings, constants=2 * len(lengths))


def window_mean(result: Tensor, x: Tensor, rank: int) -> Tensor:
    """It adds up each whole window, where our nodes take one axis after another."""
    pairs = zip(x.shape[-rank:], result.shape[-rank:], strict=True)
    terms = math.prod(min(length // count + 2, length) for length, count in pairs)
    return noted(result, x, rank=rank, roundings=compounded(terms + rank))


def power(result: Tensor, exponent: Any) -> Tensor:
    """Some elements get the exponent as a float64, which moves y by u·|y ln y| at most."""
    is_number = isinstance(exponent, int | float) and math.isfinite(exponent)
    if not is_number or BINARY32.nearest(Fraction(exponent)) == exponent:
        return result
    return noted(result, result, rank=0, roundings=104)


def softplus(result: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    """Up to the threshold, it takes the exponential."""
    if threshold <= _LARGEST_EXPONENT or result.dtype != FLOAT32:
        return result
    return result._op("note_ceiling", x, limit=_LARGEST_EXPONENT / beta)


def gate_part(part: Tensor, x: Tensor, weight: Tensor, terms: int) -> Tensor:
    """One of an LSTM's two products, whose `terms` in all are added up as one sum."""
    return noted(part, x, weight, rank=2, roundings=compounded(terms) * x.shape[-1])


def gate_bias(part: Tensor, bias: Tensor | None, terms: int) -> Tensor:
    return part if bias is None else noted(part, bias, rank=0, roundings=compounded(terms))
