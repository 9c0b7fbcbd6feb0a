"""Activations. Tensors are values, so `inplace` is accepted and changes nothing."""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

from torchlean.nn._checks import require_choice, require_not_negative, require_positive
from torchlean.nn._module import Module
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor

Activation: TypeAlias = str | Callable[[Tensor], Tensor]
_GELU_FORMS = ("none", "tanh")


def gelu(input: Any, approximate: str = "none") -> Tensor:
    """x·Φ(x), exactly or in the "tanh" form."""
    require_choice("gelu", _GELU_FORMS, approximate=approximate)
    return tensor(input)._floating()._op("gelu", approximate=approximate)


def silu(input: Any) -> Tensor:
    """x·sigmoid(x)."""
    x = tensor(input)
    return x * x.sigmoid()


def softplus(input: Any, beta: float = 1.0) -> Tensor:
    """log(1 + exp(beta·x)) / beta, without overflow."""
    require_positive("softplus", beta=beta)
    x = tensor(input)._floating()
    return x._op("softplus") if beta == 1 else (x * beta)._op("softplus") / beta


def safe_log(input: Any, eps: Any = 1e-6) -> Tensor:
    """log(softplus(x) + eps), which is finite for every finite x if eps is positive."""
    if isinstance(eps, int | float):
        require_not_negative("safe_log", eps=eps)
    shifted: Tensor = softplus(input) + eps
    return shifted.log()


class ReLU(Module):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        return input.relu()


class SiLU(Module):
    """x·sigmoid(x)."""

    def __init__(self, inplace: bool = False) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        return silu(input)


class GELU(Module):
    """x·Φ(x), exactly or in the "tanh" form."""

    def __init__(self, approximate: str = "none") -> None:
        require_choice(self, _GELU_FORMS, approximate=approximate)
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return gelu(input, self.approximate)


class Sigmoid(Module):
    """1 / (1 + exp(−x))."""

    def forward(self, input: Tensor) -> Tensor:
        return input.sigmoid()


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return input.tanh()


class Softplus(Module):
    """log(1 + exp(beta·x)) / beta."""

    def __init__(self, beta: float = 1.0) -> None:
        require_positive(self, beta=beta)
        self.beta = beta

    def forward(self, input: Tensor) -> Tensor:
        return softplus(input, self.beta)


class Softmax(Module):
    """Probabilities along `dim`."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return input.softmax(self.dim)


class LogSoftmax(Module):
    """Log-probabilities along `dim`."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return input.log_softmax(self.dim)


class _Function(Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        self.forward = function


_BY_NAME: dict[str, Callable[[], Module]] = {
    "relu": ReLU,
    "gelu": GELU,
    "silu": SiLU,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "softplus": Softplus,
}


def activation_layer(owner: object, activation: Activation) -> Module:
    """A new layer, from a name, a module, a module's class or a function."""
    if isinstance(activation, Module):
        return copy.deepcopy(activation)
    if isinstance(activation, type):
        return activation_layer(owner, activation())
    if callable(activation):
        return _Function(activation)
    require_choice(owner, _BY_NAME, activation=activation)
    return _BY_NAME[activation]()
