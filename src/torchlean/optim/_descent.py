"""Optimizers that follow the gradient, its running sum, or a function of these."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from torchlean._allowed import BELOW_ONE, NOT_NEGATIVE, UP_TO_ONE
from torchlean._errors import InputError
from torchlean.optim._optimizer import Optimizer, Setting, Slots, average, decayed, squared_norm
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor

Transform: TypeAlias = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class SGD(Optimizer):
    """Gradient descent, with momentum if asked."""

    momentum: float = 0.0
    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    def _settings(self) -> Iterator[Setting]:
        yield "momentum", self.momentum, BELOW_ONE
        yield "dampening", self.dampening, UP_TO_ONE
        yield "weight_decay", self.weight_decay, NOT_NEGATIVE
        if self.nesterov and (self.dampening or not self.momentum):
            raise InputError("nesterov needs a momentum and no dampening")

    def _slots(self) -> dict[str, float]:
        return {"momentum_buffer": 0} if self.momentum else {}

    def _scalars(self, lr: float, step: int) -> tuple[float, ...]:
        return lr, 1 - self.dampening if step else 1

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        lr, gain = scalars
        grad = decayed(grad, value, self.weight_decay)
        if self.momentum:
            fresh = gain * grad if self.dampening else grad
            velocity = slots["momentum_buffer"] = self.momentum * slots["momentum_buffer"] + fresh
            grad = grad + self.momentum * velocity if self.nesterov else velocity
        return value - lr * grad


@dataclass(frozen=True)
class Muon(Optimizer):
    """Momentum, then `orthogonalize` on each matrix: `newton_schulz`, say. By default, none."""

    weight_decay: float = 0.1
    momentum: float = 0.95
    nesterov: bool = True
    orthogonalize: Transform | None = None

    _by_parts = False

    def _settings(self) -> Iterator[Setting]:
        yield "weight_decay", self.weight_decay, NOT_NEGATIVE
        yield "momentum", self.momentum, BELOW_ONE

    def _slots(self) -> dict[str, float]:
        return {"momentum_buffer": 0}

    def _scalars(self, lr: float, step: int) -> tuple[float, ...]:
        return lr, 1 - lr * self.weight_decay

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        lr, shrink = scalars
        direction = average(slots, "momentum_buffer", grad, self.momentum)
        if self.nesterov:
            direction = self.momentum * direction + (1 - self.momentum) * grad
        if self.orthogonalize is not None and value.ndim == 2:
            direction = _transformed("orthogonalize", self.orthogonalize, direction)
            lr = lr * math.sqrt(max(1, value.shape[0] / value.shape[1]))
        return (shrink * value if self.weight_decay else value) - lr * direction


@dataclass(frozen=True)
class GaLoreSGD(Optimizer):
    """Gradient descent, with `project` on each matrix's gradient. By default, none.

    `project` maps a gradient into a subspace and back, so its result has the gradient's shape.
    """

    project: Transform | None = None

    _by_parts = False

    def _settings(self) -> Iterator[Setting]:
        return iter(())

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        if self.project is not None and value.ndim == 2:
            grad = _transformed("project", self.project, grad)
        return value - scalars[0] * grad


def newton_schulz(matrix: Any) -> Tensor:
    """Muon's five iterations, which bring the singular values near 1 and keep their vectors."""
    x = tensor(matrix)
    if x.ndim != 2:
        raise InputError(f"newton_schulz needs a matrix, not shape {list(x.shape)}")
    if x.shape[0] > x.shape[1]:
        return newton_schulz(x.T).T
    x = x / squared_norm(x).sqrt().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T.conj()
        x = 3.4445 * x + (2.0315 * (gram @ gram) - 4.775 * gram) @ x
    return x


def _transformed(name: str, transform: Transform, matrix: Tensor) -> Tensor:
    result = tensor(transform(matrix), matrix.dtype)
    if result.shape != matrix.shape:
        raise InputError(f"{name} turned shape {list(matrix.shape)} into {list(result.shape)}")
    return result
