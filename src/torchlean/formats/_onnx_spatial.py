"""Reading ONNX's convolutions and pools."""

from typing import Any

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.formats._onnx_call import Call, Reader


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
    if "output_shape" in call.attributes or call.text("auto_pad", "").startswith("SAME"):
        raise InputError("padding that follows from the output's shape is not supported")
    kernel = call.shape(1)[2:]
    geometry = _geometry(call, kernel)
    extras = call.attributes.get("output_padding", (0,) * len(kernel))
    axes = zip(_axes(call, kernel, geometry), extras, strict=True)
    size = tuple(
        (n - 1) * stride + span - sum(pads) + more for (n, span, stride, *pads), more in axes
    )
    return _convolution(call, "conv_transpose", size=size, **geometry)


def _with_overhang(size: int, span: int, stride: int, before: int, after: int) -> tuple[int, int]:
    """A last window may pass the padding, if it starts before that."""
    more = -(size + before + after - span) % stride
    return before, after + more * (after + more < span)


def _pool(op: str) -> Reader:
    def read(call: Call) -> int:
        kernel = call.attribute("kernel_shape")
        geometry = _geometry(call, kernel)
        axes = _axes(call, kernel, geometry)
        ragged = any((size + sum(pads) - span) % stride for size, span, stride, *pads in axes)
        if ragged and call.attributes.get("ceil_mode"):
            if op == "avg_pool":
                raise InputError("ceil_mode with a window that overhangs is not supported")
            geometry["padding"] = tuple(_with_overhang(*axis) for axis in axes)
        padded = any(map(any, geometry["padding"]))
        if op == "avg_pool" and padded and not call.attributes.get("count_include_pad"):
            raise InputError("padding that is left out of the divisor is not supported")
        return call.emit(op, call.input(0), kernel=kernel, **geometry)

    return read


read_average_pool, read_max_pool = _pool("avg_pool"), _pool("max_pool")


def read_conv(call: Call) -> int:
    return _convolution(call, "conv", **_geometry(call, call.shape(1)[2:]))


def read_global_average_pool(call: Call) -> int:
    return call.symbol()._reduced("mean", range(2, len(call.shape())), True).index
