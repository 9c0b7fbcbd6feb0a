"""Ops that only move elements. Their rule is found by running them on element numbers."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._affine import Affine, Bias
from torchlean.ops._maps import Pick
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.ops._rule import Rule


class Layout(Op):
    moves_only = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        # Elements of no bytes: NumPy works out the shape and allocates nothing.
        blanks = [np.empty(shape, np.dtype([])) for shape in shapes]
        try:
            return self.evaluate(blanks, attributes).shape
        except (ValueError, IndexError) as error:
            listed = ", ".join(str(list(shape)) for shape in shapes)
            raise InputError(f"it does not fit operands of shape {listed}: {error}") from None

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        sizes = [math.prod(operand.shape) for operand in operands]
        numbers = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        shaped = [part.reshape(o.shape) for part, o in zip(numbers, operands, strict=True)]
        origin = self.evaluate(shaped, attributes).ravel()
        parts, biases = [], []
        for operand, size in zip(operands, sizes, strict=True):
            mine = (origin >= 0) & (origin < size)
            index, weights = origin * mine, mine.astype(dtype)
            if operand.constant is None:
                parts.append(Pick(index=index, input_size=size, weights=weights, roundings=0))
            elif size:
                biases.append(Bias(operand.constant.ravel()[index] * weights))
            origin = origin - size
        return Affine(parts, biases, len(origin), dtype)


class Reshape(Layout):
    name = "reshape"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0].reshape(attributes["shape"])


class Transpose(Layout):
    name = "transpose"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0].transpose(attributes["axes"])


class Broadcast(Layout):
    name = "broadcast"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.broadcast_to(operands[0], attributes["shape"])


class Take(Layout):
    """numpy.take with fixed indices, given flat with their shape. A slice is one too."""

    name = "take"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        indices = np.array(attributes["indices"], np.int64).reshape(attributes["index_shape"])
        return np.asarray(np.take(operands[0], indices, attributes["axis"]))


class Concat(Layout):
    name = "concat"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.concatenate(operands, int(attributes["axis"]))
