"""Reading ONNX's convolutions and pools."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.formats._onnx_call import Call
from torchlean.ops._builder import Symbol
from torchlean.ops._windows import unfold


def _geometry(call: Call, kernel: Shape) -> dict[str, Any]:
    rank, mode = len(call.shape()) - 2, call.text("auto_pad", "NOTSET")
    if len(kernel) != rank or call.attributes.get("kernel_shape", kernel) != kernel:
        raise InputError(f"a kernel of shape {list(kernel)} does not fit it")
    geometry = {
        "stride": call.attributes.get("strides", (1,) * rank),
        "dilation": call.attributes.get("dilations", (1,) * rank),
    }
    pads = call.attributes.get("pads", (0,) * 2 * rank)
    if mode != "NOTSET" and any(pads):
        raise InputError("it has both auto_pad and pads")
    if mode in ("SAME_UPPER", "SAME_LOWER") and set(geometry["dilation"]) == {1}:
        axes = zip(call.shape()[2:], kernel, geometry["stride"], strict=True)
        totals = [span - 1 - (size - 1) % stride for size, span, stride in axes]
        if min(totals) < 0:
            # Runtimes differ on whether that crops.
            raise InputError("auto_pad with a stride that skips the end is not supported")
        halves = [total // 2 for total in totals], [total - total // 2 for total in totals]
        before, after = halves if mode == "SAME_UPPER" else halves[::-1]
        pads = (*before, *after)
    elif mode not in ("NOTSET", "VALID"):
        raise InputError(f"auto_pad = {mode} is not supported here")
    return geometry | {"padding": tuple(zip(pads[:rank], pads[rank:], strict=True))}


def _axes(call: Call, kernel: Shape, geometry: dict[str, Any]) -> list[tuple[int, ...]]:
    """For each spatial axis: its size, the kernel's span, the stride, and the two paddings."""
    columns = (geometry[name] for name in ("dilation", "stride", "padding"))
    rows = zip(call.shape()[2:], kernel, *columns, strict=True)
    return [(size, (k - 1) * step + 1, stride, *pads) for size, k, step, stride, pads in rows]


def _convolution(call: Call, op: str, **attributes: Any) -> int:
    operands = map(call.input, range(3 if call.has(2) else 2))
    return call.emit(op, *operands, groups=call.attributes.get("group", 1), **attributes)


def read_conv_transpose(call: Call) -> int:
    kernel, mode = call.shape(1)[2:], call.text("auto_pad", "NOTSET")
    is_derived = "output_shape" in call.attributes or mode.startswith("SAME")
    unpadded = {k: v for k, v in call.attributes.items() if k not in ("auto_pad", "pads")}
    geometry = _geometry(replace(call, attributes=unpadded) if is_derived else call, kernel)
    extras = call.attributes.get("output_padding", (0,) * len(kernel))
    axes = list(zip(_axes(call, kernel, geometry), extras, strict=True))
    size = tuple(
        (n - 1) * stride + span - sum(pads) + more for (n, span, stride, *pads), more in axes
    )
    if is_derived:
        same = tuple(n * stride for (n, _, stride, *_), _ in axes)
        wanted = call.attributes.get("output_shape", same)[-len(kernel) :]
        totals = [whole - length for whole, length in zip(size, wanted, strict=True)]
        if min(totals) < 0 and "output_shape" not in call.attributes:
            raise InputError("auto_pad with a stride beyond the kernel is not supported")
        halves = [(max(total, 0) // 2, max(total, 0) - max(total, 0) // 2) for total in totals]
        step = 1 if mode == "SAME_UPPER" else -1
        size, geometry["padding"] = wanted, tuple(pair[::step] for pair in halves)
    return _convolution(call, "conv_transpose", size=size, **geometry)


def _with_overhang(size: int, span: int, stride: int, before: int, after: int) -> tuple[int, int]:
    """A last window may pass the padding, if it starts before that."""
    more = -(size + before + after - span) % stride
    return before, after + more * (after + more < span)


def _window(call: Call) -> tuple[dict[str, Any], Any]:
    """A pool's attributes, and its padding before any overhang."""
    kernel = call.attribute("kernel_shape")
    geometry = _geometry(call, kernel)
    axes, asked = _axes(call, kernel, geometry), geometry["padding"]
    ragged = any((size + sum(pads) - span) % stride for size, span, stride, *pads in axes)
    if ragged and call.attributes.get("ceil_mode"):
        geometry["padding"] = tuple(_with_overhang(*axis) for axis in axes)
    return {"kernel": kernel, **geometry}, asked


def read_max_pool(call: Call) -> int:
    window, _ = _window(call)
    if call.dtype().kind == "f":
        return call.emit("max_pool", call.input(0), **window)
    x, least = call.symbol(), np.iinfo(call.dtype()).min
    return unfold(x, window["kernel"], window, least).max(_kernel_axes(window)).index


def read_average_pool(call: Call) -> int:
    window, asked = _window(call)
    means = call.symbol()._op("avg_pool", **window)
    counted = asked if call.attributes.get("count_include_pad") else ((0, 0),) * len(asked)
    if counted == window["padding"]:
        return means.index
    if max(window["dilation"]) > 1 and call.attributes.get("count_include_pad"):
        raise InputError("runtimes differ on the divisor of a dilated window that overhangs")
    from torchlean.ops._recipes import rescaled_mean

    call.builder.require_room(math.prod(means.shape[2:]) * max(window["kernel"]))
    counts: Array = np.ones((), int)
    for axis, (size, (before, after)) in enumerate(zip(call.shape()[2:], counted, strict=True)):
        starts = np.arange(means.shape[2 + axis]) * window["stride"][axis] - asked[axis][0]
        taps = starts[:, None] + np.arange(window["kernel"][axis]) * window["dilation"][axis]
        counts = np.multiply.outer(counts, ((taps >= -before) & (taps < size + after)).sum(1))
    if not counts.all():
        raise InputError("a window holds nothing but padding")
    return rescaled_mean(means, math.prod(window["kernel"]) / counts).index


def window_sums(call: Call, x: Symbol) -> Symbol:
    window, _ = _window(call)
    return unfold(x, window["kernel"], window).sum(_kernel_axes(window))


def _kernel_axes(window: dict[str, Any]) -> range:
    return range(-2 * len(window["kernel"]), -len(window["kernel"]))


def read_conv(call: Call) -> int:
    return _convolution(call, "conv", **_geometry(call, call.shape(1)[2:]))


def read_global_average_pool(call: Call) -> int:
    return call.symbol()._reduced("mean", range(2, len(call.shape())), True).index
