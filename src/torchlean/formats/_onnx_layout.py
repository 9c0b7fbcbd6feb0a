"""Reading the ONNX ops that move elements."""

import itertools
import math

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Call
from torchlean.formats._onnx_proto import DETACHED
from torchlean.ops._shapes import broadcast, normal_axis


def read_concat(call: Call) -> int:
    return call.emit("concat", *call.all_inputs(), axis=call.axis())


def read_flatten(call: Call) -> int:
    shape, axis = call.shape(), call.attributes.get("axis", 1)
    if axis != len(shape):
        axis = normal_axis(axis, len(shape))
    return call.reshaped([math.prod(shape[:axis]), math.prod(shape[axis:])])


def read_reshape(call: Call) -> int:
    sizes = call.integers(1, "shape")
    if not call.attributes.get("allowzero"):
        sizes = [size or call.shape()[axis] for axis, size in enumerate(sizes)]
    known = math.prod(size for size in sizes if size != -1)
    if known and sizes.count(-1) == 1:
        sizes[sizes.index(-1)] = math.prod(call.shape()) // known
    return call.reshaped(sizes)


def read_squeeze(call: Call) -> int:
    shape = call.shape()
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    axes = {normal_axis(axis, len(shape)) for axis in call.integers(1, "axes", []) or ones}
    return call.reshaped([size for axis, size in enumerate(shape) if axis not in axes])


def read_unsqueeze(call: Call) -> int:
    sizes, axes = list(call.shape()), call.integers(1, "axes")
    for axis in sorted([normal_axis(axis, len(sizes) + len(axes)) for axis in axes]):
        sizes.insert(axis, 1)
    return call.reshaped(sizes)


def read_transpose(call: Call) -> int:
    axes = call.attributes.get("perm", reversed(range(len(call.shape()))))
    return call.emit("transpose", call.input(0), axes=tuple(axes))


def read_expand(call: Call) -> int:
    shape = broadcast(call.shape(), tuple(call.integers(1, "shape")))
    return call.emit("broadcast", call.input(0), shape=shape)


def read_identity(call: Call) -> int:
    return call.emit("detach", call.input(0)) if call.description == DETACHED else call.input(0)


def read_gather(call: Call) -> int:
    axis = call.axis(0)
    if call.input(1) not in call.builder.values and call.dtype(1).kind == "i":
        return call.symbol()[(*[slice(None)] * axis, call.symbol(1))].index
    indices = call.integer_value(1)
    flat = tuple(call.integers(1, "indices"))
    return call.emit("take", call.input(0), axis=axis, indices=flat, index_shape=indices.shape)


def read_slice(call: Call) -> int:
    shape = call.shape()
    starts, ends = call.integers(1, "starts"), call.integers(2, "ends")
    steps = call.integers(4, "steps", [1] * len(starts))
    # Going backwards, ONNX clamps a start before the axis to 0, where Python takes nothing.
    axes = zip(_distinct_axes(call, len(starts)), starts, ends, steps, strict=True)
    return call.sliced({a: slice(max(start, -shape[a]), end, step) for a, start, end, step in axes})


def read_split(call: Call) -> list[int]:
    axis = call.axis(0)
    length = call.shape()[axis]
    even = -(-length // call.output_count)
    sizes = call.integers(1, "split", []) or [even] * (call.output_count - 1)
    if len(sizes) < call.output_count:
        sizes.append(length - sum(sizes))
    if sum(sizes) != length or min(sizes) < 0:
        raise InputError(f"sizes {sizes} do not split an axis of size {length}")
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [call.sliced({axis: slice(*pair)}) for pair in edges]


def read_pad(call: Call) -> int:
    x, pads = call.symbol(), call.integers(1, "pads")
    half = len(pads) // 2
    pairs = dict(
        zip(_distinct_axes(call, x.ndim), zip(pads[:half], pads[half:], strict=True), strict=True)
    )
    if call.text("mode", "constant") != "constant" or min(pads, default=0) < 0:
        from torchlean.formats._onnx_indexing import read_pad_further

        return read_pad_further(call, pairs)
    axes = [(size, *pairs.get(axis, (0, 0))) for axis, size in enumerate(x.shape)]
    fill = call.symbol(2).reshape(()) if call.has(2) else x._like(call.attributes.get("value", 0))
    ranges = tuple((before, size, 1) for size, before, _ in axes)
    return x._op("place", fill, shape=tuple(map(sum, axes)), ranges=ranges).index


def _distinct_axes(call: Call, count: int) -> list[int]:
    axes = [normal_axis(axis, len(call.shape())) for axis in call.integers(3, "axes", range(count))]
    if len(set(axes)) < len(axes):
        raise InputError("it names an axis twice")
    return axes
