"""How each ONNX op becomes our ops. Arithmetic on shapes is done here and leaves no node."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.formats._onnx_proto import element_type
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._op import broadcast


@dataclass(frozen=True)
class Call:
    """One ONNX node being read. An omitted optional input is None."""

    builder: GraphBuilder
    name: str
    inputs: Sequence[int | None]
    attributes: dict[str, Any]
    output_count: int

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def input(self, position: int) -> int:
        node = self.inputs[position] if self.has(position) else None
        if node is None:
            raise InputError(f"input {position} is missing")
        return node

    def all_inputs(self) -> list[int]:
        return [self.input(position) for position in range(len(self.inputs))]

    def shape(self, position: int = 0) -> Shape:
        return self.builder.nodes[self.input(position)].shape

    def dtype(self, position: int = 0) -> np.dtype:
        return np.dtype(self.builder.nodes[self.input(position)].dtype)

    def value(self, position: int) -> Array:
        if self.input(position) not in self.builder.values:
            raise InputError(f"input {position} is computed, but only a constant is supported")
        return self.builder.values[self.input(position)]

    def integer_value(self, position: int) -> Array:
        if self.dtype(position).kind == "f":
            raise InputError(f"input {position} is a float, but only integers are supported")
        return self.value(position)

    def attribute(self, name: str) -> Any:
        if name not in self.attributes:
            raise InputError(f"the attribute '{name}' is missing")
        return self.attributes[name]

    def integers(
        self, position: int, attribute: str, default: Sequence[int] | None = None
    ) -> list[int]:
        """A list that new opsets pass as an input and old ones as an attribute."""
        if self.has(position):
            return [int(item) for item in self.integer_value(position).ravel()]
        if default is not None and attribute not in self.attributes:
            return list(default)
        return list(self.attribute(attribute))

    def emit(self, op: str, *inputs: int, **attributes: Any) -> int:
        return self.builder.apply(op, inputs, self.name, **attributes)

    def constant(self, value: Any) -> int:
        return self.builder.constant(np.asarray(value), self.name)

    def reshaped(self, shape: Sequence[int]) -> int:
        return self.emit("reshape", self.input(0), shape=tuple(shape))

    def taken(self, node: int, axis: int, indices: Array) -> int:
        flat = tuple(indices.ravel().tolist())
        return self.emit("take", node, axis=axis, indices=flat, index_shape=indices.shape)


Reader = Callable[[Call], int | list[int]]


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def _elementwise(op: str, on_integers: Callable[..., Array], arity: int = 2) -> Reader:
    def read(call: Call) -> int:
        if "axis" in call.attributes:
            raise InputError("broadcasting along 'axis', from before opset 7, is not supported")
        if call.dtype().kind == "f":
            return call.emit(op, *map(call.input, range(arity)))
        return call.constant(on_integers(*map(call.integer_value, range(arity))))

    return read


def _on_integers(function: Callable[..., Array], arity: int) -> Reader:
    return lambda call: call.constant(function(*map(call.integer_value, range(arity))))


def _truncated_quotient(top: Array, bottom: Array) -> Array:
    if not bottom.all():
        raise InputError("it divides by zero")
    return np.asarray((top - np.fmod(top, bottom)) // bottom)


def _gemm(call: Call) -> int:
    alpha, beta = (float(call.attributes.get(name, 1)) for name in ("alpha", "beta"))
    if not math.isfinite(alpha + beta):
        raise InputError("alpha or beta is NaN or infinite")
    return call.emit(
        "gemm",
        *map(call.input, range(3 if call.has(2) else 2)),
        alpha=alpha,
        beta=beta,
        transpose_a=bool(call.attributes.get("transA")),
        transpose_b=bool(call.attributes.get("transB")),
    )


def _constant(call: Call) -> int:
    for name, dtype in (("float", np.float32), ("int", np.int64)):
        for key in (f"value_{name}", f"value_{name}s"):
            if key in call.attributes:
                return call.constant(np.array(call.attributes[key], dtype))
    return call.constant(call.attribute("value"))


def _constant_of_shape(call: Call) -> int:
    fill = np.reshape(call.attributes.get("value", np.float32(0)), ())
    return call.constant(np.broadcast_to(fill, call.integers(0, "shape")))


def _cast(call: Call) -> int:
    dtype = element_type(call.attribute("to"))
    if dtype == call.dtype():
        return call.input(0)
    value = call.integer_value(0)
    if dtype.kind == "f" and value.astype(dtype).tolist() != value.tolist():
        raise InputError("a cast that rounds is not supported")
    return call.constant(value.astype(dtype))


def _dropout(call: Call) -> int:
    if call.has(2) and call.value(2).any():
        raise InputError("it is in training mode; export the model in evaluation mode")
    return call.input(0)


def _shape(call: Call) -> int:
    wanted = slice(call.attributes.get("start"), call.attributes.get("end"))
    return call.constant(np.array(call.shape()[wanted], np.int64))


def _reduce_prod(call: Call) -> int:
    axes = call.integers(1, "axes", [])
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return call.input(0)
    keep = bool(call.attributes.get("keepdims", 1))
    return call.constant(np.prod(call.integer_value(0), tuple(axes) or None, keepdims=keep))


def _flatten(call: Call) -> int:
    shape, axis = call.shape(), call.attributes.get("axis", 1)
    if axis != len(shape):
        axis = _axis(axis, len(shape))
    return call.reshaped([math.prod(shape[:axis]), math.prod(shape[axis:])])


def _reshape(call: Call) -> int:
    sizes = call.integers(1, "shape")
    if not call.attributes.get("allowzero"):
        sizes = [size or call.shape()[axis] for axis, size in enumerate(sizes)]
    known = math.prod(size for size in sizes if size != -1)
    if known and sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = math.prod(call.shape()) // known
    return call.reshaped(sizes)


def _squeeze(call: Call) -> int:
    shape = call.shape()
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    axes = {_axis(axis, len(shape)) for axis in call.integers(1, "axes", []) or ones}
    return call.reshaped([size for axis, size in enumerate(shape) if axis not in axes])


def _unsqueeze(call: Call) -> int:
    sizes, axes = list(call.shape()), call.integers(1, "axes")
    for axis in sorted([_axis(axis, len(sizes) + len(axes)) for axis in axes]):
        sizes.insert(axis, 1)
    return call.reshaped(sizes)


def _transpose(call: Call) -> int:
    axes = call.attributes.get("perm", reversed(range(len(call.shape()))))
    return call.emit("transpose", call.input(0), axes=tuple(axes))


def _expand(call: Call) -> int:
    shape = broadcast(call.shape(), tuple(call.integers(1, "shape")))
    return call.emit("broadcast", call.input(0), shape=shape)


def _concat(call: Call) -> int:
    axis = _axis(call.attribute("axis"), len(call.shape()))
    return call.emit("concat", *call.all_inputs(), axis=axis)


def _gather(call: Call) -> int:
    axis = _axis(call.attributes.get("axis", 0), len(call.shape()))
    return call.taken(call.input(0), axis, call.integer_value(1))


def _slice(call: Call) -> int:
    node, shape = call.input(0), call.shape()
    starts, ends = call.integers(1, "starts"), call.integers(2, "ends")
    axes = call.integers(3, "axes", range(len(starts)))
    steps = call.integers(4, "steps", [1] * len(starts))
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        axis = _axis(axis, len(shape))
        # Going backwards, ONNX clamps a start before the axis to 0, where Python takes nothing.
        node = call.taken(node, axis, np.arange(shape[axis])[max(start, -shape[axis]) : end : step])
    return node


def _split(call: Call) -> list[int]:
    axis = _axis(call.attributes.get("axis", 0), len(call.shape()))
    length = call.shape()[axis]
    sizes = call.integers(1, "split", [-(-length // call.output_count)] * call.output_count)
    pieces = np.split(np.arange(length), np.cumsum(sizes)[:-1])
    return [call.taken(call.input(0), axis, piece) for piece in pieces]


READERS: dict[str, Reader] = {
    "Add": _elementwise("add", np.add),
    "Cast": _cast,
    "Concat": _concat,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Div": _elementwise("div", _truncated_quotient),
    "Dropout": _dropout,
    "Equal": _on_integers(np.equal, 2),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Gemm": _gemm,
    "Identity": lambda call: call.input(0),
    "MatMul": lambda call: call.emit("matmul", call.input(0), call.input(1)),
    "Mul": _elementwise("mul", np.multiply),
    "Neg": _elementwise("neg", np.negative, 1),
    "Range": _on_integers(np.arange, 3),
    "ReduceProd": _reduce_prod,
    "Relu": lambda call: call.emit("relu", call.input(0)),
    "Reshape": _reshape,
    "Shape": _shape,
    "Size": lambda call: call.constant(np.int64(math.prod(call.shape()))),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Sub": _elementwise("sub", np.subtract),
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
    "Where": _on_integers(np.where, 3),
}
