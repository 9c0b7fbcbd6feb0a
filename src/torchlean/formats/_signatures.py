"""What each op may be given.

Shape rules, kernels and the checker assume operands and attributes as our own code makes them.
Whatever comes from a file is held to that here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_RANK, MAX_SIZE
from torchlean._types import Shape
from torchlean.ir._graph import Node
from torchlean.ops._op import Attributes
from torchlean.ops._registry import OPS

TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
)

Test: TypeAlias = Callable[[Any], bool]
Shapes: TypeAlias = Sequence[Shape]


def _integer(least: int) -> Test:
    return lambda value: type(value) is int and least <= value <= MAX_SIZE


def _number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**1023


def _each(test: Test, most: float = MAX_RANK) -> Test:
    return lambda value: type(value) is tuple and len(value) <= most and all(map(test, value))


def _record(*tests: Test) -> Test:
    return lambda value: (
        type(value) is tuple
        and len(value) == len(tests)
        and all(test(item) for test, item in zip(tests, value, strict=True))
    )


_NATURAL, _POSITIVE, _SIGNED = _integer(0), _integer(1), _integer(-MAX_SIZE)
_ATTRIBUTES: dict[str, Test] = {
    **dict.fromkeys(["alpha", "beta", "limit"], _number),
    **dict.fromkeys(["eps", "roundings", "constants"], lambda value: _number(value) and value >= 0),
    **dict.fromkeys(["transpose_a", "transpose_b"], lambda value: type(value) is bool),
    **dict.fromkeys(["axis", "k", "rank"], _NATURAL),
    **dict.fromkeys(["groups", "rows"], _POSITIVE),
    **dict.fromkeys(["axes", "shape", "index_shape"], _each(_NATURAL)),
    **dict.fromkeys(["kernel", "stride", "dilation", "size"], _each(_POSITIVE)),
    "approximate": lambda value: value in ("none", "tanh"),
    "indices": _each(_SIGNED, math.inf),
    "kernel_name": lambda value: type(value) is str,
    "padding": _each(_record(_NATURAL, _NATURAL)),
    "ranges": _each(_record(_NATURAL, _NATURAL, _SIGNED)),
    "to": lambda value: value in TYPES,
}


def require_shape(shape: Any) -> None:
    # Zeros are left out of the product, since NumPy refuses huge axes even then.
    if not _ATTRIBUTES["shape"](shape) or math.prod(filter(None, shape)) > MAX_SIZE:
        raise InputError(
            f"shape {_brief(shape)} is not one of at most {MAX_RANK} axes and {MAX_SIZE} elements"
        )


def _inside(shape: Shape, ranges: Sequence[tuple[int, int, int]]) -> bool:
    return len(ranges) == len(shape) and all(
        step != 0 and (not count or (start < size and 0 <= start + (count - 1) * step < size))
        for size, (start, count, step) in zip(shape, ranges, strict=True)
    )


def _placed(shapes: Shapes, attributes: Attributes) -> bool:
    counts = tuple(count for _, count, _ in attributes["ranges"])
    return list(shapes) == [counts, ()] and _inside(attributes["shape"], attributes["ranges"])


def _has_axis(shapes: Shapes, attributes: Attributes) -> bool:
    return bool(attributes["axis"] < len(shapes[0]))


def _has_axes(shapes: Shapes, attributes: Attributes) -> bool:
    axes = list(attributes["axes"])
    return bool(axes) and axes == sorted(set(axes)) and axes[-1] < len(shapes[0])


def _taken(shapes: Shapes, attributes: Attributes) -> bool:
    (shape,), axis, indices = shapes, attributes["axis"], attributes["indices"]
    require_shape((*shape[:axis], *attributes["index_shape"], *shape[axis + 1 :]))
    return axis < len(shape) and all(-shape[axis] <= index < shape[axis] for index in indices)


def _joined(shapes: Shapes, attributes: Attributes) -> bool:
    return _has_axis(shapes, attributes) and sum(map(math.prod, shapes)) <= MAX_SIZE


def _normalized_backward(shapes: Shapes, attributes: Attributes) -> bool:
    fits = shapes[0] == shapes[1] == OPS["normalize"].shape(shapes, attributes)
    return fits and _has_axes(shapes, attributes)


def _windowed(shapes: Shapes, attributes: Attributes) -> bool:
    rank, shape = len(attributes["stride"]), shapes[0]
    listed = [attributes[n] for n in ("kernel", "dilation", "padding", "size") if n in attributes]
    if not 0 < rank <= len(shape) or any(len(item) != rank for item in listed):
        return False
    sizes, padding = attributes.get("size", shape[-rank:]), attributes.get("padding", [()] * rank)
    padded = math.prod(size + sum(pair) for size, pair in zip(sizes, padding, strict=True))
    return bool(padded <= MAX_SIZE)


def _overlapped(shapes: Shapes, attributes: Attributes) -> bool:
    (shape,), rank = shapes, len(attributes["size"])
    if not _windowed(shapes, attributes) or len(shape) < 2 * rank:
        return False
    source = OPS["overlap_add"].shape(shapes, attributes)
    return shape == OPS["windows"].shape(
        [source], {**attributes, "kernel": shape[-2 * rank : -rank]}
    )


def _convolved_backward(shapes: Shapes, attributes: Attributes) -> bool:
    x, y = shapes
    if not _windowed(shapes, attributes) or min(len(x), len(y)) < 2:
        return False
    weight = OPS["conv_weight_backward"].shape(shapes, attributes)
    return y == OPS["conv"].shape([x, weight], attributes)


def _pooled_backward(shapes: Shapes, attributes: Attributes) -> bool:
    cotangent, x, largest = shapes
    fits = _windowed([x], attributes)
    return fits and cotangent == largest == OPS["max_pool"].shape([x], attributes)


class Signature(NamedTuple):
    operands: Sequence[int]
    """The numbers of operands that it takes."""
    kinds: str
    """NumPy's letters for the types that its first operand may have."""
    attributes: str = ""
    fits: Callable[[Shapes, Attributes], bool] = lambda shapes, attributes: True
    """What its shape rule leaves unchecked."""


_ANY, _NUMBER, _ORDERED, _REAL, _SMOOTH = "buifc", "uifc", "buif", "uif", "fc"
_GEOMETRY = "stride dilation padding"
_ROWS = {
    "detach": Signature([1], _ANY),
    "neg abs": Signature([1], _NUMBER),
    "relu": Signature([1], _REAL),
    "floor erf softplus": Signature([1], "f"),
    "sqrt sin cos exp log tanh sigmoid": Signature([1], _SMOOTH),
    "conj real imag": Signature([1], "c"),
    "add mul equal matmul gather": Signature([2], _ANY),
    "sub div pow": Signature([2], _NUMBER),
    "less less_equal clamp_min clamp_max maximum minimum": Signature([2], _ORDERED),
    "floor_divide remainder relu_backward": Signature([2], _REAL),
    "shift_left shift_right": Signature([2], "ui"),
    "complex": Signature([2], "f"),
    "where": Signature([3], "b"),
    "cast": Signature([1], _ANY, "to"),
    "reinterpret": Signature([1], _REAL, "to"),
    "gelu": Signature([1], "f", "approximate"),
    "leaky_relu elu": Signature([1], "f", "alpha"),
    "interpolate": Signature([1], "f", "axis rows alpha beta", _has_axis),
    "gelu_backward": Signature([2], "f", "approximate"),
    "gemm": Signature([2, 3], _SMOOTH, "alpha beta transpose_a transpose_b"),
    "reshape broadcast": Signature([1], _ANY, "shape"),
    "uniform": Signature([1], "i", "shape"),
    "transpose": Signature([1], _ANY, "axes"),
    "slice": Signature([1], _ANY, "ranges", lambda s, a: _inside(s[0], a["ranges"])),
    "place": Signature([2], _ANY, "shape ranges", _placed),
    "take": Signature([1], _ANY, "axis indices index_shape", _taken),
    "concat": Signature(range(1, MAX_SIZE), _ANY, "axis", _joined),
    "scatter_add": Signature([2], _NUMBER, "rows"),
    "top_k_mask": Signature([1], _ORDERED, "k"),
    "sum mean": Signature([1], _NUMBER, "axes", _has_axes),
    "max": Signature([1], _ORDERED, "axes", _has_axes),
    "argmax": Signature([1], _ORDERED, "axes", lambda s, a: _has_axes(s, a) and not a["axes"][1:]),
    "softmax log_softmax": Signature([1], "f", "axis", _has_axis),
    "softmax_backward log_softmax_backward": Signature(
        [2], "f", "axis", lambda s, a: _has_axis(s, a) and s[0] == s[1]
    ),
    "normalize": Signature([3], "f", "axes eps", _has_axes),
    "normalize_backward normalize_weight_backward": Signature(
        [3], "f", "axes eps", _normalized_backward
    ),
    "batch_norm": Signature([5], "f", "eps"),
    "windows": Signature([1], _ANY, "kernel stride dilation", _windowed),
    "overlap_add": Signature([1], _NUMBER, "size stride dilation", _overlapped),
    "conv": Signature([2, 3], _SMOOTH, f"groups {_GEOMETRY}", _windowed),
    "conv_transpose": Signature([2, 3], _SMOOTH, f"size groups {_GEOMETRY}", _windowed),
    "conv_weight_backward": Signature(
        [2], _SMOOTH, f"kernel groups {_GEOMETRY}", _convolved_backward
    ),
    "avg_pool max_pool": Signature([1], "f", f"kernel {_GEOMETRY}", _windowed),
    "max_pool_backward": Signature([3], "f", f"kernel {_GEOMETRY}", _pooled_backward),
    "note_error": Signature([2, 3], "f", "rank roundings constants"),
    "note_ceiling": Signature([2], "f", "limit"),
    "note_uncovered": Signature([1], "f", "kernel_name"),
    "note_nan": Signature([2], "f"),
    "note_saturated": Signature([1], "f"),
}
SIGNATURES = {op: signature for ops, signature in _ROWS.items() for op in ops.split()}


def require_valid(op: str, operands: Sequence[Node], attributes: Attributes) -> None:
    """After this, the op's shape rule is safe to run, and what it says holds."""
    if op not in SIGNATURES:
        raise InputError(f"the op {_brief(op)} is not one that a file can hold")
    signature, shapes = SIGNATURES[op], [operand.shape for operand in operands]
    if len(operands) not in signature.operands:
        raise InputError(f"it cannot take {len(operands)} operands")
    if sorted(attributes) != (names := sorted(signature.attributes.split())):
        raise InputError(f"its attributes must be {names}, not {_brief(sorted(attributes))}")
    for name, value in attributes.items():
        if not _ATTRIBUTES[name](value):
            raise InputError(f"the attribute '{name}' cannot be {_brief(value)}")
    dtype = np.dtype(operands[0].dtype)
    if dtype.kind not in signature.kinds:
        raise InputError(f"it does not apply to {dtype}")
    if op == "reinterpret":
        target = np.dtype(attributes["to"])
        if target.itemsize != dtype.itemsize or target.kind not in signature.kinds:
            raise InputError(f"the bits of {dtype} cannot be read as {target}")
    require_shape(attributes.get("shape", ()))
    if not signature.fits(shapes, attributes):
        listed = ", ".join(str(list(shape)) for shape in shapes[:5])
        raise InputError(f"{_brief(dict(attributes))} does not fit operands of shape {listed}")
    require_shape(OPS[op].shape(shapes, attributes))


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
