"""Linear maps with constant weights: the parts of an affine rule."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ops._rule import Interval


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

    @abstractmethod
    def apply(self, inputs: Array, weights: Array) -> Array: ...

    @abstractmethod
    def transpose(self, coefficients: Array) -> Array:
        """A new array."""

    def unit(self) -> float | None:
        """1 or −1 if the map is that multiple of the identity, and exact."""
        return None

    def negated(self) -> Self:
        return replace(self, weights=-self.weights)

    @cached_property
    def magnitudes(self) -> Array:
        return np.abs(self.weights)

    @cached_property
    def pattern(self) -> Array:
        nonzero: Array = (self.weights != 0).astype(self.weights.dtype)
        return nonzero

    @cached_property
    def largest(self) -> float:
        return float(self.magnitudes.max())


@dataclass(frozen=True, eq=False, kw_only=True)
class Pick(LinearMap):
    """output[i] = weights[i]·input[index[i]]: scaling, broadcasting and every change of layout."""

    index: Array
    input_size: int

    @classmethod
    def copying(cls, index: Array, input_size: int, dtype: np.dtype) -> Self:
        weights = np.ones(index.size, dtype)
        return cls(index=index.ravel(), input_size=input_size, weights=weights, roundings=0)

    @cached_property
    def _in_place(self) -> bool:
        return np.array_equal(self.index, np.arange(self.input_size))

    def values(self, inputs: Array) -> Array:
        """The elements picked, without their weights."""
        return inputs if self._in_place else inputs[:, self.index]

    def interval(self, bounds: Interval) -> Interval:
        return Interval(*map(self.values, bounds))

    def apply(self, inputs: Array, weights: Array) -> Array:
        picked: Array = self.values(inputs) * weights
        return picked

    def transpose(self, coefficients: Array) -> Array:
        scaled: Array = coefficients * self.weights
        return scaled if self._in_place else _totals(scaled, self.index, self.input_size)

    def unit(self) -> float | None:
        if self.roundings or not self._in_place:
            return None
        return next((sign for sign in (1.0, -1.0) if (self.weights == sign).all()), None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Collect(LinearMap):
    """Each weights[i]·input[i] is a term of output[index[i]]: sums, means and scatters."""

    index: Array
    output_size: int

    is_dot = True

    @classmethod
    def summing(cls, index: Array, output_size: int, dtype: np.dtype, divisor: int = 1) -> Self:
        return cls(
            index=index.ravel(),
            output_size=output_size,
            weights=np.full(index.size, 1 / divisor, dtype),
            roundings=0 if divisor == 1 else 2,
            factor=1 / divisor,
        )

    def apply(self, inputs: Array, weights: Array) -> Array:
        return _totals(inputs * weights, self.index, self.output_size)

    def transpose(self, coefficients: Array) -> Array:
        spread: Array = coefficients[:, self.index] * self.weights
        return spread


def _totals(terms: Array, index: Array, size: int) -> Array:
    """In each row, the sums of the terms that have the same index."""
    total = np.zeros(len(terms) * size, terms.dtype)
    # NumPy has a fast path for one axis only.
    np.add.at(total, (np.arange(len(terms))[:, None] * size + index).ravel(), terms.ravel())
    return total.reshape(len(terms), size)


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(LinearMap):
    """input @ weights, with NumPy's broadcasting; both have two axes or more."""

    input_shape: Shape
    swap_input: bool = False
    """The input is stored as the transpose of `input_shape`."""
    swap_output: bool = False

    is_dot = True

    @cached_property
    def _output_shape(self) -> Shape:
        batch = np.broadcast_shapes(self.input_shape[:-2], self.weights.shape[:-2])
        return (*batch, self.input_shape[-2], self.weights.shape[-1])

    @cached_property
    def _aligned_input_shape(self) -> Shape:
        return (1,) * (len(self._output_shape) - len(self.input_shape)) + self.input_shape

    @cached_property
    def _transposed(self) -> Array:
        return np.ascontiguousarray(self.weights.mT)

    def apply(self, inputs: Array, weights: Array) -> Array:
        matrices = _unflatten(inputs, self._aligned_input_shape, self.swap_input)
        return _flatten(_multiply(matrices, weights), self.swap_output)

    def transpose(self, coefficients: Array) -> Array:
        matrices = _unflatten(coefficients, self._output_shape, self.swap_output)
        product = _multiply(matrices, self._transposed)
        sizes = enumerate(self._aligned_input_shape, 1)
        repeated = tuple(axis for axis, size in sizes if size != product.shape[axis])
        if repeated:
            product = product.sum(repeated, keepdims=True)
        return _flatten(product, self.swap_input)


def _multiply(matrices: Array, weights: Array) -> Array:
    if weights.ndim > 2:
        return matrices @ weights
    # One call to BLAS instead of one for each row.
    product: Array = matrices.reshape(-1, len(weights)) @ weights
    return product.reshape(*matrices.shape[:-1], weights.shape[1])


def _unflatten(flat: Array, shape: Shape, swap: bool) -> Array:
    if swap:
        return flat.reshape(len(flat), *shape[:-2], shape[-1], shape[-2]).mT
    return flat.reshape(len(flat), *shape)


def _flatten(matrices: Array, swap: bool) -> Array:
    return (matrices.mT if swap else matrices).reshape(len(matrices), math.prod(matrices.shape[1:]))


def numbered(shape: Shape) -> Array:
    """Each element's flat position."""
    return np.arange(math.prod(shape)).reshape(shape)


def broadcast_map(operand: Shape, shape: Shape, weights: Array, roundings: int) -> Pick:
    """Broadcast an operand to `shape` and scale it by `weights`."""
    return Pick(
        index=np.broadcast_to(numbered(operand), shape).ravel(),
        input_size=math.prod(operand),
        weights=np.broadcast_to(weights, shape).ravel(),
        roundings=roundings,
    )
