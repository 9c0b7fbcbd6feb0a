"""Ops that choose elements by values known only when they run."""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Op, Operand, Summing, Use, known_indices
from torchlean.ops._shapes import numbered
from torchlean.ops._signature import ORDERED, is_natural, is_positive
from torchlean.ops._value import V
from torchlean.storage._scalars import BOOL, DType, kind, type_name


class Indexed(Op):
    """Operands: values (batch, rows, width) and integer indices (batch, count)."""

    arity = (2,)

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if kind(dtypes[1]) not in "iu":
            raise InputError(f"indices must be integers, not {type_name(dtypes[1])}")
        return dtypes[0]

    def require_constants(self, operands: Sequence[Operand], attributes: Attributes) -> None:
        values, indices = operands
        if indices.constant is not None:
            require_in_range(indices.constant, attributes.get("rows", values.shape[1]))


class Gather(Indexed):
    """result[b, i] = values[b, indices[b, i]]"""

    name = "gather"
    bounded_as, moves_only = Kind.GATHER, True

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


class ScatterAdd(Indexed, Summing):
    """From zero, result[b, indices[b, i]] += values[b, i], in the order of i."""

    name = "scatter_add"
    attributes = {"rows": is_positive}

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

    def destinations(
        self, operands: Sequence[Operand], attributes: Attributes, shape: Shape
    ) -> Array:
        return Gather().evaluate([numbered(shape), known_indices(operands[1])], {})


class TopKMask(Op):
    """True at the `k` largest along the last axis. Of equals, the lower index wins."""

    name = "top_k_mask"
    may_sum = needs_vjp = False
    takes, attributes = ORDERED, {"k": is_natural}
    bounded_as = Kind.TOP_K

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


def require_in_range(indices: Array, rows: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < rows:
        wrong = indices[(indices < 0) | (indices >= rows)][0]
        raise InputError(f"index {wrong} is out of range for an axis of size {rows}")
