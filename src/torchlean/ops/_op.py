"""The interface of an op."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._rule import Rule

Attributes: TypeAlias = Mapping[str, Any]


class Operand(NamedTuple):
    shape: Shape
    constant: Array | None
    """None if the operand is computed."""


class Op(ABC):
    name: str
    moves_only = False
    """It copies elements and computes nothing, so folding it cannot hide a rounding."""

    @abstractmethod
    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        """Raises InputError if the operands do not fit."""

    @abstractmethod
    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        """The op's meaning in its operands' own arithmetic: sums left to right, with no FMA."""

    @abstractmethod
    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        """A rule that computes in `dtype`, the type of the constants.

        Raises InputError if this mix of constant and computed operands cannot be bounded.
        """


def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise InputError(f"shapes {listed} cannot be broadcast together") from None
