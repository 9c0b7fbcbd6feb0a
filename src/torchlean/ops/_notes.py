"""Notes: what a reader knows of the foreign kernel that some nodes stand for.

On finite numbers a note is the identity on its first operand. So it has no part in a digest and no
position, and a certificate replays whatever notes the reader of the day adds.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import NOTE
from torchlean.ops._composite import Composite
from torchlean.ops._flow import Facts, Flow
from torchlean.ops._op import Attributes, Use, V, broadcast
from torchlean.ops._rule import Interval

_U = BINARY32.roundoff
_UNDERFLOW = 2.0**-124
_LARGEST_COVERED = 2.0**100  # leaves room for a sum of 2²⁷ such terms, before any division


class Note(Composite):
    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        value, *others = shapes
        rank = attributes.get("rank", 0)
        for other in others:
            if rank > len(other) or broadcast(value, _reduced(other, rank)) != value:
                raise InputError(f"shape {list(other)} does not fit shape {list(value)}")
        return value

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        return operands[0]

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        return None if position else cotangent

    def bounded(self, value: Flow, *operands: Flow, **attributes: float) -> Flow:
        return value


def _reduced(shape: Shape, rank: int) -> Shape:
    return shape[: len(shape) - rank] + (1,) * rank


class KernelError(Note):
    """With M the product of the other operands' largest magnitudes over their last `rank` axes:

    the kernel errs by `roundings`·u·M at most, and the nodes' own constants are off the real
    function's by `constants`·u·M. docs/guarantees.md derives both for each kernel.
    """

    name = f"{NOTE}error"

    def bounded(self, value: Flow, *operands: Flow, **attributes: float) -> Flow:
        return value.settled(partial(_kernel_error, **attributes), *operands)


def _kernel_error(*operands: Interval, rank: float, roundings: float, constants: float) -> Facts:
    axes = tuple(range(-int(rank), 0))
    sizes = [operand.magnitude().max(axes, keepdims=True) for operand in operands]
    size = math.prod(sizes, start=np.ones((), operands[0].lower.dtype))
    error = roundings * (_U * size + _UNDERFLOW * (1 + sum(sizes)))
    may_overflow = ~(size * max(roundings, 1) < _LARGEST_COVERED)
    return Facts(error=np.where(may_overflow, np.inf, error), approximation=constants * _U * size)


class Ceiling(Note):
    """The kernel overflows where the second operand passes `limit`."""

    name = f"{NOTE}ceiling"

    def bounded(self, value: Flow, *operands: Flow, **attributes: float) -> Flow:
        return value.settled(partial(_ceiling, limit=attributes["limit"]), *operands)


def _ceiling(operand: Interval, limit: float) -> Facts:
    return Facts(error=np.where(operand.upper <= limit, 0, np.inf))


class Uncovered(Note):
    """The value depends on `kernel_name`, whose rounding is not known."""

    name = f"{NOTE}uncovered"

    def bounded(self, value: Flow, *operands: Flow, **attributes: float) -> Flow:
        raise InputError(
            f"PyTorch runs {attributes['kernel_name']} as one kernel, whose rounding is not "
            "covered; write it in simpler ops, or save the graph as ONNX, and verify and run that"
        )


class KeptNan(Note):
    """NaN wherever the second operand is."""

    name = f"{NOTE}nan"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        value, source = operands
        return value.where(source == source, source)


class Saturated(Note):
    """The largest finite numbers in the place of infinities."""

    name = f"{NOTE}saturated"

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (value,) = operands
        if not isinstance(value.dtype, np.dtype) or value.dtype.kind != "f":
            return value
        largest = value._like(np.finfo(value.dtype).max)
        return value.clamp(value._like(np.finfo(value.dtype).min), largest)


NOTES = (KernelError(), Ceiling(), Uncovered(), KeptNan(), Saturated())
BOUNDED_NOTES: dict[str, Callable[..., Flow]] = {note.name: note.bounded for note in NOTES}
