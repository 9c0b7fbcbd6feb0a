"""The interface of an op."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._curves import curve_of
from torchlean.ops._rule import Rule
from torchlean.ops._smooth import Smooth
from torchlean.storage._scalars import DType, is_discrete, same_type, type_name

if TYPE_CHECKING:
    from torchlean.ops._value import Value

Attributes: TypeAlias = Mapping[str, Any]
"""Hashable, and made of what JSON can hold: numbers, strings and tuples."""

V = TypeVar("V", bound="Value")


class Operand(NamedTuple):
    shape: Shape
    constant: Array | None
    """None if the operand is computed."""
    source: int | None = None
    """Computed operands with the same number here have the same elements, in the same order."""


class Use(NamedTuple, Generic[V]):
    """One application of an op."""

    operands: Sequence[V]
    attributes: Attributes
    result: V


class Op(ABC):
    name: str
    moves_only = False
    """It copies elements and computes nothing, so folding it cannot hide a rounding."""
    pointwise = False
    """Each element of the result depends only on the matching, broadcast, operand elements."""
    detaches = False
    """To a tape, its result is a constant."""
    factors: int | None = None
    """If its rule needs one of so many leading operands to be computed, and not just any."""

    @abstractmethod
    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        """Raises InputError if the operands do not fit."""

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return common_type(dtypes)

    @abstractmethod
    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        """The op's meaning in its operands' own arithmetic: sums left to right, with no FMA."""

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V | None:
        """The same result, bit for bit, from simpler ops; None for a primitive."""
        return None

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        """The cotangent of one operand, written in ops; None for zero.

        The tape sums it over broadcast axes, and conjugates complex cotangents on the way in and
        out. An op that does not override this is expanded while a tape follows it.
        """
        raise InputError(f"{self.name} has no derivative")

    @property
    def has_vjp(self) -> bool:
        return type(self).vjp is not Op.vjp

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        """A rule that computes in `dtype`, the type of the float constants.

        Raises InputError if this mix of constant and computed operands cannot be bounded.
        """
        raise InputError(f"bounds through {self.name} are not supported")


class OnACurve(Op):
    """Its rule follows from its entry among the curves."""

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        curve = curve_of(self.name, attributes)
        return super().rule(operands, attributes, shape, dtype) if curve is None else Smooth(curve)


class Elementwise(Op):
    pointwise = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return broadcast(*shapes)


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise InputError(f"shapes {listed} cannot be broadcast together") from None


def common_type(dtypes: Sequence[DType]) -> DType:
    if not all(same_type(dtypes[0], other) for other in dtypes[1:]):
        raise InputError(f"its operands differ in type: {', '.join(map(type_name, dtypes))}")
    return dtypes[0]


def continuous_type(dtypes: Sequence[DType]) -> DType:
    dtype = common_type(dtypes)
    if is_discrete(dtype):
        raise InputError(f"it needs floats, not {type_name(dtype)}")
    return dtype


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank
