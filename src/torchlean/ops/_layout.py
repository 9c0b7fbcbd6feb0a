"""Ops that only move elements. Their rule is found by running them on element numbers."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._affine import Affine, Bias
from torchlean.ops._indexing import as_slices
from torchlean.ops._maps import Pick
from torchlean.ops._op import Attributes, Op, Operand, Use, V, broadcast
from torchlean.ops._rule import Rule
from torchlean.storage._scalars import INT64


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

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        shape = tuple(attributes["shape"])
        if math.prod(shape) != math.prod(shapes[0]) or min(shape, default=0) < 0:
            raise InputError(f"shape {list(shapes[0])} does not fit shape {list(shape)}")
        return shape

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.reshape(use.operands[0].shape)


class Detach(Layout):
    name = "detach"
    detaches = True

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0]


class Transpose(Layout):
    name = "transpose"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0].transpose(attributes["axes"])

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.permute(np.argsort(use.attributes["axes"]).tolist())


class Broadcast(Layout):
    name = "broadcast"

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        wanted = tuple(attributes["shape"])
        if broadcast(shapes[0], wanted) != wanted:
            raise InputError(f"shape {list(shapes[0])} cannot be expanded to {list(wanted)}")
        return wanted

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.broadcast_to(operands[0], attributes["shape"])

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent


class Slice(Layout):
    name = "slice"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0][as_slices(attributes["ranges"])]

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        shape, ranges = use.operands[0].shape, use.attributes["ranges"]
        return cotangent._op("place", cotangent._like(0), shape=shape, ranges=ranges)


class Place(Layout):
    """The first operand put at `ranges` in `shape`, and the scalar second one everywhere else."""

    name = "place"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        placed = np.full(attributes["shape"], operands[1], operands[0].dtype)
        placed[as_slices(attributes["ranges"])] = operands[0]
        return placed

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        inside = cotangent._sliced(use.attributes["ranges"])
        return cotangent.sum() - inside.sum() if position else inside


class Take(Layout):
    """numpy.take with fixed indices, given flat with their shape."""

    name = "take"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        indices = np.array(attributes["indices"], np.int64).reshape(attributes["index_shape"])
        return np.asarray(np.take(operands[0], indices, attributes["axis"]))

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (source,), axis = operands, attributes["axis"]
        before, size, after = source.shape[:axis], source.shape[axis], source.shape[axis + 1 :]
        rows, count = math.prod(before), len(attributes["indices"])
        positions = source._constant(np.mod(attributes["indices"], max(size, 1)), INT64)
        table = source.reshape(rows, size, math.prod(after))
        taken = table._op("gather", positions.expand(rows, count))
        return taken.reshape(*before, *attributes["index_shape"], *after)


class Concat(Layout):
    name = "concat"

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.concatenate(operands, int(attributes["axis"]))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        axis = use.attributes["axis"]
        *earlier, length = (operand.shape[axis] for operand in use.operands[: position + 1])
        return cotangent.narrow(axis, sum(earlier), length)
