"""Reading ONNX's further ops that move elements, or index by tensors."""

import math

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.formats._onnx_call import Call
from torchlean.formats._onnx_further import reads
from torchlean.formats._onnx_proto import element_type
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol
from torchlean.ops._shapes import normal_axis
from torchlean.ops._windows import fold, positions
from torchlean.storage._scalars import INT64


def _indices(call: Call) -> Symbol:
    if call.dtype(1).kind != "i":
        raise InputError(f"indices must be integers, not {call.dtype(1)}")
    return call.symbol(1)


def _along(call: Call, axis: int) -> Symbol:
    """The second input, whose negative entries count from the end."""
    indices = _indices(call)
    return (indices + call.shape()[axis]).where(indices < 0, indices)


@reads("GatherElements", widens=False)
def _gather_elements(call: Call) -> int:
    axis = call.axis(0)
    return recipes.gathered(call.symbol(), axis, _along(call, axis)).index


def read_gather_nd(call: Call) -> int:
    x, batch = call.symbol(), call.attributes.get("batch_dims", 0)
    if batch == 1 and (x.ndim, len(call.shape(1))) == (3, 3) and call.shape(1)[2] == 1:
        return call.emit("gather", x.index, _along(call, 1).squeeze(2).index)
    if not 0 <= batch < len(call.shape(1)) or call.shape(1)[:batch] != x.shape[:batch]:
        raise InputError(f"indices of shape {list(call.shape(1))} do not fit {list(x.shape)}")
    rows, depth = math.prod(x.shape[:batch]), call.shape(1)[-1]
    flat = _flat_places(_indices(call), x.shape[batch : batch + depth])
    table = x.reshape(rows, math.prod(x.shape[batch : batch + depth]), -1)
    found = table._op("gather", flat.reshape(rows, -1))
    return found.reshape(*flat.shape, *x.shape[batch + depth :]).index


def _flat_places(indices: Symbol, sizes: tuple[int, ...]) -> Symbol:
    """The last axis holds coordinates. One out of range gives a place that is."""
    if len(sizes) != indices.shape[-1]:
        raise InputError(f"{indices.shape[-1]} coordinates do not fit shape {list(sizes)}")
    lengths, indices = np.array(sizes), indices.to(INT64)
    wrapped = (indices + lengths).where(indices < 0, indices)
    strides = np.array([math.prod(sizes[at + 1 :]) for at in range(len(sizes))])
    is_inside = (wrapped >= 0) & (wrapped < lengths)
    return (wrapped * strides).where(is_inside, math.prod(sizes)).sum(-1)


def scattered_places(call: Call) -> Symbol:
    """Of a ScatterND: the flat place of each update."""
    x, depth = call.symbol(), call.shape(1)[-1]
    width = math.prod(x.shape[depth:])
    call.builder.require_room(math.prod(call.shape(1)[:-1]) * width)
    rows = _flat_places(_indices(call), x.shape[:depth])
    places = rows.unsqueeze(-1) * width + np.arange(width)
    return places.reshape(*rows.shape, *x.shape[depth:])


@reads("ScatterND")
def _scatter_nd(call: Call) -> int:
    return _scattered(call, scattered_places(call))


@reads("Scatter")
def read_scatter_elements(call: Call) -> int:
    x, axis, start = call.symbol(), call.axis(0), call.builder.values.get(call.input(0))
    blank, along, terms = (
        item.transpose(axis, -1) for item in (x, _along(call, axis), call.symbol(2))
    )
    adds_to_zeros = (
        call.text("reduction", "none") == "add" and start is not None and not start.any()
    )
    if adds_to_zeros and along.shape == terms.shape and terms.shape[:-1] == blank.shape[:-1]:
        count, rows = terms.shape[-1], blank.shape[-1]
        total = terms.reshape(-1, count, 1)._op("scatter_add", along.reshape(-1, count), rows=rows)
        return total.reshape(blank.shape).transpose(axis, -1).index
    call.builder.require_room(x.numel())
    return _scattered(call, recipes.places_along(x, axis, _along(call, axis)))


def _scattered(call: Call, places: Symbol) -> int:
    x, updates, reduction = call.symbol(), call.symbol(2), call.text("reduction", "none")
    if places.shape != updates.shape:
        raise InputError(f"updates of shape {list(updates.shape)} do not fit the indices")
    call.builder.require_room(8 * x.numel())
    fixed: Array | None = call.builder.values.get(places.index)
    return recipes.scattered(x, places, fixed, updates, reduction).index


def read_pad_further(call: Call, pairs: dict[int, tuple[int, int]]) -> int:
    """Negative pads crop, and they do so first."""
    x, mode = call.symbol(), call.text("mode", "constant")
    if mode not in ("constant", "reflect", "edge", "wrap"):
        raise InputError(f"mode = {mode} is not supported")
    fill = call.symbol(2).reshape(()) if call.has(2) else x._like(call.attributes.get("value", 0))
    for axis, (before, after) in pairs.items():
        x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
        size, added = x.shape[axis], (max(before, 0), max(after, 0))
        if not any(added):
            continue
        if mode == "constant":
            shape = (*x.shape[:axis], size + sum(added), *x.shape[axis + 1 :])
            ranges = tuple((added[0] * (at == axis), n, 1) for at, n in enumerate(x.shape))
            x = x._op("place", fill, shape=shape, ranges=ranges)
        else:
            call.builder.spend(8 * (size + sum(added)))
            x = x[(*[slice(None)] * axis, np.pad(np.arange(size), added, mode))]  # type: ignore[call-overload]
    return x.index


@reads("ReverseSequence", widens=False)
def _reverse_sequence(call: Call) -> int:
    is_batch_first = call.attributes.get("time_axis", 0) == 1
    x, lengths = call.symbol().transpose(0, 1 - is_batch_first), call.integer_value(1)[:, None]
    if lengths.shape != (x.shape[0], 1) or lengths.max() > x.shape[1] or lengths.min() < 0:
        raise InputError(f"the lengths do not fit shape {list(call.shape())}")
    call.builder.spend(8 * x.shape[0] * x.shape[1])
    times = np.arange(x.shape[1])
    turned = x[
        np.arange(x.shape[0])[:, None], np.where(times < lengths, lengths - 1 - times, times)
    ]
    return turned.transpose(0, 1 - is_batch_first).index


@reads("Tile", widens=False)
def _tile(call: Call) -> int:
    counts = call.integers(1, "repeats")
    if len(counts) != len(call.shape()) or call.has(2):
        raise InputError(f"{len(counts)} counts do not fit shape {list(call.shape())}")
    return recipes.tiled(call.symbol(), counts).index


@reads("Trilu", widens=False)
def _triangle(call: Call) -> int:
    x, diagonal = call.symbol(), int(call.integer_value(1).item()) if call.has(1) else 0
    call.builder.require_room(x.shape[-2] * x.shape[-1])
    is_upper = call.attributes.get("upper", 1)
    below = np.tri(x.shape[-2], x.shape[-1], diagonal - bool(is_upper), bool)
    return x.masked_fill(below if is_upper else ~below, 0).index


def _channels_first(call: Call) -> bool:
    if (mode := call.text("mode", "DCR")) not in ("DCR", "CRD"):
        raise InputError(f"mode = {mode} is not supported")
    return mode == "CRD"


@reads("DepthToSpace", widens=False)
def _depth_to_space(call: Call) -> int:
    x, side = call.symbol(), call.attribute("blocksize")
    batch, _, height, width = x.shape
    if _channels_first(call):
        moved = x.reshape(batch, -1, side, side, height, width).permute(0, 1, 4, 2, 5, 3)
    else:
        moved = x.reshape(batch, side, side, -1, height, width).permute(0, 3, 4, 1, 5, 2)
    return moved.reshape(batch, -1, height * side, width * side).index


@reads("SpaceToDepth", widens=False)
def _space_to_depth(call: Call) -> int:
    x, side = call.symbol(), call.attribute("blocksize")
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // side, side, width // side, side)
    moved = blocks.permute((0, 1, 3, 5, 2, 4) if _channels_first(call) else (0, 3, 5, 1, 2, 4))
    return moved.reshape(batch, -1, height // side, width // side).index


@reads("OneHot", widens=False)
def _one_hot(call: Call) -> int:
    indices, depth = call.symbol().to(INT64), int(call.value(1).item())
    axis = normal_axis(call.attributes.get("axis", -1), indices.ndim + 1)
    call.builder.require_room(depth)
    classes = np.arange(depth).reshape(-1, *[1] * (indices.ndim - axis))
    wrapped = (indices + depth).where(indices < 0, indices) if call.opset >= 11 else indices
    off, on = call.symbol(2).flatten().split(1)
    return on.reshape(()).where(wrapped.unsqueeze(axis) == classes, off.reshape(())).index


@reads("EyeLike", widens=False)
def _eye_like(call: Call) -> int:
    dtype = element_type(call.attribute("dtype")) if "dtype" in call.attributes else call.dtype()
    rows, columns = call.shape()
    call.builder.require_room(rows * columns)
    return call.constant(np.eye(rows, columns, call.attributes.get("k", 0), dtype))


@reads("NonZero", widens=False)
def _nonzero(call: Call) -> int:
    return call.constant(np.array(np.nonzero(np.atleast_1d(call.value(0))), np.int64))


@reads("Col2Im")
def _columns_to_image(call: Call) -> int:
    x, size, kernel = call.symbol(), *(tuple(call.integers(at, "")) for at in (1, 2))
    rank = len(size)
    pads = call.attributes.get("pads", (0,) * 2 * rank)
    geometry = {
        "stride": call.attributes.get("strides", (1,) * rank),
        "dilation": call.attributes.get("dilations", (1,) * rank),
        "padding": tuple(zip(pads[:rank], pads[rank:], strict=True)),
    }
    windows = x.reshape(x.shape[0], -1, *kernel, *positions(size, kernel, geometry))
    return fold(windows, size, geometry).index
