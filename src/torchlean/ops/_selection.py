"""Ops that choose elements by values known only when they run."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._affine import Affine
from torchlean.ops._maps import Collect, Pick, numbered
from torchlean.ops._op import Attributes, Op, Operand, Use, V
from torchlean.ops._rule import Rule
from torchlean.storage._scalars import BOOL, DType, kind, type_name


class Indexed(Op):
    """Operands: values (batch, rows, width) and integer indices (batch, count)."""

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if kind(dtypes[1]) not in "iu":
            raise InputError(f"indices must be integers, not {type_name(dtypes[1])}")
        return dtypes[0]


class Gather(Indexed):
    """result[b, i] = values[b, indices[b, i]]"""

    name = "gather"
    moves_only = True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        values, indices = shapes
        if len(values) != 3 or len(indices) != 2 or values[0] != indices[0]:
            raise InputError(f"indices of shape {list(indices)} do not fit shape {list(values)}")
        return (*indices, values[2])

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        values, indices = operands
        require_in_range(indices, values.shape[1])
        return values[np.arange(len(values))[:, None], indices]

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        values, indices = use.operands
        return cotangent._op("scatter_add", indices, rows=values.shape[1])

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        values, indices = operands
        part = Pick.copying(_chosen(values.shape, indices), math.prod(values.shape), dtype)
        return Affine([part], [], math.prod(shape), dtype)


class ScatterAdd(Indexed):
    """From zero, result[b, indices[b, i]] += values[b, i], in the order of i."""

    name = "scatter_add"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        values, indices = shapes
        if len(values) != 3 or values[:2] != indices:
            raise InputError(f"indices of shape {list(indices)} do not fit shape {list(values)}")
        return (values[0], attributes["rows"], values[2])

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        values, indices = operands
        require_in_range(indices, attributes["rows"])
        zero = type(values.flat[0])(0) if values.size else 0
        total = np.full(self.shape([values.shape, indices.shape], attributes), zero, values.dtype)
        np.add.at(total, (np.arange(len(values))[:, None], indices), values)
        return total

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent._op("gather", use.operands[1])

    def rule(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
    ) -> Rule:
        size = math.prod(shape)
        return Affine([Collect.summing(_chosen(shape, operands[1]), size, dtype)], [], size, dtype)


class TopKMask(Op):
    """True at the `k` largest along the last axis. Of equals, the lower index wins."""

    name = "top_k_mask"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        (shape,), k = shapes, attributes["k"]
        if not shape or not 0 <= k <= shape[-1]:
            raise InputError(f"k = {k} does not fit the last axis of shape {list(shape)}")
        return shape

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        return BOOL

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        ranks = operands[0][..., ::-1].argsort(-1, kind="stable").argsort(-1)[..., ::-1]
        return np.asarray(ranks >= ranks.shape[-1] - attributes["k"])


def _chosen(table: Shape, indices: Operand) -> Array:
    """The flat positions, in a table of this shape, that the indices name."""
    if indices.constant is None:
        raise InputError("computed indices are not supported")
    return Gather().evaluate([numbered(table), indices.constant], {})


def require_in_range(indices: Array, rows: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < rows:
        wrong = indices[(indices < 0) | (indices >= rows)][0]
        raise InputError(f"index {wrong} is out of range for an axis of size {rows}")


SELECTION = (Gather(), ScatterAdd(), TopKMask())
