"""Each of our ops as a PyTorch expression."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.formats._rewriting import is_padding, padding_of, simplified, unreached
from torchlean.ir._graph import CONSTANT, Node
from torchlean.ops._builder import Symbol
from torchlean.ops._indexing import as_slices
from torchlean.ops._op import OPS, Attributes, Op
from torchlean.storage._scalars import BOOL, INT64


class Line(NamedTuple):
    operands: Sequence[str]
    shapes: Sequence[Shape]
    node: Node
    buffer: Callable[[Array], str]
    """Stores an array with the weights, and gives its name."""


Expression: TypeAlias = Callable[[Line], str]

TAKE_NUMBERS = {
    **dict.fromkeys(["add", "sub", "mul", "div", "pow", "less", "less_equal", "equal"], (1, 0)),
    **dict.fromkeys(["floor_divide", "remainder", "clamp_min", "clamp_max", "place"], (1,)),
    "where": (2, 1),
}
"""The operands of which one may be a Python number."""


def is_number(node: Node) -> bool:
    """A constant that is no parameter, and that a literal holds exactly."""
    plain = node.dtype in ("float32", "float64", "int32", "int64")
    return node.op == CONSTANT and plain and not node.shape and not node.name


def for_torch(op: str, operands: Sequence[Symbol], attributes: Attributes) -> Symbol | None:
    x, *rest = operands
    if op in ("gather", "scatter_add") and rest[0].dtype != INT64:
        return x._op(op, rest[0].to(INT64), **attributes)
    if op == "argmax" and x.dtype == BOOL:
        return x.to(INT64)._op(op, **attributes)
    if op in ("conv", "max_pool", "avg_pool") and not _has_own_padding(op, attributes):
        padded = x._padded(attributes["padding"], -math.inf if op == "max_pool" else 0)
        none = ((0, 0),) * len(attributes["padding"])
        return padded._op(op, *rest, **{**attributes, "padding": none})
    stays = op in EXPRESSIONS and _has_function(op, operands, attributes)
    return None if stays else simplified(op, operands, attributes)


def _has_own_padding(op: str, attributes: Attributes) -> bool:
    pairs = attributes["padding"]
    limits = [math.inf] * len(pairs) if op == "conv" else attributes["kernel"]
    return all(a == b and 2 * a <= limit for (a, b), limit in zip(pairs, limits, strict=True))


def _has_function(op: str, operands: Sequence[Symbol], attributes: Attributes) -> bool:
    x = operands[0]
    if op == "place":
        return is_padding(attributes) and is_number(x.builder.nodes[operands[1].index])
    if op == "normalize":
        return bool(attributes["axes"] == tuple(range(attributes["axes"][0], x.ndim)))
    if op == "batch_norm":
        # PyTorch's has no derivative in the statistics.
        return all(operand.index in x.builder.values for operand in operands[3:])
    if "stride" in attributes:
        rank = len(attributes["stride"])
        undilated = op != "avg_pool" or set(attributes["dilation"]) == {1}
        # avg_pool3d refuses an input smaller than its kernel, even if padded.
        roomy = op != "avg_pool" or np.all(np.array(x.shape[-rank:]) >= attributes["kernel"])
        even = all(before == after for before, after in attributes["padding"])
        return bool(rank <= 3 and x.ndim - rank in (1, 2) and undilated and even and roomy)
    return True


def _form(template: str) -> Expression:
    """`{0}` is the first operand, and `{axis}` that attribute."""
    return lambda line: template.format(*line.operands, **line.node.attributes)


def _gemm(line: Line) -> str:
    (a, b, *bias), given = line.operands, line.node.attributes
    left = f"{a}.T" if given["transpose_a"] else a
    if given["transpose_b"] and given["alpha"] == given["beta"] == 1:
        return f"F.linear({', '.join([left, b, *bias])})"
    right = f"{b}.T" if given["transpose_b"] else b
    if bias:
        scales = f"beta={given['beta']}, alpha={given['alpha']}"
        return f"torch.addmm({bias[0]}, {left}, {right}, {scales})"
    return f"{left} @ {right}" + ("" if given["alpha"] == 1 else f" * {given['alpha']}")


def _slice(line: Line) -> str:
    parts, backwards = [], []
    for axis, part in enumerate(as_slices(line.node.attributes["ranges"])):
        size = line.shapes[0][axis]
        taken = range(size)[part]
        if taken.step < 0:
            taken = taken[::-1]
            backwards.append(axis)
        step = f":{taken.step}" if taken.step > 1 else ""
        parts.append(":" if len(taken) == size else f"{taken[0]}:{taken[-1] + 1}{step}")
    flip = f".flip({backwards})" if backwards else ""
    return f"{line.operands[0]}[{', '.join(parts) or '...'}]{flip}"


def _take(line: Line) -> str:
    given = line.node.attributes
    indices = np.array(given["indices"], np.int64).reshape(given["index_shape"])
    short = indices.ndim < 2 and indices.size <= 16
    key = str(indices.tolist()) if short else line.buffer(indices)
    return f"{line.operands[0]}[{':, ' * given['axis']}{key}]"


def _pad(line: Line) -> str:
    pads = [side for pair in reversed(padding_of(line.node.attributes)) for side in pair]
    return f"F.pad({line.operands[0]}, {pads}, value={line.operands[1]})"


def _gather(line: Line) -> str:
    values, indices = line.operands
    return f"{values}.gather(1, {indices}[..., None].expand({line.node.shape}))"


def _scatter_add(line: Line) -> str:
    values, indices = line.operands
    each = f"{indices}[..., None].expand_as({values})"
    return f"{values}.new_zeros({line.node.shape}).scatter_add(1, {each}, {values})"


def _normalize(line: Line) -> str:
    (x, weight, bias), given = line.operands, line.node.attributes
    shape = line.node.shape[given["axes"][0] :]
    if line.shapes[1] == line.shapes[2] == shape:
        return f"F.layer_norm({x}, {shape}, {weight}, {bias}, {given['eps']})"
    return f"F.layer_norm({x}, {shape}, eps={given['eps']}) * {weight} + {bias}"


def _windowed(line: Line) -> str:
    op, given = line.node.op, line.node.attributes
    options = {name: given[name] for name in ("stride", "dilation", "groups") if name in given}
    options["padding"] = tuple(before for before, _ in given["padding"])
    if op == "conv_transpose":
        options["output_padding"] = unreached(line.shapes[1][2:], given)
    if op.endswith("pool"):
        options = {"kernel_size": given["kernel"], **options}
    defaults = {"dilation": 1, "groups": 1, "padding": 0, "output_padding": 0}
    shown = [f"{k}={v}" for k, v in options.items() if np.any(np.array(v) != defaults.get(k, -1))]
    return f"F.{op}{len(given['stride'])}d({', '.join([*line.operands, *shown])})"


def _same_in_aten(op: Op) -> Expression:
    home = "torch" if op.aten in _IN_TORCH.split() else "torch.ops.aten"
    return lambda line: f"{home}.{op.aten}({', '.join(line.operands)})"


_IN_TORCH = (
    "abs complex conj cos erf exp floor imag log maximum minimum pow real relu sigmoid "
    "sin sqrt tanh"
)
"""ATen's ops that have a shorter name."""
_OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_divide": "//", "remainder": "%"},
    **{"less": "<", "less_equal": "<=", "equal": "==", "shift_left": "<<", "shift_right": ">>"},
    "matmul": "@",
}
EXPRESSIONS: dict[str, Expression] = {
    **{name: _same_in_aten(op) for name, op in OPS.items() if op.aten},
    **{op: _form(f"{{0}} {symbol} {{1}}") for op, symbol in _OPERATORS.items()},
    **dict.fromkeys(["avg_pool", "conv", "conv_transpose", "max_pool"], _windowed),
    "argmax": _form("{0}.argmax({axes[0]}, keepdim=True)"),
    "batch_norm": _form("F.batch_norm({0}, {3}, {4}, {1}, {2}, eps={eps})"),
    "broadcast": _form("{0}.expand({shape})"),
    "cast": _form("{0}.to(torch.{to})"),
    "clamp_max": _form("{0}.clamp(max={1})"),
    "clamp_min": _form("{0}.clamp(min={1})"),
    "concat": lambda line: (
        f"torch.cat([{', '.join(line.operands)}], {line.node.attributes['axis']})"
    ),
    "detach": _form("{0}.detach()"),
    "gather": _gather,
    "gelu": _form('F.gelu({0}, approximate="{approximate}")'),
    "gemm": _gemm,
    "log_softmax": _form("{0}.log_softmax({axis})"),
    "max": _form("{0}.amax({axes}, keepdim=True)"),
    "mean": _form("{0}.mean({axes}, keepdim=True)"),
    "neg": _form("-{0}"),
    "normalize": _normalize,
    "place": _pad,
    "reinterpret": _form("{0}.view(torch.{to})"),
    "reshape": _form("{0}.reshape({shape})"),
    "scatter_add": _scatter_add,
    "slice": _slice,
    "softmax": _form("{0}.softmax({axis})"),
    "softplus": _form("F.softplus({0})"),
    "sum": _form("{0}.sum({axes}, keepdim=True)"),
    "take": _take,
    "transpose": _form("{0}.permute({axes})"),
    "where": _form("torch.where({0}, {1}, {2})"),
}
