"""Matrix products."""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Array, Shape
from torchlean.ops._composite import Composite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Op, Use
from torchlean.ops._shapes import broadcast
from torchlean.ops._signature import CONTINUOUS, is_finite, is_flag
from torchlean.ops._value import V


class MatMul(Op):
    """As numpy.matmul: batch axes broadcast, and a vector counts as one row or one column."""

    name = "matmul"
    onnx = "MatMul"
    arity = (2,)
    bounded_as, factors = Kind.MATRIX_PRODUCT, 2
    rational = smooth = True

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


class Gemm(Composite):
    """alpha·A·B + beta·C, where A and B may be stored transposed and C may be absent."""

    name = "gemm"
    arity, takes = (2, 3), CONTINUOUS
    attributes = {
        "alpha": is_finite,
        "beta": is_finite,
        "transpose_a": is_flag,
        "transpose_b": is_flag,
    }
    bounded_as, factors = Kind.SCALED_MATRIX_PRODUCT, 2
    rational = smooth = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        left, right = shapes[0], shapes[1]
        if len(left) != 2 or len(right) != 2:
            raise InputError(f"it needs two matrices, not shapes {list(left)} and {list(right)}")
        rows, inner = swapped(left, attributes["transpose_a"])
        depth, columns = swapped(right, attributes["transpose_b"])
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


def swapped(shape: Shape, swap: bool) -> Shape:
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
