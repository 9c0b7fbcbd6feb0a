"""Notes: what a reader knows of the foreign kernel that some nodes stand for.

On finite numbers a note is the identity on its first operand. So it has no part in a digest and no
position, and a certificate replays whatever notes the reader of the day adds.
"""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ir._graph import NOTE
from torchlean.ops._composite import Composite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Use
from torchlean.ops._shapes import broadcast
from torchlean.ops._signature import FLOATS, is_amount, is_finite, is_natural
from torchlean.ops._value import V


class Note(Composite):
    takes, smooth = FLOATS, True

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


def _reduced(shape: Shape, rank: int) -> Shape:
    return shape[: len(shape) - rank] + (1,) * rank


class KernelError(Note):
    """With M the product of the other operands' largest magnitudes over their last `rank` axes:

    the kernel errs by `roundings`·u·M at most, and the nodes' own constants are off the real
    function's by `constants`·u·M. docs/guarantees.md derives both for each kernel.
    """

    name = f"{NOTE}error"
    arity = (2, 3)
    attributes = {"rank": is_natural, "roundings": is_amount, "constants": is_amount}
    bounded_as = Kind.KERNEL_ERROR


class Ceiling(Note):
    """The kernel overflows where the second operand passes `limit`."""

    name = f"{NOTE}ceiling"
    arity, attributes = (2,), {"limit": is_finite}
    bounded_as = Kind.CEILING


class Uncovered(Note):
    """The value depends on `kernel_name`, whose rounding is not known."""

    name = f"{NOTE}uncovered"
    attributes = {"kernel_name": lambda value: type(value) is str}
    bounded_as = Kind.UNCOVERED


class Twins(Note):
    """The graph holds two networks whose neurons match: bound their differences too."""

    name = f"{NOTE}twins"
    bounded_as, rational = Kind.SAME_IF_FINITE, True


class Signs(Note):
    """The outputs may be exactly 0: work out their signs too."""

    name = f"{NOTE}signs"
    bounded_as, rational = Kind.SAME_IF_FINITE, True


class KeptNan(Note):
    """NaN wherever the second operand is."""

    name = f"{NOTE}nan"
    arity = (2,)
    bounded_as = Kind.SAME_IF_FINITE

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        value, source = operands
        return value.where(source == source, source)


class IsNan(Note):
    """1 wherever the second operand is NaN."""

    name = f"{NOTE}is_nan"
    arity = (2,)
    bounded_as = Kind.SAME_IF_FINITE

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        value, source = operands
        return value.where(source == source, 1)


class Saturated(Note):
    """The largest finite numbers in the place of infinities."""

    name = f"{NOTE}saturated"
    bounded_as, rational = Kind.SAME_IF_FINITE, True

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (value,) = operands
        if not isinstance(value.dtype, np.dtype) or value.dtype.kind != "f":
            return value
        largest = value._like(np.finfo(value.dtype).max)
        return value.clamp(value._like(np.finfo(value.dtype).min), largest)
