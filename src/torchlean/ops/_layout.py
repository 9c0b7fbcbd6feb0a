"""Ops that only move elements."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_SIZE
from torchlean._types import Array, Shape
from torchlean.ops._indexing import Ranges, as_slices
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Op, Use
from torchlean.ops._shapes import broadcast
from torchlean.ops._signature import (
    are_naturals,
    each,
    has_axes,
    is_natural,
    is_signed,
    record,
    require_shape,
)
from torchlean.ops._value import V
from torchlean.storage._scalars import INT64

_are_ranges = each(record(is_natural, is_natural, is_signed))


class Layout(Op):
    bounded_as, moves_only = Kind.LAYOUT, True

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        # Elements of no bytes: NumPy works out the shape and allocates nothing.
        blanks = [np.empty(shape, np.dtype([])) for shape in shapes]
        try:
            return self.evaluate(blanks, attributes).shape
        except (ValueError, IndexError) as error:
            listed = ", ".join(str(list(shape)) for shape in shapes)
            raise InputError(f"it does not fit operands of shape {listed}: {error}") from None


class Reshape(Layout):
    name = "reshape"
    attributes = {"shape": are_naturals}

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
    attributes = {"axes": are_naturals}

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0].transpose(attributes["axes"])

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent.permute(np.argsort(use.attributes["axes"]).tolist())


class Broadcast(Layout):
    name = "broadcast"
    attributes = {"shape": are_naturals}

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
    attributes = {"ranges": _are_ranges}

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return operands[0][as_slices(attributes["ranges"])]

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        shape, ranges = use.operands[0].shape, use.attributes["ranges"]
        return cotangent._op("place", cotangent._like(0), shape=shape, ranges=ranges)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return _lie_inside(shapes[0], attributes["ranges"])


class Place(Layout):
    """The first operand put at `ranges` in `shape`, and the scalar second one everywhere else."""

    name = "place"
    arity = (2,)
    attributes = {"shape": are_naturals, "ranges": _are_ranges}

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        placed = np.full(attributes["shape"], operands[1], operands[0].dtype)
        placed[as_slices(attributes["ranges"])] = operands[0]
        return placed

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        inside = cotangent._sliced(use.attributes["ranges"])
        return cotangent.sum() - inside.sum() if position else inside

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        counts = tuple(count for _, count, _ in attributes["ranges"])
        is_inside = _lie_inside(attributes["shape"], attributes["ranges"])
        return list(shapes) == [counts, ()] and is_inside


class Take(Layout):
    """numpy.take with fixed indices, given flat with their shape."""

    name = "take"
    attributes = {
        "axis": is_natural,
        "indices": each(is_signed, math.inf),
        "index_shape": are_naturals,
    }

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

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        (shape,), axis, indices = shapes, attributes["axis"], attributes["indices"]
        require_shape((*shape[:axis], *attributes["index_shape"], *shape[axis + 1 :]))
        return axis < len(shape) and all(-shape[axis] <= index < shape[axis] for index in indices)


class Concat(Layout):
    name = "concat"
    arity, takes_empty = range(1, MAX_SIZE), True
    attributes = {"axis": is_natural}

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        return np.concatenate(operands, int(attributes["axis"]))

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        axis = use.attributes["axis"]
        *earlier, length = (operand.shape[axis] for operand in use.operands[: position + 1])
        return cotangent.narrow(axis, sum(earlier), length)

    def fits(self, shapes: Sequence[Shape], attributes: Attributes) -> bool:
        return has_axes(shapes[0], [attributes["axis"]]) and sum(map(math.prod, shapes)) <= MAX_SIZE


def _lie_inside(shape: Shape, ranges: Ranges) -> bool:
    return len(ranges) == len(shape) and all(
        step != 0 and (not count or (start < size and 0 <= start + (count - 1) * step < size))
        for size, (start, count, step) in zip(shape, ranges, strict=True)
    )
