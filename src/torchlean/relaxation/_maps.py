"""Linear maps with constant weights: the parts of an affine rule."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.ops._shapes import numbered
from torchlean.relaxation._linear_map import LinearMap as LinearMap
from torchlean.relaxation._linear_map import frozen

_MOST_COPIED = 2**18  # BLAS reads a larger matrix as fast through a transposed view
_SPARSE_FROM, _SPARSE_SHARE = 2**16, 1 / 30  # weights, and the share of them that is not zero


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
        return inputs if self._in_place else inputs.take(self.index, 1)

    def interval(self, bounds: Interval) -> Interval:
        return Interval(*map(self.values, bounds))

    def apply(self, inputs: Array, weights: Array) -> Array:
        picked: Array = self.values(inputs) * weights
        return picked

    def transpose(self, coefficients: Array) -> Array:
        return coefficients * self.weights if self._in_place else self._totals(coefficients)

    @cached_property
    def _totals(self) -> "_Totals":
        return _Totals(self.index, self.weights, self.input_size)

    @property
    def is_one_to_one(self) -> bool:
        return self._in_place or self._totals.most <= 1

    def restricted(self, outputs: Array) -> tuple[LinearMap, Array, Array]:
        index, weights = self.index[outputs], self.weights[outputs]
        inputs = np.unique(index[weights != 0] if weights.any() else index[:1])
        index = np.searchsorted(inputs, index) * (weights != 0)
        return replace(self, index=index, input_size=len(inputs), weights=weights), outputs, inputs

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
        return self._totals(inputs * weights)

    @cached_property
    def _totals(self) -> "_Totals":
        return _Totals(self.index, np.ones_like(self.weights), self.output_size)

    def transpose(self, coefficients: Array) -> Array:
        spread: Array = coefficients.take(self.index, 1) * self.weights
        return spread


class _Totals:
    """In each row, the sums of the weighted terms that have the same index."""

    def __init__(self, index: Array, weights: Array, size: int) -> None:
        self._index, self._weights, self._size = index, weights, size
        order = np.flatnonzero(weights)
        order = order[np.argsort(index[order], kind="stable")]
        turn = np.arange(len(order)) - np.searchsorted(index[order], index[order])
        self.most = int(turn.max(initial=0)) + 1
        self._table: tuple[Array, Array] | None = None
        if self.most * size <= 4 * max(len(index), size):  # else most of it would be padding
            self._table = (
                np.zeros((self.most, size), int),
                np.zeros((self.most, size), weights.dtype),
            )
            self._table[0][turn, index[order]] = order
            self._table[1][turn, index[order]] = weights[order]

    def __call__(self, terms: Array) -> Array:
        if self._table is not None:
            laid_out = terms.take(self._table[0], 1)
            laid_out *= self._table[1]
            return cast(Array, laid_out[:, 0] if self.most == 1 else laid_out.sum(1))
        total = np.zeros(len(terms) * self._size, terms.dtype)
        # NumPy has a fast path for one axis only.
        places = np.arange(len(terms))[:, None] * self._size + self._index
        np.add.at(total, places.ravel(), (terms * self._weights).ravel())
        return total.reshape(len(terms), self._size)


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(LinearMap):
    """input @ weights, with NumPy's broadcasting; both have two axes or more."""

    input_shape: Shape
    swap_input: bool = False
    """The input is stored as the transpose of `input_shape`."""
    swap_output: bool = False

    is_dot = True

    def compacted(self) -> LinearMap:
        """The same map, without its zeros if it is large and has little else."""
        if not self._is_of_a_vector or self.weights.size < _SPARSE_FROM:
            return self
        if not 0 < np.count_nonzero(self.weights) < _SPARSE_SHARE * self.weights.size:
            return self
        from torchlean.relaxation._sparse import Sparse

        return Sparse.of(self.weights, self.roundings, self.factor)

    def restricted(self, outputs: Array) -> tuple[LinearMap, Array, Array] | None:
        if not self._is_of_a_vector:
            return None
        columns = self.weights[:, outputs]
        inputs = np.flatnonzero(columns.any(1))
        part = replace(self, weights=columns[inputs], input_shape=(1, len(inputs)))
        return (part, outputs, inputs) if len(inputs) else None

    @property
    def _is_of_a_vector(self) -> bool:
        return self.weights.ndim == 2 and math.prod(self.input_shape[:-1]) == 1

    @cached_property
    def _output_shape(self) -> Shape:
        batch = np.broadcast_shapes(self.input_shape[:-2], self.weights.shape[:-2])
        return (*batch, self.input_shape[-2], self.weights.shape[-1])

    @cached_property
    def _aligned_input_shape(self) -> Shape:
        return (1,) * (len(self._output_shape) - len(self.input_shape)) + self.input_shape

    @cached_property
    def _transposed(self) -> Array:
        return self.weights.mT if self.weights.size > _MOST_COPIED else frozen(self.weights.mT)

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


def broadcast_map(operand: Shape, shape: Shape, weights: Array, roundings: int) -> Pick:
    """Broadcast an operand to `shape` and scale it by `weights`."""
    return Pick(
        index=np.broadcast_to(numbered(operand), shape).ravel(),
        input_size=math.prod(operand),
        weights=np.broadcast_to(weights, shape).ravel(),
        roundings=roundings,
    )
