"""How each ONNX op becomes ours.

Envelopes belong to the model's own nodes. So an ONNX node that computes in floats becomes one of
our nodes, with at most exact ops around it. In other modules it may become the steps that runtimes
take, with a note for what they do otherwise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Call, Reader
from torchlean.formats._onnx_proto import element_type
from torchlean.ops._builder import Symbol
from torchlean.storage._scalars import convert


def operands_of(call: Call, count: int) -> list[int]:
    if "axis" in call.attributes:
        raise InputError("broadcasting along 'axis', from before opset 7, is not supported")
    return [call.input(position) for position in range(count)]


def plain(op: str, count: int, step: int = 1) -> Reader:
    return lambda call: call.emit(op, *operands_of(call, count)[::step])


def _div(call: Call) -> int:
    operands = operands_of(call, 2)
    if call.dtype().kind == "f":
        return call.emit("div", *operands)
    top, bottom = call.symbol(0), call.symbol(1)
    if bottom.index in call.builder.values and not call.value(1).all():
        raise InputError("it divides by zero")
    rounded_down = (top % bottom != 0) & ((top < 0) != (bottom < 0))
    return (top // bottom + rounded_down).index


def _or(call: Call) -> int:
    one, other = operands_of(call, 2)
    return call.emit("where", one, call.constant(True), other)


def _where(call: Call) -> int:
    condition, chosen, otherwise = operands_of(call, 3)
    test = call.builder.nodes[condition]
    if test.op == "less_equal" and _is_zero(call, test.inputs[1]) and _is_zero(call, chosen):
        # ReLU's derivative as the writer spells it. In this form it can be bounded.
        return call.emit("relu_backward", otherwise, test.inputs[0])
    return call.emit("where", condition, chosen, otherwise)


def _is_zero(call: Call, index: int) -> bool:
    value = call.builder.values.get(index)
    scalar = value is not None and not value.ndim and value.dtype == call.dtype(2) == np.float32
    return bool(scalar and not any(call.builder.values[index].tobytes()))


def _clip(call: Call) -> int:
    limits = [
        (op, call.input(at) if call.has(at) else call.symbol()._like(call.attributes[name]).index)
        for at, name, op in ((1, "min", "clamp_min"), (2, "max", "clamp_max"))
        if call.has(at) or name in call.attributes
    ]
    clipped = reduce(lambda x, limit: call.emit(limit[0], x, limit[1]), limits, call.input(0))
    # A limit that is left out is the largest finite number.
    is_open = len(limits) < 2 and call.dtype().kind == "f"
    return call.emit("note_saturated", clipped) if is_open else clipped


def _sign(call: Call) -> int:
    sign = call.symbol().sign().index
    return call.emit("note_nan", sign, call.input(0)) if call.dtype().kind == "f" else sign


def _extreme(op: str) -> Reader:
    return lambda call: reduce(partial(call.emit, op), call.all_inputs())


def _with_alpha(op: str, default: float) -> Reader:
    return lambda call: call.emit(op, call.input(0), alpha=call.number("alpha", default))


def _min_over_axes(call: Call) -> int:
    def mirrored(index: int) -> int:
        x = Symbol(call.builder, index)
        if call.dtype().kind in "fb":
            return (-x if call.dtype().kind == "f" else ~x).index
        return (x._like(np.array(-1).astype(x.dtype)) - x).index  # negating would wrap

    negated = replace(call, inputs=[mirrored(call.input(0)), *call.inputs[1:]])
    return mirrored(_reduction("max")(negated))


def _gelu(call: Call) -> int:
    approximate = call.text("approximate", "none")
    return call.emit("gelu", call.input(0), approximate=approximate)


def _softmax(op: str) -> Reader:
    def read(call: Call) -> int:
        if call.opset >= 13:
            return call.emit(op, call.input(0), axis=call.axis(-1))
        # Until then, it ran over `axis` and all later axes together.
        axis = call.axis(1)
        return call.symbol().flatten(axis)._op(op, axis=axis).reshape(call.shape()).index

    return read


def _reduction(op: str) -> Callable[[Call], int]:
    def read(call: Call) -> int:
        axes = call.integers(1, "axes", [])
        if not axes and call.attributes.get("noop_with_empty_axes"):
            return call.input(0)
        return _reduced(call, op, axes or None)

    return read


def _reduced(call: Call, op: str, axes: Sequence[int] | None) -> int:
    return call.symbol()._reduced(op, axes, bool(call.attributes.get("keepdims", 1))).index


def _batch_normalization(call: Call) -> int:
    if call.attributes.get("training_mode") or call.output_count > 1:
        raise InputError("it is in training mode; export the model in evaluation mode")
    eps = call.number("epsilon", 1e-5)
    return call.emit("batch_norm", *operands_of(call, 5), eps=eps)


def _gemm(call: Call) -> int:
    alpha, beta = (float(call.attributes.get(name, 1)) for name in ("alpha", "beta"))
    if not math.isfinite(alpha + beta):
        raise InputError("alpha or beta is NaN or infinite")
    bias = call.builder.values.get(call.input(2)) if call.has(2) else None
    # With beta = 0 it is not read, and a graph that holds a NaN cannot be bounded.
    is_junk = beta == 0 and bias is not None and not np.isfinite(bias).all()
    return call.emit(
        "gemm",
        *map(call.input, range(3 if call.has(2) and not is_junk else 2)),
        alpha=alpha,
        beta=beta,
        transpose_a=bool(call.attributes.get("transA")),
        transpose_b=bool(call.attributes.get("transB")),
    )


def _constant(call: Call) -> int:
    for name, dtype in (("float", np.float32), ("int", np.int64)):
        for key in (f"value_{name}", f"value_{name}s"):
            if key in call.attributes:
                return call.builder.stored(np.array(call.attributes[key], dtype))
    return call.builder.stored(np.asarray(call.attribute("value")))


def _constant_of_shape(call: Call) -> int:
    fill = np.reshape(call.attributes.get("value", np.float32(0)), ())
    return call.constant(np.broadcast_to(fill, call.integers(0, "shape")))


def _cast(call: Call) -> int:
    dtype = element_type(call.attribute("to"))
    if dtype == call.dtype():
        return call.input(0)
    value = call.builder.values.get(call.input(0))
    if value is not None and value.dtype.kind != "f":
        converted = convert(value, dtype)
        if converted.tolist() == value.tolist():
            return call.constant(converted)
    return call.emit("cast", call.input(0), to=dtype.name)


def _dropout(call: Call) -> int:
    if call.has(2) and call.value(2).any():
        raise InputError("it is in training mode; export the model in evaluation mode")
    return call.input(0)


def _shape(call: Call) -> int:
    wanted = slice(call.attributes.get("start"), call.attributes.get("end"))
    return call.constant(np.array(call.shape()[wanted], np.int64))


COMMON_READERS: dict[str, Reader] = {
    "And": lambda call: call.emit("where", *operands_of(call, 2), call.constant(False)),
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Clip": _clip,
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Div": _div,
    "Dropout": _dropout,
    "Elu": _with_alpha("elu", 1),
    "Gelu": _gelu,
    "Gemm": _gemm,
    "Greater": plain("less", 2, step=-1),
    "GreaterOrEqual": plain("less_equal", 2, step=-1),
    "LeakyRelu": _with_alpha("leaky_relu", 0.01),
    "LogSoftmax": _softmax("log_softmax"),
    "Max": _extreme("maximum"),
    "Min": _extreme("minimum"),
    "Not": lambda call: (~call.symbol()).index,
    "Or": _or,
    "Reciprocal": lambda call: (1 / call.symbol()).index,
    "ReduceMax": _reduction("max"),
    "ReduceMean": _reduction("mean"),
    "ReduceMin": _min_over_axes,
    "ReduceSum": _reduction("sum"),
    "Shape": _shape,
    "Sign": _sign,
    "Size": lambda call: call.constant(np.int64(math.prod(call.shape()))),
    "Softmax": _softmax("softmax"),
    "Where": _where,
}
