"""Optimizers that scale each element's step by the size of its past gradients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from torchlean._allowed import BELOW_ONE, NOT_NEGATIVE, POSITIVE
from torchlean._errors import InputError
from torchlean.optim._optimizer import Optimizer, Rate, Setting, Slots, average, decayed
from torchlean.runtime._tensor import Tensor


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """Divides by the root of the sum of all squared gradients."""

    lr: Rate = 1e-2
    lr_decay: float = 0.0
    weight_decay: float = 0.0
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10

    def _settings(self) -> Iterator[Setting]:
        yield "lr_decay", self.lr_decay, NOT_NEGATIVE
        yield "weight_decay", self.weight_decay, NOT_NEGATIVE
        yield "initial_accumulator_value", self.initial_accumulator_value, NOT_NEGATIVE
        yield "eps", self.eps, POSITIVE

    def _slots(self) -> dict[str, float]:
        return {"sum": self.initial_accumulator_value}

    def _scalars(self, lr: float, step: int) -> tuple[float, ...]:
        return (lr / (1 + step * self.lr_decay),)

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        grad = decayed(grad, value, self.weight_decay)
        slots["sum"] = slots["sum"] + grad * grad
        return value - scalars[0] * (grad / (slots["sum"].sqrt() + self.eps))


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """Divides by the root of a moving average of squared gradients, which decays by `alpha`."""

    lr: Rate = 1e-2
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False

    def _settings(self) -> Iterator[Setting]:
        yield "alpha", self.alpha, BELOW_ONE
        yield "eps", self.eps, POSITIVE
        yield "weight_decay", self.weight_decay, NOT_NEGATIVE
        yield "momentum", self.momentum, BELOW_ONE

    def _slots(self) -> dict[str, float]:
        used = {"square_avg": True, "grad_avg": self.centered, "momentum_buffer": self.momentum}
        return {name: 0 for name in used if used[name]}

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        grad = decayed(grad, value, self.weight_decay)
        spread = average(slots, "square_avg", grad * grad, self.alpha)
        if self.centered:
            # Rounding can take the variance of a steady gradient below zero.
            spread = (spread - average(slots, "grad_avg", grad, self.alpha).square()).clamp(min=0)
        move = grad / (spread.sqrt() + self.eps)
        if self.momentum:
            move = slots["momentum_buffer"] = self.momentum * slots["momentum_buffer"] + move
        return value - scalars[0] * move


@dataclass(frozen=True)
class Adam(Optimizer):
    """Moving averages of the gradient and of its square, corrected for starting at zero."""

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    amsgrad: bool = False

    def _settings(self) -> Iterator[Setting]:
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise InputError(f"betas must be two numbers, not {self.betas!r}")
        yield "betas[0]", self.betas[0], BELOW_ONE
        yield "betas[1]", self.betas[1], BELOW_ONE
        yield "eps", self.eps, POSITIVE
        yield "weight_decay", self.weight_decay, NOT_NEGATIVE

    def _slots(self) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0} | ({"max_exp_avg_sq": 0} if self.amsgrad else {})

    def _scalars(self, lr: float, step: int) -> tuple[float, ...]:
        first, second = self.betas
        return lr / (1 - first ** (step + 1)), 1 / math.sqrt(1 - second ** (step + 1))

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        return value - self._move(decayed(grad, value, self.weight_decay), slots, *scalars)

    def _move(self, grad: Tensor, slots: Slots, size: Tensor, correction: Tensor) -> Tensor:
        mean = average(slots, "exp_avg", grad, self.betas[0])
        square = average(slots, "exp_avg_sq", grad * grad, self.betas[1])
        if self.amsgrad:
            square = slots["max_exp_avg_sq"] = slots["max_exp_avg_sq"].maximum(square)
        return size * (mean / (square.sqrt() * correction + self.eps))


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam, with a weight decay that shrinks the parameter and leaves the gradient alone."""

    weight_decay: float = 1e-2

    def _scalars(self, lr: float, step: int) -> tuple[float, ...]:
        return 1 - lr * self.weight_decay, *super()._scalars(lr, step)

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        shrink, *others = scalars
        return shrink * value - self._move(grad, slots, *others)


@dataclass(frozen=True)
class Adadelta(Optimizer):
    """Scales the gradient by the ratio of recent steps to recent gradients."""

    lr: Rate = 1.0
    rho: float = 0.9
    eps: float = 1e-6
    weight_decay: float = 0.0

    def _settings(self) -> Iterator[Setting]:
        yield "rho", self.rho, BELOW_ONE
        yield "eps", self.eps, POSITIVE
        yield "weight_decay", self.weight_decay, NOT_NEGATIVE

    def _slots(self) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        grad = decayed(grad, value, self.weight_decay)
        square = average(slots, "square_avg", grad * grad, self.rho)
        move = ((slots["acc_delta"] + self.eps) / (square + self.eps)).sqrt() * grad
        average(slots, "acc_delta", move * move, self.rho)
        return value - scalars[0] * move
