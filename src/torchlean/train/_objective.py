"""A loss that needs more than the model's output."""

from abc import ABC, abstractmethod
from typing import Any

from torchlean.nn._module import Module
from torchlean.runtime._tensor import Tensor


class Objective(ABC):
    """Pass one as a Trainer's `loss`. It runs the model itself."""

    @abstractmethod
    def __call__(self, model: Module, x: Any, y: Any, step: Tensor) -> Tensor:
        """The loss of one batch. `step` is an int64 scalar, from 0, and may be traced.

        If the Trainer was given a tuple for x or y, so is this; and y is None without targets.
        """
