"""All that the bound pass and the search may ask of an op.

Arrays are flat: (rows, elements). A first axis of length 1 is shared by all rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from torchlean._types import Array
from torchlean._worker import Resident


class Interval(NamedTuple):
    lower: Array
    upper: Array

    def magnitude(self) -> Array:
        largest: Array = np.maximum(-self.lower, self.upper)
        return largest

    def relu_chord(self) -> tuple[Array, Array]:
        """The slope and the intercept of the lowest line above max(x, 0) in the interval."""
        above, below = np.maximum(self.upper, 0), np.maximum(-self.lower, 0)
        slope = above / np.maximum(above + below, np.finfo(above.dtype).tiny)
        return slope, slope * below


STEP_BYTES = 80
"""About what a rule in float64 keeps for each element of its result, beside its weights."""
NEGLIGIBLE = 2.0**-90
"""An interval that passes a kink by less does so only by its allowance for underflow."""
_NARROW = 2.0**-12  # of an interval's magnitude: a line is then about as close as float32 is


def is_wide(bounds: Interval) -> Array:
    return np.asarray(bounds.upper - bounds.lower > _NARROW * bounds.magnitude() + NEGLIGIBLE)


class Enclosure(NamedTuple):
    """What an op can return when its inputs lie in given intervals."""

    image: Interval
    """Of the op in exact arithmetic. The pass widens it unless `error` is None."""
    scale: Array
    """Per element, at least the sum of the magnitudes of all that `enclose` and `backward`
    add up for it, per unit coefficient. The pass charges its own rounding against this."""
    error: Array | float | None
    """The envelope: at least |executed − exact|, and infinite if an execution may overflow.
    None says that the op never rounds and that `image` was computed without rounding."""


class Entries(NamedTuple):
    """A sparse (rows, elements) array."""

    row: Array
    element: Array
    value: Array


Tables: TypeAlias = tuple[Array, ...]


class Stage(NamedTuple):
    """A step inside an op. Its result takes the place of the first inputs of the op's own rule."""

    rule: "Rule"
    reads: int
    size: int


class Rule(ABC, Resident):
    """How to bound one op. Its inputs are the op's computed operands, in order."""

    nonlinear = False
    """If so, its inputs' bounds are worth tightening and splitting, and it takes slopes."""
    is_identity = False
    is_local = False
    """Each element of an image that it makes depends on a small window of its input."""
    extra_terms = 0
    """How much longer than its inputs and output together a sum in its own code may be."""
    stage: Stage | None = None
    keeps_positive = False
    """In every execution, each element is positive exactly if that of its one input is."""
    sign_inputs: tuple[int, ...] = ()
    """The inputs of which it only asks whether they are positive."""

    # Trusted: verdicts rest on these.

    @abstractmethod
    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        """With `rounding`, `error` covers every binary32 execution."""

    def relax(self, inputs: Sequence[Interval]) -> Tables:
        """What `backward` needs to know of the inputs' bounds, with one row for each box."""
        return ()

    @abstractmethod
    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        """Coefficients cᵢ and an offset d with weight·op(x) ≥ Σ cᵢ·xᵢ + d inside the bounds.

        This must hold whatever finite `slopes` are given. The arrays returned are new.
        """

    def restricted(self, outputs: Array) -> "tuple[Rule, Array, list[Array]] | None":
        """A rule for these elements and perhaps more: it, its elements, and those of each input.

        All are in increasing order. Its tables are these columns of this rule's.
        """
        return None

    def absorb(self, position: int, producer: "Rule") -> "Rule | None":
        """One rule for both ops, if a runtime may run the producer of this input within this op.

        The producer's inputs then take the place of input `position`.
        """
        return None

    # Advisory: a mistake here can cost a proof, but cannot make a false one.

    @abstractmethod
    def evaluate(self, inputs: Sequence[Array]) -> Array: ...

    @abstractmethod
    def gradient(self, inputs: Sequence[Array], weight: Array) -> list[Array]: ...

    def follow(
        self, inputs: Sequence[Array], weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[Array, Array | None]:
        """The value of the linear bound that `backward` chose, and its gradient in `slopes`."""
        return self.evaluate(inputs), None

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        """The elements of an input whose tighter bounds would improve the relaxation."""
        return is_wide(inputs[position])

    def default_slopes(self, tables: Tables) -> Array:
        """For each output element, the slope in [0, 1] that `backward` takes without a hint."""
        raise NotImplementedError

    def adjustable(self, tables: Tables) -> Array:
        """The output elements whose slope is worth choosing."""
        raise NotImplementedError

    def uses_slopes(self, weight: Array) -> Array:
        """Where a slope makes a difference, given the output's coefficients."""
        used: Array = weight != 0
        return used

    def gaps(self, weight: Array, tables: Tables) -> list[Array]:
        """For each input element, how much its relaxation may cost the bound."""
        raise NotImplementedError

    def gains(self, inputs: Sequence[Array], weight: Array, tables: Tables) -> list[Array]:
        """As `gaps`, for a split of each element, knowing the inputs where the bound is least."""
        return self.gaps(weight, tables)

    def split_point(self, position: int, bounds: Interval) -> Array:
        middle: Array = bounds.lower / 2 + bounds.upper / 2
        return middle


class ElementwiseRule(Rule):
    """Of one input, with nothing in its `backward` that belongs to one element or another."""

    def restricted(self, outputs: Array) -> tuple[Rule, Array, list[Array]]:
        return self, outputs, [outputs]
