"""The rules of products and quotients. With a constant, each is one `Affine`."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.floats._rounding import BINARY32
from torchlean.ops._linalg import as_matrices, swapped
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.ops._shapes import numbered
from torchlean.relaxation._affine import Affine, Bias
from torchlean.relaxation._maps import LinearMap, Product, broadcast_map
from torchlean.relaxation._rule import Rule, Stage


def product(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    scaled, factor = operands if operands[1].constant is not None else reversed(operands)
    if factor.constant is None:
        from torchlean.relaxation._bilinear import products

        return products(operands, [numbered(operand.shape) for operand in operands], dtype)
    return _scaling(scaled, factor.constant, 1, shape)


def quotient(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    scaled, divisor = operands
    assert divisor.constant is not None  # any other has stages
    if not divisor.constant.all():
        raise InputError("it divides by zero")
    # Two roundings, since a runtime may multiply by a rounded reciprocal.
    return _scaling(scaled, 1 / divisor.constant, 2, shape)


def _scaling(operand: Operand, weights: Array, roundings: int, shape: Shape) -> Rule:
    part = broadcast_map(operand.shape, shape, weights, roundings)
    return Affine([part], [], math.prod(shape), weights.dtype)


def matrix_product(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    shapes = as_matrices(*(operand.shape for operand in operands))
    left, right = (
        Operand(matrix, None if constant is None else constant.reshape(matrix), source)
        for matrix, (_, constant, source) in zip(shapes, operands, strict=True)
    )
    part, stage = _matrix_map(left, right, False, False, 1.0, dtype)
    return Affine([part], [], math.prod(shape), dtype, stage)


def scaled_matrix_product(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    alpha, beta = attributes["alpha"], attributes["beta"]
    if alpha == 0:
        raise InputError("alpha = 0 is not supported")
    for factor in (alpha, beta):
        # A runtime would round it, and the envelope does not count that.
        if not math.isfinite(factor) or BINARY32.nearest(Fraction(factor)) != factor:
            raise InputError(f"alpha and beta must be float32 numbers, and {factor} is not")
    swaps = attributes["transpose_a"], attributes["transpose_b"]
    part, stage = _matrix_map(operands[0], operands[1], *swaps, alpha, dtype)
    parts, biases = [part], []
    roundings = int(beta != 1)
    for bias in operands[2:]:
        if bias.constant is None:
            parts.append(broadcast_map(bias.shape, shape, np.array(beta, dtype), roundings))
        else:
            biases.append(Bias(np.broadcast_to(beta * bias.constant, shape).ravel(), roundings))
    return Affine(parts, biases, math.prod(shape), dtype, stage)


def _matrix_map(
    left: Operand, right: Operand, swap_left: bool, swap_right: bool, factor: float, dtype: np.dtype
) -> tuple[LinearMap, Stage | None]:
    if left.constant is None and right.constant is None:
        if factor != 1:
            raise InputError("a product of two computed tensors is supported only with alpha = 1")
        from torchlean.relaxation._bilinear import computed_product

        return computed_product(left, right, swap_left, swap_right, dtype)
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
        input_shape=swapped(left.shape, swap_left),
        swap_input=swap_left,
        swap_output=mirrored,
    )
    return part.compacted(), None
