"""Matrix products."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve, ticking
from torchlean._types import Array, Shape
from torchlean.floats._rounding import BINARY32
from torchlean.ops._affine import Affine, Bias
from torchlean.ops._bilinear import products
from torchlean.ops._composite import Composite
from torchlean.ops._maps import Collect, LinearMap, Product, broadcast_map, numbered
from torchlean.ops._op import Attributes, Op, Operand, Use, V, broadcast
from torchlean.ops._rule import STEP_BYTES, Rule, Stage

_MOST_PRODUCTS = 4_000_000  # each is an element of a step


class MatMul(Op):
    """As numpy.matmul: batch axes broadcast, and a vector counts as one row or one column."""

    name = "matmul"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        left, right = shapes
        if not left or not right or left[-1] != as_matrices(left, right)[1][-2]:
            raise InputError(f"shapes {list(left)} and {list(right)} cannot be multiplied")
        columns = right[-1:] if len(right) > 1 else ()
        return broadcast(left[:-2], right[:-2]) + left[-2:-1] + columns

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        shapes = [operand.shape for operand in operands]
        left, right = map(np.reshape, operands, as_matrices(*shapes))
        return _left_to_right(left, right).reshape(self.shape(shapes, attributes))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        shapes = as_matrices(*(operand.shape for operand in use.operands))
        left, right = (item.reshape(s) for item, s in zip(use.operands, shapes, strict=True))
        grid = cotangent.reshape(self.shape(shapes, {}))
        if position == 0:
            found = grid @ right.mT
        elif right.ndim == 2:
            found = left.flatten(0, -2).mT @ grid.flatten(0, -2)
        else:
            found = left.mT @ grid
        return found._summed_to(shapes[position]).reshape(use.operands[position].shape)

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        shapes = as_matrices(*(operand.shape for operand in operands))
        left, right = (
            Operand(matrix, None if constant is None else constant.reshape(matrix), source)
            for matrix, (_, constant, source) in zip(shapes, operands, strict=True)
        )
        part, stage = _product(left, right, False, False, 1.0, dtype)
        return Affine([part], [], math.prod(shape), dtype, stage)


class Gemm(Composite):
    """alpha·A·B + beta·C, where A and B may be stored transposed and C may be absent."""

    name = "gemm"
    factors = 2

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        left, right = shapes[0], shapes[1]
        if len(left) != 2 or len(right) != 2:
            raise InputError(f"it needs two matrices, not shapes {list(left)} and {list(right)}")
        rows, inner = _swapped(left, attributes["transpose_a"])
        depth, columns = _swapped(right, attributes["transpose_b"])
        if inner != depth:
            note = ", the second transposed," if attributes["transpose_b"] else ""
            raise InputError(f"shapes {list(left)} and {list(right)}{note} cannot be multiplied")
        shape = rows, columns
        if broadcast(shape, *shapes[2:]) != shape:
            raise InputError(f"a bias of shape {list(shapes[2])} does not fit {list(shape)}")
        return shape

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        left = operands[0].T if attributes["transpose_a"] else operands[0]
        right = operands[1].T if attributes["transpose_b"] else operands[1]
        total = _scaled(left @ right, attributes["alpha"])
        for bias in operands[2:] if attributes["beta"] else ():  # not even a NaN counts then
            total = total + _scaled(bias, attributes["beta"])
        return total

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        if position == 2:
            return _scaled(cotangent, use.attributes["beta"])
        swaps = use.attributes["transpose_a"], use.attributes["transpose_b"]
        factors = [(cotangent, False), (use.operands[1 - position], not swaps[1 - position])]
        if position == 1:
            factors.reverse()
        if swaps[position]:
            factors = [(factor, not swap) for factor, swap in reversed(factors)]
        (left, swap_left), (right, swap_right) = factors
        attributes = {"transpose_a": swap_left, "transpose_b": swap_right, "beta": 1.0}
        return left._op(self.name, right, alpha=use.attributes["alpha"], **attributes)

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        alpha, beta = attributes["alpha"], attributes["beta"]
        if alpha == 0:
            raise InputError("alpha = 0 is not supported")
        for factor in (alpha, beta):
            # A runtime would round it, and the envelope does not count that.
            if not math.isfinite(factor) or BINARY32.nearest(Fraction(factor)) != factor:
                raise InputError(f"alpha and beta must be float32 numbers, and {factor} is not")
        swaps = attributes["transpose_a"], attributes["transpose_b"]
        part, stage = _product(operands[0], operands[1], *swaps, alpha, dtype)
        parts, biases = [part], []
        roundings = int(beta != 1)
        for bias in operands[2:]:
            if bias.constant is None:
                parts.append(broadcast_map(bias.shape, shape, np.array(beta, dtype), roundings))
            else:
                biases.append(Bias(np.broadcast_to(beta * bias.constant, shape).ravel(), roundings))
        return Affine(parts, biases, math.prod(shape), dtype, stage)


def _product(
    left: Operand, right: Operand, swap_left: bool, swap_right: bool, factor: float, dtype: np.dtype
) -> tuple[LinearMap, Stage | None]:
    if left.constant is None and right.constant is None:
        if factor != 1:
            raise InputError("a product of two computed tensors is supported only with alpha = 1")
        return _computed_product(left, right, swap_left, swap_right, dtype)
    # W·x is the transpose of xᵀ·Wᵀ.
    mirrored = left.constant is not None
    if mirrored:
        left, right, swap_left, swap_right = right, left, not swap_right, not swap_left
    assert left.constant is None
    assert right.constant is not None
    weights = right.constant.mT if swap_right else right.constant
    part = Product(
        weights=weights if factor == 1 else weights * factor,
        roundings=1 if factor == 1 else 2,
        factor=factor,
        input_shape=_swapped(left.shape, swap_left),
        swap_input=swap_left,
        swap_output=mirrored,
    )
    return part, None


def _computed_product(
    left: Operand, right: Operand, swap_left: bool, swap_right: bool, dtype: np.dtype
) -> tuple[LinearMap, Stage]:
    """The single products, laid out as (…, row, column, term), and the map that adds them up."""
    rows, columns = numbered(left.shape), numbered(right.shape)
    rows = (rows.mT if swap_left else rows)[..., :, None, :]
    columns = (columns if swap_right else columns.mT)[..., None, :, :]
    *shape, terms = broadcast(rows.shape, columns.shape)
    size = math.prod(shape)
    if not 0 < size * terms <= _MOST_PRODUCTS:
        raise InputError(
            f"it has {size * terms:,} products of two computed numbers; "
            f"from 1 to {_MOST_PRODUCTS:,} are supported"
        )
    reserve(STEP_BYTES * size * terms)
    stage = Stage(products([left, right], [rows, columns], dtype), 2, size * terms)
    return Collect.summing(np.arange(size).repeat(terms), size, dtype), stage


def _swapped(shape: Shape, swap: bool) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2]) if swap else shape


def as_matrices(left: Shape, right: Shape) -> tuple[Shape, Shape]:
    return (left if len(left) > 1 else (1, *left)), (right if len(right) > 1 else (*right, 1))


def _left_to_right(left: Array, right: Array) -> Array:
    if not left.shape[-1]:
        return left @ right
    total: Array = left[..., :1] * right[..., :1, :]
    for term in ticking(range(1, left.shape[-1])):
        total += left[..., term : term + 1] * right[..., term : term + 1, :]
    return total


def _scaled(values: V, factor: float) -> V:
    return values if factor == 1 else values * factor
