"""Reading quantised models. An integer kernel is its float op between quantisers.

`relaxation/_quantized.py` allows for the kernels, whether the file names them or a runtime fuses.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Call
from torchlean.formats._onnx_further import MICROSOFT, reads
from torchlean.formats._onnx_proto import element_type
from torchlean.formats._onnx_readers import reader_of
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol
from torchlean.ops._shapes import normal_axis
from torchlean.storage._scalars import FLOAT32, FLOAT64


def _parameters(
    call: Call, x: Symbol, at: int, axis: int, codes: np.dtype, block: int = 0
) -> list[Symbol]:
    """The scale at this input and the zero point after it, shaped to broadcast with x."""
    scale = Symbol(call.builder, call.builder.widened(call.input(at)))
    zero = call.symbol(at + 1) if call.has(at + 1) else x._constant(np.zeros(()), codes)
    return [_spread(item, x, axis, block) for item in (scale, zero)]


def _spread(item: Symbol, x: Symbol, axis: int, block: int = 0) -> Symbol:
    if item.numel() == 1:
        return item.reshape(())
    axis = normal_axis(axis, x.ndim)
    if block:
        return item[(*[slice(None)] * axis, np.arange(x.shape[axis]) // block)]
    return item.reshape(x.shape[axis], *[1] * (x.ndim - axis - 1)) if item.ndim == 1 else item


def _dequantized(call: Call, at: int, axis: int = 1, block: int = 0) -> Symbol:
    codes = call.symbol(at)
    return codes._op("dequantize", *_parameters(call, codes, at + 1, axis, call.dtype(at), block))


def _quantized(
    call: Call, x: Symbol, at: int, codes: np.dtype, axis: int = 1, block: int = 0
) -> int:
    return x._op("quantize", *_parameters(call, x, at, axis, codes, block)).index


_LAYOUT = (3, "axis")


@reads("QuantizeLinear", widens=False)
@reads("QuantizeLinear", MICROSOFT, widens=False, signature=_LAYOUT)
def _quantize(call: Call) -> int:
    given = call.attributes.get
    if given("precision", 0) not in (0, 1):
        raise InputError("a precision other than float32 is not supported")
    x = Symbol(call.builder, call.builder.widened(call.input(0))).to(FLOAT32)
    codes = element_type(given("output_dtype") or 2)
    return _quantized(call, x, 1, codes, given("axis", 1), given("block_size", 0))


@reads("DequantizeLinear", widens=False)
@reads("DequantizeLinear", MICROSOFT, widens=False, signature=_LAYOUT)
def _dequantize(call: Call) -> int:
    given = call.attributes.get
    found = _dequantized(call, 0, given("axis", 1), given("block_size", 0))
    dtype = element_type(call.attribute("output_dtype")) if given("output_dtype") else call.dtype(1)
    return call.builder.narrowed(found.index) if dtype == "float16" else found.to(dtype).index


def _as_floats(call: Call, op: str, *operands: Symbol | None, **attributes: Any) -> Symbol:
    read = reader_of(op)
    assert read is not None
    inputs = [None if item is None else item.index for item in operands]
    made = read(
        replace(call, inputs=inputs, attributes=call.attributes | attributes, output_count=1)
    )
    assert isinstance(made, int)
    return Symbol(call.builder, made)


def _bias(call: Call, at: int, gain: float = 1) -> Symbol | None:
    """It counts in units of the product of the factors' scales."""
    if not call.has(at):
        return None
    unit = np.float32(call.value(1).item() * call.value(4).astype(float).squeeze() * gain)
    codes = call.symbol(at)
    return codes._op("dequantize", codes._constant(unit, FLOAT32), codes._like(0 * unit))


@reads("QLinearConv", widens=False)
def _conv(call: Call) -> int:
    total = _as_floats(
        call, "Conv", _dequantized(call, 0), _dequantized(call, 3, 0), _bias(call, 8)
    )
    return _quantized(call, total, 6, call.dtype())


@reads("QLinearMatMul", widens=False)
def _matmul(call: Call) -> int:
    return _quantized(call, _dequantized(call, 0, -2) @ _dequantized(call, 3, -1), 6, call.dtype())


@reads("QGemm", MICROSOFT, widens=False, signature=(9, "alpha transA transB"))
def _gemm(call: Call) -> int:
    weights = _dequantized(call, 3, 0 if call.attributes.get("transB") else 1)
    bias = _bias(call, 6, call.number("alpha", 1))
    total = _as_floats(call, "Gemm", _dequantized(call, 0), weights, bias)
    return _quantized(call, total, 7, call.dtype()) if call.has(7) else total.index


def _between_quantisers(op: str, count: int, attributes: str = "") -> None:
    def read(call: Call) -> int:
        operands = [_dequantized(call, 3 * at) for at in range(count)]
        if is_last := call.attributes.get("channels_last"):
            operands = [x.permute(0, -1, *range(1, x.ndim - 1)) for x in operands]
        plain = replace(call, opset=call.attributes.get("opset", 13))
        y = _as_floats(plain, op, *operands)
        y = y.permute(0, *range(2, y.ndim), 1) if is_last else y
        return _quantized(call, y, 3 * count, call.dtype())

    reads(f"QLinear{op}", MICROSOFT, widens=False, signature=(3 * count + 2, attributes))(read)


_between_quantisers("Add", 2)
_between_quantisers("Mul", 2)
_between_quantisers("Sigmoid", 1)
_between_quantisers("LeakyRelu", 1, "alpha")
_between_quantisers("Softmax", 1, "axis opset")
_between_quantisers("GlobalAveragePool", 1, "channels_last")
_between_quantisers(
    "AveragePool", 1, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"
)


@reads("QLinearConcat", MICROSOFT, widens=False, signature=(2**31 - 1, "axis"))
def _concat(call: Call) -> int:
    parts = (_dequantized(call, at) for at in range(2, len(call.inputs), 3))
    return _quantized(call, _as_floats(call, "Concat", *parts), 0, call.dtype(1))


@reads("QLinearWhere", MICROSOFT, widens=False, signature=(9, ""))
def _where(call: Call) -> int:
    chosen = _dequantized(call, 1).where(call.symbol(), _dequantized(call, 4))
    return _quantized(call, chosen, 7, call.dtype(1))


def _dynamic(x: Symbol) -> list[Symbol]:
    least, most = x.min().clamp(max=0), x.max().clamp(min=0)
    scale = ((most - least) / 255).masked_fill(most == least, 1)
    zero = (-least / scale).clamp(0, 255)._op("round").to("uint8")
    return [x._op("quantize", scale, zero), scale, zero]


reads("DynamicQuantizeLinear")(lambda call: [item.index for item in _dynamic(call.symbol())])


def _centred(call: Call, codes: int, zero: int, axis: int) -> Symbol:
    """In float64, whose sums of such products are exact."""
    x = call.symbol(codes)
    offset = _spread(call.symbol(zero), x, axis).to(FLOAT64) if call.has(zero) else None
    return x.to(FLOAT64) if offset is None else x.to(FLOAT64) - offset


def _on_integers(name: str, product: Callable[[Call], Symbol]) -> None:
    reads(name, widens=False)(lambda call: recipes.uncovered(product(call), name).to("int32").index)


_on_integers("MatMulInteger", lambda call: _centred(call, 0, 2, -2) @ _centred(call, 1, 3, -1))
_on_integers(
    "ConvInteger",
    lambda call: _as_floats(call, "Conv", _centred(call, 0, 2, 1), _centred(call, 1, 3, 0)),
)


def _scaled_product(call: Call, a: Symbol, scale: Symbol, at: tuple[int, int, int]) -> int:
    """`at` gives the places of the weights' scale, of their zero point and of the bias."""
    total = recipes.uncovered(a @ _centred(call, 1, at[1], -1), "MatMulInteger").to(FLOAT32)
    scaled = total * (scale * call.symbol(at[0]))
    return (scaled + call.symbol(at[2]) if call.has(at[2]) else scaled).index


@reads("MatMulIntegerToFloat", MICROSOFT, widens=False, signature=(7, ""))
def _integers_to_float(call: Call) -> int:
    return _scaled_product(call, _centred(call, 0, 4, -2), call.symbol(2), (3, 5, 6))


@reads("DynamicQuantizeMatMul", MICROSOFT, signature=(5, ""))
def _dynamic_matmul(call: Call) -> int:
    codes, scale, zero = _dynamic(call.symbol())
    return _scaled_product(call, codes.to(FLOAT64) - zero.to(FLOAT64), scale, (2, 3, 4))
