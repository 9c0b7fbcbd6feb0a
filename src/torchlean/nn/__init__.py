"""Layers, models and losses, with PyTorch's names, arguments and weight layouts."""

from torchlean.nn._linear import Linear, linear
from torchlean.nn._module import Buffer, Module, Parameter

__all__ = ["Buffer", "Linear", "Module", "Parameter", "linear"]
