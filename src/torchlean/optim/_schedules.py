"""Learning rates as functions of the number of steps taken. Pass one as an optimizer's `lr`."""

import math
from dataclasses import dataclass

from torchlean._allowed import COUNT, NOT_NEGATIVE
from torchlean._errors import InputError


@dataclass(frozen=True)
class ConstantLR:
    """Always `lr`."""

    lr: float

    def __post_init__(self) -> None:
        NOT_NEGATIVE.require("lr", self.lr)

    def __call__(self, step: int) -> float:
        return self.lr


@dataclass(frozen=True)
class StepLR:
    """lr · gamma^⌊step / step_size⌋. A `step_size` of 0 keeps it constant."""

    lr: float
    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        NOT_NEGATIVE.require("lr", self.lr)
        COUNT.require("step_size", self.step_size)
        NOT_NEGATIVE.require("gamma", self.gamma)

    def __call__(self, step: int) -> float:
        return self.lr * _power(self.gamma, step // self.step_size if self.step_size else 0)


@dataclass(frozen=True)
class ExponentialLR:
    """lr · gamma^step."""

    lr: float
    gamma: float

    def __post_init__(self) -> None:
        NOT_NEGATIVE.require("lr", self.lr)
        NOT_NEGATIVE.require("gamma", self.gamma)

    def __call__(self, step: int) -> float:
        return self.lr * _power(self.gamma, step)


@dataclass(frozen=True)
class WarmupCosineLR:
    """Up to `lr` in `warmup_steps` equal parts, then by a cosine to `min_lr` at `total_steps`."""

    lr: float
    warmup_steps: int
    total_steps: int
    min_lr: float = 0.0

    def __post_init__(self) -> None:
        NOT_NEGATIVE.require("lr", self.lr)
        NOT_NEGATIVE.require("min_lr", self.min_lr)
        COUNT.require("warmup_steps", self.warmup_steps)
        COUNT.require("total_steps", self.total_steps)
        if self.min_lr > self.lr:
            raise InputError(f"min_lr, {self.min_lr}, is above lr, {self.lr}")

    def __call__(self, step: int) -> float:
        if step >= self.total_steps:
            return self.min_lr
        if step < self.warmup_steps:
            return self.lr * (step + 1) / self.warmup_steps
        share = (step - self.warmup_steps) / (self.total_steps - self.warmup_steps)
        return self.min_lr + (self.lr - self.min_lr) * (1 + math.cos(math.pi * share)) / 2


def _power(base: float, exponent: int) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf
