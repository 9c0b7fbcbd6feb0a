"""Which uses of our ops ONNX has an op for, and what the others become."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_writers import WRITERS, quantised_axis
from torchlean.formats._rewriting import connective, is_padding, simplified
from torchlean.ops._builder import Symbol
from torchlean.ops._op import OPS, Attributes
from torchlean.ops._shapes import broadcast
from torchlean.storage._scalars import FLOAT32, INT64, is_discrete, kind, type_name

Operands: TypeAlias = Sequence[Symbol]

# ONNX, or onnxruntime, computes on few of the narrow integer types and on no Booleans.
_NARROW = ("bool", "int8", "int16", "uint8", "uint16", "uint32")
_ON_ANY_TYPE = ("cast", "equal", "reinterpret", "custom", "dequantize")


def for_onnx(op: str, operands: Operands, attributes: Attributes) -> Symbol | None:
    if op == "complex" or "complex" in str(attributes.get("to")) or kind(operands[0].dtype) == "c":
        raise InputError("complex numbers cannot be written in this format")
    x = operands[-1 if op == "where" else 0]
    if op == "where" and kind(x.dtype) == "b":
        known = connective(x.builder, [operand.index for operand in operands])
        return None if known else simplified(op, operands, attributes)
    if type_name(x.dtype) in _NARROW and not (OPS[op].moves_only or op in _ON_ANY_TYPE):
        first, *rest = (
            item if (op, at) == ("where", 0) else item.to(INT64) for at, item in enumerate(operands)
        )
        dtype = OPS[op].dtype([operand.dtype for operand in operands], attributes)
        return first._op(op, *rest, **attributes).to(dtype)
    if op == "relu" and is_discrete(x.dtype):
        return x.clamp(min=0)
    if op in ("max_pool", "avg_pool") and x.ndim != len(attributes["kernel"]) + 2:
        rank = len(attributes["kernel"])
        pooled = x.reshape(1, -1, *x.shape[-rank:])._op(op, **attributes)
        return pooled.reshape(*x.shape[:-rank], *pooled.shape[2:])
    stays = op in WRITERS and (op not in _CONDITIONS or _CONDITIONS[op](operands, attributes))
    return None if stays else simplified(op, operands, attributes)


def _single(operands: Operands, attributes: Attributes) -> bool:
    """ONNX's attributes are float32, and so are onnxruntime's only kernels for some ops."""
    return bool(operands[0].dtype == FLOAT32)


def _exact_scales(operands: Operands, attributes: Attributes) -> bool:
    scales = [attributes["alpha"], attributes["beta"]]
    return _single(operands, attributes) or np.array(scales, np.float32).tolist() == scales


def _poolable(operands: Operands, attributes: Attributes) -> bool:
    axes = zip(attributes["kernel"], attributes["dilation"], attributes["padding"], strict=True)
    # With dilation a window could hold padding alone, and runtimes differ on its maximum.
    inside = all(max(pair) < (size if step == 1 else 1) for size, step, pair in axes)
    return _single(operands, attributes) and inside and len(attributes["kernel"]) <= 3


def _on_last_axes(operands: Operands, attributes: Attributes) -> bool:
    axes = attributes["axes"]
    return _single(operands, attributes) and axes == tuple(range(axes[0], operands[0].ndim))


def _without_signs(operands: Operands, attributes: Attributes) -> bool:
    """On floats, ONNX's Mod takes the sign of the dividend, and ours that of the divisor."""
    magnitudes = all(item.builder.nodes[item.index].op == "abs" for item in operands)
    return is_discrete(operands[0].dtype) or magnitudes


def _has_onnx_codes(operands: Operands, attributes: Attributes) -> bool:
    x, scale, zero = operands
    is_known = scale.dtype == FLOAT32 and type_name(zero.dtype) in ("int8", "uint8", "int32")
    return bool(is_known and quantised_axis(x.shape, scale.shape, zero.shape) is not None)


_CONDITIONS: dict[str, Callable[[Operands, Attributes], bool]] = {
    **dict.fromkeys(["dequantize", "quantize"], _has_onnx_codes),
    # PRelu's slopes broadcast one way only.
    "prelu": lambda operands, _: broadcast(*(x.shape for x in operands)) == operands[0].shape,
    **dict.fromkeys(["batch_norm", "conv", "conv_transpose", "gelu", "softplus"], _single),
    **dict.fromkeys(["elu", "leaky_relu"], _single),
    **dict.fromkeys(["avg_pool", "max_pool"], _poolable),
    **dict.fromkeys(["clamp_min", "clamp_max"], lambda operands, _: not operands[1].ndim),
    "floor_divide": lambda operands, _: is_discrete(operands[0].dtype),
    "gemm": _exact_scales,
    "normalize": _on_last_axes,
    "place": lambda _, attributes: is_padding(attributes),
    "remainder": _without_signs,
}
