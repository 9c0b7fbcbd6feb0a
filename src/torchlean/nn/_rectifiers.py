"""The relatives of ReLU. Tensors are values, so `inplace` is accepted and changes nothing."""

import math
from typing import Any

from torchlean.nn._activations import softplus
from torchlean.nn._checks import require, require_counts, require_positive
from torchlean.nn._draws import filled
from torchlean.nn._module import Module
from torchlean.ops._shapes import normal_axis
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor

# The fixed point of Klambauer et al., "Self-normalizing neural networks", 2017.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _finite(owner: object, name: str, value: float) -> float:
    require(owner, math.isfinite(value), f"{name} must be finite, not {value}")
    return float(value)


def relu(input: Any, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return tensor(input).relu()


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x, times `negative_slope` below 0."""
    alpha = _finite("leaky_relu", "negative_slope", negative_slope)
    return tensor(input)._floating()._op("leaky_relu", alpha=alpha)


def prelu(input: Any, weight: Any) -> Tensor:
    """x, times a slope below 0: one for all, or one for each channel along axis 1."""
    x, slopes = tensor(input)._floating()._unified(weight)
    channels = x.shape[1] if x.ndim > 1 else 1
    problem = f"{slopes.numel()} slopes do not fit the channels of shape {list(x.shape)}"
    require("prelu", slopes.numel() in (1, channels), problem)
    slopes = slopes.reshape((-1, *[1] * (x.ndim - 2)) if x.ndim else ())
    return x._op("prelu", slopes)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x, or alpha·(exp(x) − 1) below 0."""
    return tensor(input)._floating()._op("elu", alpha=_finite("elu", "alpha", alpha))


def celu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """alpha·elu(x / alpha)."""
    require_positive("celu", alpha=alpha)
    return elu(input) if alpha == 1 else elu(tensor(input) / alpha) * alpha


def selu(input: Any, inplace: bool = False) -> Tensor:
    """An ELU, scaled so that it keeps mean 0 and variance 1."""
    return elu(input, _SELU_ALPHA) * _SELU_SCALE


def hardtanh(
    input: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """x, held between two limits."""
    require("hardtanh", min_val <= max_val, f"min_val {min_val} is above max_val {max_val}")
    return tensor(input).clamp(min_val, max_val)


def relu6(input: Any, inplace: bool = False) -> Tensor:
    """min(max(x, 0), 6)."""
    return relu(input).clamp(max=6)


def hardsigmoid(input: Any, inplace: bool = False) -> Tensor:
    """relu6(x + 3) / 6."""
    return relu6(tensor(input) + 3) / 6


def hardswish(input: Any, inplace: bool = False) -> Tensor:
    """x·hardsigmoid(x)."""
    return tensor(input) * hardsigmoid(input)


def mish(input: Any, inplace: bool = False) -> Tensor:
    """x·tanh(softplus(x))."""
    return tensor(input) * softplus(input).tanh()


def softsign(input: Any) -> Tensor:
    """x / (1 + |x|)."""
    x = tensor(input)
    return x / (1 + x.abs())


def logsigmoid(input: Any) -> Tensor:
    """log(sigmoid(x)), without underflow."""
    return -softplus(-tensor(input))


def glu(input: Any, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    x = tensor(input)
    size = x.shape[normal_axis(dim, x.ndim)]
    require("glu", size % 2 == 0, f"axis {dim} of shape {list(x.shape)} has no two equal halves")
    value, gate = x.split([size // 2] * 2, dim)
    return value * gate.sigmoid()


class _WithoutSettings(Module):
    def __init__(self, inplace: bool = False) -> None:
        pass


class LeakyReLU(Module):
    """x, times `negative_slope` below 0."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = _finite(self, "negative_slope", negative_slope)

    def forward(self, input: Tensor) -> Tensor:
        return leaky_relu(input, self.negative_slope)


class PReLU(Module):
    """x, times a trained slope below 0: one for all, or one for each channel along axis 1."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        require_counts(self, num_parameters=num_parameters)
        self.num_parameters = num_parameters
        self.weight = filled((num_parameters,), _finite(self, "init", init))

    def forward(self, input: Tensor) -> Tensor:
        return prelu(input, self.weight)


class ELU(Module):
    """x, or alpha·(exp(x) − 1) below 0."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = _finite(self, "alpha", alpha)

    def forward(self, input: Tensor) -> Tensor:
        return elu(input, self.alpha)


class CELU(Module):
    """alpha·elu(x / alpha)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        require_positive(self, alpha=alpha)
        self.alpha = alpha

    def forward(self, input: Tensor) -> Tensor:
        return celu(input, self.alpha)


class SELU(_WithoutSettings):
    """An ELU, scaled so that it keeps mean 0 and variance 1."""

    def forward(self, input: Tensor) -> Tensor:
        return selu(input)


class Hardtanh(Module):
    """x, held between two limits."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        require(self, min_val <= max_val, f"min_val {min_val} is above max_val {max_val}")
        self.min_val, self.max_val = min_val, max_val

    def forward(self, input: Tensor) -> Tensor:
        return hardtanh(input, self.min_val, self.max_val)


class ReLU6(_WithoutSettings):
    """min(max(x, 0), 6)."""

    def forward(self, input: Tensor) -> Tensor:
        return relu6(input)


class Hardsigmoid(_WithoutSettings):
    """relu6(x + 3) / 6."""

    def forward(self, input: Tensor) -> Tensor:
        return hardsigmoid(input)


class Hardswish(_WithoutSettings):
    """x·hardsigmoid(x)."""

    def forward(self, input: Tensor) -> Tensor:
        return hardswish(input)


class Mish(_WithoutSettings):
    """x·tanh(softplus(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return mish(input)


class Softsign(Module):
    """x / (1 + |x|)."""

    def forward(self, input: Tensor) -> Tensor:
        return softsign(input)


class LogSigmoid(Module):
    """log(sigmoid(x)), without underflow."""

    def forward(self, input: Tensor) -> Tensor:
        return logsigmoid(input)


class GLU(Module):
    """The first half along `dim`, times the sigmoid of the second."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return glu(input, self.dim)
