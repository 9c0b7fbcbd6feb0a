"""All that the bound pass may ask of a step.

Arrays are flat: (rows, elements). A first axis of length 1 is shared by all rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from torchlean._types import Array, Resident
from torchlean.ir._interval import Interval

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
    is_steady = False
    """The `scale` of a box serves for every box inside it."""
    is_local = False
    """Each element of an image that it makes depends on a small window of its input."""
    extra_terms = 0
    """How much longer than its inputs and output together a sum in its own code may be."""
    stage: Stage | None = None
    keeps_positive = False
    """In every execution, each element is positive exactly if that of its one input is."""
    sign_inputs: tuple[int, ...] = ()
    """The inputs of which it only asks whether they are positive."""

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

    def loose(self, position: int, inputs: Sequence[Interval]) -> Array:
        """The elements of an input whose tighter bounds would improve the relaxation.

        A certificate's `node.tighten` bounds these anew. Any choice is sound.
        """
        return is_wide(inputs[position])


class ElementwiseRule(Rule):
    """Of one input, with nothing in its `backward` that belongs to one element or another."""

    def restricted(self, outputs: Array) -> tuple[Rule, Array, list[Array]]:
        return self, outputs, [outputs]
