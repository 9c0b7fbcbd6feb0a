"""Elementwise kernels."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchlean.backends._aten._calls import Pending, Rule, Site
from torchlean.backends._aten._device import TORCH_TYPES
from torchlean.ops._random import MIX_ROUNDS
from torchlean.storage._scalars import is_discrete, kind

aten: Any = torch.ops.aten


def fused(rule: Rule) -> Rule:
    """For real floats with elements. Anything else goes by the op's definition."""

    def checked(site: Site, *operands: Pending) -> Pending | None:
        usable = kind(site.dtype) == "f" and all(operand.numel() for operand in operands)
        return rule(site, *operands) if usable and 0 not in site.shape else None

    return checked


def elementwise(function: Callable[..., Tensor]) -> Rule:
    """`function` takes `out`. The first full-sized operand decides the result's strides."""

    def into(position: int) -> Callable[..., Tensor]:
        return lambda *operands: function(*operands, out=operands[position])

    def rule(site: Site, *operands: Pending) -> Pending:
        if kind(site.dtype) == "c":  # in place, PyTorch takes a loop that rounds differently
            return site.call(function, *operands)
        first = next((at for at, item in enumerate(operands) if item.shape), 0)
        return site.call(function, *operands, in_place={first: into(first)})

    return rule


def _dividing(function: Callable[..., Tensor]) -> Rule:
    """An integer divided by zero gives zero, as in NumPy."""

    def guarded(top: Tensor, bottom: Tensor) -> Tensor:
        zero = bottom == 0
        return function(top, bottom.masked_fill(zero, 1)).masked_fill_(zero, 0)

    return lambda site, *pair: site.call(guarded if is_discrete(site.dtype) else function, *pair)


def _cast(site: Site, x: Pending) -> Pending:
    source = x if kind(site.dtype) == "c" else x.real
    if source.dtype == site.dtype:
        return source
    return site.call(Tensor.to, source, TORCH_TYPES[site.dtype])


def _complex(site: Site, *parts: Pending) -> Pending:
    """Halves make a complex64."""
    return site.call(torch.complex, *(part.to(np.finfo(site.dtype).dtype) for part in parts))


def _relu(x: Tensor, out: Tensor | None = None) -> Tensor:
    return torch.relu(x) if out is None else torch.relu_(x)


def _relu_backward(cotangent: Tensor, result: Tensor, out: Tensor | None = None) -> Any:
    if out is None:
        return aten.threshold_backward.default(cotangent, result, 0)
    return aten.threshold_backward.grad_input(cotangent, result, 0, grad_input=out)


def _with_approximation(function: Callable[..., Tensor]) -> Rule:
    def run(approximate: str, *operands: Tensor) -> Tensor:
        return function(*operands, approximate=approximate)

    return fused(lambda site, *operands: site.call(run, site["approximate"], *operands))


def _uniform(key: Tensor, shape: tuple[int, ...]) -> Tensor:
    """In int32, whose products wrap as those of the reference's uint32 do."""
    words = torch.arange(math.prod(shape), dtype=torch.int32, device=key.device)
    words = _mix(_mix(words).add_(key.to(torch.int32)))
    words = _mix(words.bitwise_xor_((key >> 32).to(torch.int32)))
    return _shifted(words, 8).to(torch.float32).mul_(2.0**-24).reshape(shape)


def _mix(words: Tensor) -> Tensor:
    for shift, factor in MIX_ROUNDS:
        words.bitwise_xor_(_shifted(words, shift))
        if factor != 1:
            words.mul_((factor + 2**31) % 2**32 - 2**31)
    return words


def _shifted(words: Tensor, places: int) -> Tensor:
    return (words >> places).bitwise_and_(2 ** (32 - places) - 1)


_SAME_NAME = (
    *("sub", "neg", "mul", "div", "pow", "floor", "abs", "sqrt"),
    *("exp", "log", "sin", "cos", "tanh", "erf", "less", "less_equal"),
)

RULES: dict[str, Rule] = {
    **{name: elementwise(getattr(torch, name)) for name in _SAME_NAME},
    **{
        name: fused(elementwise(getattr(torch, name))) for name in ("sigmoid", "maximum", "minimum")
    },
    "equal": elementwise(torch.eq),
    "shift_left": elementwise(torch.bitwise_left_shift),
    "shift_right": elementwise(torch.bitwise_right_shift),
    "floor_divide": _dividing(torch.floor_divide),
    "remainder": _dividing(torch.remainder),
    "where": lambda site, *operands: site.call(torch.where, *operands),
    "cast": _cast,
    "complex": _complex,
    "reinterpret": lambda site, x: site.view(Tensor.view, x, TORCH_TYPES[site.dtype], dense=True),
    "conj": lambda site, x: site.view(torch.conj_physical, x),
    "real": lambda site, x: site.view(torch.real, x),
    "imag": lambda site, x: site.view(torch.imag, x),
    "relu": elementwise(_relu),
    "relu_backward": fused(elementwise(_relu_backward)),
    # Beyond 40, log(1 + eˣ) rounds to x in float64 too.
    "softplus": fused(lambda site, x: site.call(torch.nn.functional.softplus, x, 1, 40)),
    "gelu": _with_approximation(torch.nn.functional.gelu),
    "gelu_backward": _with_approximation(aten.gelu_backward.default),
    "uniform": lambda site, key: site.call(_uniform, key, site.shape),
}
