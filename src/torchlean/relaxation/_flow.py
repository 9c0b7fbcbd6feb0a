"""What an op is bounded through, when it takes several steps."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.ops._value import Value
from torchlean.relaxation._rule import ElementwiseRule, Enclosure, Entries, Rule, Tables


class Facts(NamedTuple):
    """Of an op's result, in its shape."""

    image: Interval | None = None
    """Holds the real result, and was found without rounding."""
    error: Array | None = None
    """The float32 envelope; None if the op never rounds."""
    approximation: Array | float | None = None
    """How far the steps before may be from the real result."""


Knowledge: TypeAlias = Callable[..., Facts]
"""From an interval for each tensor of the context, with an axis of rows before its own."""


class Flow(Value):
    """A tensor of a graph that is being lowered. Each op applied to it adds steps, in real numbers.

    A truth value is the number 0 or 1.
    """

    __slots__ = ()

    constant: Array | None
    masked: Array | None
    """Where it is −∞."""
    switch: "Self | None"
    """Of a truth value: a tensor that is positive exactly where it is true, if one is known."""

    @abstractmethod
    def through(self, rule: Rule, *others: Self, shape: Shape | None = None) -> Self:
        """One step that reads these. Its own envelope is left out, as in any other op on a Flow."""

    @abstractmethod
    def settled(self, knowledge: Knowledge, *context: Self) -> Self:
        """The same values, with what is known of their range and of their float32 error."""

    @property
    @abstractmethod
    def rule(self) -> Rule | None:
        """That of its step."""

    @abstractmethod
    def with_rule(self, rule: Rule) -> Self:
        """Its step gets another rule for the same function, and is no longer taken into another."""

    @abstractmethod
    def unmasked(self) -> Self:
        """With some finite number wherever it is −∞."""

    @abstractmethod
    def with_mask(self, masked: Array | None) -> Self: ...

    @abstractmethod
    def typed(self, dtype: np.dtype, switch: Self | None = None) -> Self:
        """The same numbers, as floats or as truth values."""


class Settled(ElementwiseRule):
    """The identity on its one input. `enclose` also gets the intervals of the context."""

    is_steady = True

    def __init__(self, knowledge: Knowledge, shape: Shape, context: Sequence[Shape]) -> None:
        self._knowledge, self._shape = knowledge, shape
        self._context = [(1,) * (len(shape) - len(own)) + own for own in context]

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        (lower, upper), *context = inputs
        pairs = zip(context, self._context, strict=True)
        image, error, approximation = self._knowledge(
            *(Interval(*(end.reshape(-1, *shape) for end in bounds)) for bounds, shape in pairs)
        )
        if image is not None:
            lower = np.maximum(lower, self._flat(image.lower, lower))
            upper = np.minimum(upper, self._flat(image.upper, upper))
        bounds = Interval(lower, upper)
        known = (error if rounding else None, approximation)
        parts = [self._flat(part, lower) for part in known if part is not None]
        return Enclosure(bounds, bounds.magnitude(), sum(parts) if parts else None)

    def _flat(self, values: Array | float, like: Array) -> Array:
        values = np.asarray(values, like.dtype)
        rows = len(values) if values.ndim > len(self._shape) else 1
        return np.broadcast_to(values, (rows, *self._shape)).reshape(rows, -1)

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        return [weight.copy()], np.zeros(len(weight), weight.dtype)


def between(lower: float, upper: float) -> Facts:
    return Facts(Interval(np.array(lower), np.array(upper)))
