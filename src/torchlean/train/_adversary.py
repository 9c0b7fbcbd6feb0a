"""Projected gradient ascent, in tensor ops, so that it is traced with the rest of a step."""

from collections.abc import Callable

from torchlean.runtime._derivatives import grad
from torchlean.runtime._noise import rand
from torchlean.runtime._recording import LISTENERS, listening
from torchlean.runtime._tensor import Tensor
from torchlean.train._operation import Ends

_TRAVEL = 1.25
"""All steps together, in widths of the box. Each is shorter than the one before."""


def worst_point(loss: Callable[[Tensor], Tensor], box: Ends, steps: int, seed: Tensor) -> Tensor:
    """From a random start. To every tape, the result is a constant."""
    with listening((), LISTENERS.tracer):
        width = box.upper - box.lower
        point = box.lower + width * rand(width.shape, seed=seed).to(width.dtype)
        for left in range(steps, 0, -1):
            length = width * (_TRAVEL * left / (steps * (steps + 1) / 2))
            point = (point + length * grad(loss)(point).sign()).clamp(*box)
        return point
