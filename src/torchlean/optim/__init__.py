"""Optimizers, with PyTorch's names and formulas, and learning-rate schedules."""

from torchlean.optim._adaptive import Adadelta, Adagrad, Adam, AdamW, RMSprop
from torchlean.optim._descent import SGD, GaLoreSGD, Muon, newton_schulz
from torchlean.optim._optimizer import Optimizer
from torchlean.optim._schedules import ConstantLR, ExponentialLR, StepLR, WarmupCosineLR

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "ConstantLR",
    "ExponentialLR",
    "GaLoreSGD",
    "Muon",
    "Optimizer",
    "RMSprop",
    "StepLR",
    "WarmupCosineLR",
    "newton_schulz",
]
