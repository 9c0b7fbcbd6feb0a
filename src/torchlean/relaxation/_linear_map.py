"""What every linear map with constant weights offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from torchlean._meter import reserve
from torchlean._types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearMap(ABC):
    """Each output is a sum of terms weight·input.

    A subclass says only which weight meets which input, so the same code serves the
    weights, their magnitudes and their pattern.
    """

    weights: Array
    roundings: int
    """How often binary32 may round one term before adding it: 0 for a copy, 1 for a product,
    2 for a product with a separate factor or with a reciprocal."""
    factor: float = 1.0
    """Included in `weights`, but a runtime may apply it to either operand or to partial sums."""

    is_dot: ClassVar[bool] = False
    is_local: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", frozen(self.weights))

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which is larger and quick to make again."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @abstractmethod
    def apply(self, inputs: Array, weights: Array) -> Array: ...

    @abstractmethod
    def transpose(self, coefficients: Array) -> Array:
        """A new array."""

    def unit(self) -> float | None:
        """1 or −1 if the map is that multiple of the identity, and exact."""
        return None

    @property
    def extra_terms(self) -> int:
        """As `Rule.extra_terms`."""
        return 0

    @property
    def is_one_to_one(self) -> bool:
        """Each output reads one input at most, and no two read the same."""
        return False

    def restricted(self, outputs: Array) -> "tuple[LinearMap, Array, Array] | None":
        """As `Rule.restricted`."""
        return None

    def negated(self) -> Self:
        return replace(self, weights=-self.weights)

    @cached_property
    def magnitudes(self) -> Array:
        reserve(self.weights.nbytes)
        return np.abs(self.weights)

    @cached_property
    def pattern(self) -> Array:
        reserve(1.25 * self.weights.nbytes)
        nonzero: Array = (self.weights != 0).astype(self.weights.dtype)
        return nonzero

    @cached_property
    def largest(self) -> float:
        return float(self.magnitudes.max())


def frozen(weights: Array) -> Array:
    """Contiguous and read-only, which lets a GPU keep its copy."""
    owner = weights.base if isinstance(weights.base, np.ndarray) else weights
    if owner.flags.writeable or not weights.flags.c_contiguous:
        reserve(weights.nbytes)
        weights = np.array(weights, order="C")
        weights.setflags(write=False)
    return weights
