"""The interface of an op."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops import _MODULES
from torchlean.ops._kind import Kind
from torchlean.ops._registry import Registry
from torchlean.ops._shapes import broadcast
from torchlean.ops._signature import ANY_TYPE, NUMBERS, Test
from torchlean.ops._value import V
from torchlean.storage._scalars import DType, is_discrete, same_type, type_name

if TYPE_CHECKING:
    from torchlean.ops._curve import Curve

Attributes: TypeAlias = Mapping[str, Any]
"""Hashable, and made of what JSON can hold: numbers, strings and tuples."""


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


OPS: Registry["Op"] = Registry([f"{__package__}.{module}" for module in _MODULES])
"""Every op, by name."""


class Op(ABC):
    """A subclass with a `name` is an op. All else that is known of ops is derived from these."""

    name: str
    onnx = ""
    """ONNX's op, if that is this one as it is."""
    aten = ""
    """PyTorch's, likewise."""

    # What it may be given. Whatever comes from a file is held to this.
    arity: Sequence[int] = (1,)
    takes = ANY_TYPE
    """The types of its first operand."""
    attributes: Mapping[str, Test] = {}
    takes_empty = False
    storable = True

    # Facts.
    bounded_as: Kind | None = None
    """Without a kind, it is bounded through its expansion, if it has one."""
    moves_only = False
    """It copies elements and computes nothing, so folding it cannot hide a rounding."""
    pointwise = False
    """Each element of the result depends only on the matching, broadcast, operand elements."""
    detaches = False
    """To a tape, its result is a constant."""
    factors = 0
    """The number of leading operands in each of which it is linear, if it multiplies them.

    Each result is a sum of terms with one element of each, plus any operand after the second."""
    directions: Sequence[int] = (0,)
    """For each operand, as `direction` says. The last stands for all later ones."""
    rational = False
    """On fractions, `evaluate` gives its real meaning."""
    smooth = False
    """Where it is defined, it has every derivative in its float operands."""
    may_sum = True
    """Unless it is pointwise or only moves, the order of some sum may matter."""
    needs_vjp = True
    """No derivative flows through an op that does not."""
    rounds_attributes = True
    """In float32 it uses its float attributes as float32 numbers."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            OPS.add(cls.name, cls())

    def require_type(self, dtype: np.dtype, attributes: Attributes) -> None:
        if dtype.kind not in self.takes:
            raise InputError(f"it does not apply to {dtype}")

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        """What its shape rule takes for granted."""
        return True

    def require_constants(self, operands: Sequence[Operand], attributes: Attributes) -> None:
        """Raises InputError if a constant operand has a value that the op cannot use."""
        return

    def direction(self, position: int, attributes: Attributes) -> int:
        """1 if the result never falls as this operand rises, −1 if it never rises, and else 0."""
        return 1 if self.moves_only else self.directions[min(position, len(self.directions) - 1)]

    def curve_for(self, attributes: Attributes) -> "Curve | None":
        """Its real meaning, if that is a smooth function of one variable."""
        return None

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


class Summing(Op):
    """Each element of the first operand is a term of one element of the result."""

    bounded_as = Kind.SUMMATION
    takes, directions = NUMBERS, (1,)
    rational = smooth = True

    @abstractmethod
    def destinations(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape
    ) -> Array:
        """For each term, the flat position of that element in a result of this shape."""

    def divisor(self, terms: Shape, attributes: Attributes) -> int:
        return 1


class Elementwise(Op):
    pointwise = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return broadcast(*shapes)


def common_type(dtypes: Sequence[DType]) -> DType:
    if not all(same_type(dtypes[0], other) for other in dtypes[1:]):
        raise InputError(f"its operands differ in type: {', '.join(map(type_name, dtypes))}")
    return dtypes[0]


def continuous_type(dtypes: Sequence[DType]) -> DType:
    dtype = common_type(dtypes)
    if is_discrete(dtype):
        raise InputError(f"it needs floats, not {type_name(dtype)}")
    return dtype


def known_indices(indices: Operand) -> Array:
    if indices.constant is None:
        raise InputError("computed indices are not supported")
    return indices.constant
