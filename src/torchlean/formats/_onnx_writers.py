"""How each of our ops becomes ONNX's. The readers undo this, node for node where they can."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.formats._onnx_proto import BFLOAT16, DETACHED, make_attribute, make_tensor, type_code
from torchlean.formats._rewriting import Names, connective, padding_of, unreached
from torchlean.ir._graph import Graph
from torchlean.ops._indexing import as_slices
from torchlean.ops._op import OPS


class Site:
    """One of our nodes being written. The last ONNX node that it adds gives its result."""

    def __init__(
        self, proto: Any, names: Names, graph: Graph, tensors: Sequence[str], index: int
    ) -> None:
        self._proto, self._names, self._stem = proto, names, tensors[index]
        self.graph, self.tensors, self.node = graph, tensors, graph.nodes[index]
        self.inputs = [tensors[parent] for parent in self.node.inputs]

    def __getitem__(self, attribute: str) -> Any:
        return self.node.attributes[attribute]

    def shape(self, position: int = 0) -> Shape:
        return self.graph.nodes[self.node.inputs[position]].shape

    def add(self, op: str, *inputs: str | Sequence[int] | Array, **attributes: Any) -> str:
        """An input is a tensor's name, or integers."""
        names = [item if isinstance(item, str) else self._integers(item) for item in inputs]
        result = self._names.claim(f"{self._stem}/{op}")
        added = self._proto.node.add(op_type=op, name=result, input=names, output=[result])
        added.attribute.extend(make_attribute(*item) for item in attributes.items())
        if self.node.op == "detach":
            added.doc_string = DETACHED
        return result

    def _integers(self, values: Sequence[int] | Array) -> str:
        name = self._names.claim(f"{self._stem}/argument")
        self._proto.initializer.append(make_tensor(np.array(values, np.int64), name))
        return name


Writer: TypeAlias = Callable[[Site], str]


def _direct(op: str, **renamed: str) -> Writer:
    """`renamed` gives, for each of ONNX's attributes, ours."""
    return lambda site: site.add(op, *site.inputs, **{k: site[v] for k, v in renamed.items()})


def _with_argument(op: str, attribute: str) -> Writer:
    return lambda site: site.add(op, *site.inputs, site[attribute])


def _where(site: Site) -> str:
    if found := connective(site.graph, site.node.inputs):
        return site.add(found[0].title(), *(site.tensors[index] for index in found[1]))
    return site.add("Where", *site.inputs)


def _gemm(site: Site) -> str:
    scales = {name: float(site[name]) for name in ("alpha", "beta")}
    swaps = {"transA": site["transpose_a"], "transB": site["transpose_b"]}
    return site.add("Gemm", *site.inputs, **scales, **swaps)


def _floor_divide(site: Site) -> str:
    multiple = site.add("Sub", site.inputs[0], site.add("Mod", *site.inputs))
    return site.add("Div", multiple, site.inputs[1])


def _slice(site: Site) -> str:
    rows = []
    for axis, (size, part) in enumerate(zip(site.shape(), as_slices(site["ranges"]), strict=True)):
        if range(size)[part] != range(size):
            rows.append(
                (part.start, -size - 1 if part.stop is None else part.stop, axis, part.step)
            )
    if not rows:
        return site.add("Identity", *site.inputs)
    return site.add("Slice", *site.inputs, *zip(*rows, strict=True))


def _take(site: Site) -> str:
    indices = np.reshape(site["indices"], site["index_shape"])
    return site.add("Gather", *site.inputs, indices, axis=site["axis"])


def _indices(site: Site, *shape: int) -> str:
    indices = site.inputs[1]
    if site.graph.nodes[site.node.inputs[1]].dtype != "int64":
        indices = site.add("Cast", indices, to=type_code("int64"))
    return site.add("Reshape", indices, shape)


def _gather(site: Site) -> str:
    batch, count, _ = site.node.shape
    if batch == 1 and site.node.inputs[1] not in site.graph.values:
        # An embedding, in the form that every runtime knows.
        return site.add("Gather", site.inputs[0], _indices(site, count), axis=1)
    return site.add("GatherND", site.inputs[0], _indices(site, batch, count, 1), batch_dims=1)


def _scatter_add(site: Site) -> str:
    zeros = site.add("ConstantOfShape", site.node.shape, value=np.zeros(1, site.node.dtype))
    indices = site.add("Expand", _indices(site, *site.shape(1), 1), site.shape())
    return site.add("ScatterElements", zeros, indices, site.inputs[0], axis=1, reduction="add")


def _pads(pairs: Sequence[tuple[int, int]]) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in pairs]


def _windowed(site: Site, op: str, kernel: Shape, **attributes: Any) -> str:
    steps = {"strides": site["stride"], "dilations": site["dilation"]}
    pads = _pads(site["padding"])
    return site.add(op, *site.inputs, kernel_shape=kernel, pads=pads, **steps, **attributes)


def _conv_transpose(site: Site) -> str:
    kernel = site.shape(1)[2:]
    extra = unreached(kernel, site.node.attributes)
    return _windowed(site, "ConvTranspose", kernel, group=site["groups"], output_padding=extra)


def _with_codes(op: str) -> Writer:
    def write(site: Site) -> str:
        x, *parameters = site.inputs
        axis = quantised_axis(site.node.shape, site.shape(1), site.shape(2))
        if not site.shape(1):
            return site.add(op, x, *parameters)
        return site.add(op, x, *(site.add("Reshape", item, [-1]) for item in parameters), axis=axis)

    return write


def quantised_axis(shape: Shape, scale: Shape, zero: Shape) -> int | None:
    """That along which the scale and the zero point vary, if ONNX can say so."""
    fits = scale == zero and len(scale) <= len(shape) and set(scale[1:]) <= {1}
    return (
        len(shape) - len(scale) if fits and (not scale or scale[0] == shape[-len(scale)]) else None
    )


WRITERS: dict[str, Writer] = {
    **{name: _direct(op.onnx) for name, op in OPS.items() if op.onnx},
    "argmax": lambda s: s.add("ArgMax", *s.inputs, axis=s["axes"][0]),
    "avg_pool": lambda s: _windowed(s, "AveragePool", s["kernel"], count_include_pad=1),
    "batch_norm": lambda s: s.add("BatchNormalization", *s.inputs, epsilon=float(s["eps"])),
    "broadcast": _with_argument("Expand", "shape"),
    "cast": lambda s: s.add("Cast", *s.inputs, to=type_code(s["to"])),
    "clamp_max": lambda s: s.add("Clip", s.inputs[0], "", s.inputs[1]),
    "clamp_min": _direct("Clip"),
    "concat": _direct("Concat", axis="axis"),
    "conv": lambda s: _windowed(s, "Conv", s.shape(1)[2:], group=s["groups"]),
    "conv_transpose": _conv_transpose,
    "dequantize": _with_codes("DequantizeLinear"),
    "quantize": _with_codes("QuantizeLinear"),
    "round_to_bfloat16": lambda s: s.add("Cast", s.add("Cast", *s.inputs, to=BFLOAT16), to=1),
    "detach": _direct("Identity"),
    "elu": lambda s: s.add("Elu", *s.inputs, alpha=float(s["alpha"])),
    "floor_divide": _floor_divide,
    "gather": _gather,
    "gelu": _direct("Gelu", approximate="approximate"),
    "gemm": _gemm,
    "leaky_relu": lambda s: s.add("LeakyRelu", *s.inputs, alpha=float(s["alpha"])),
    "log_softmax": _direct("LogSoftmax", axis="axis"),
    "max": _with_argument("ReduceMax", "axes"),
    "max_pool": lambda s: _windowed(s, "MaxPool", s["kernel"]),
    "mean": _with_argument("ReduceMean", "axes"),
    "normalize": lambda s: s.add(
        "LayerNormalization", *s.inputs, axis=s["axes"][0], epsilon=float(s["eps"])
    ),
    "note_nan": lambda s: s.add("Sign", s.inputs[1]),
    "note_saturated": _direct("Clip"),
    "place": lambda s: s.add("Pad", s.inputs[0], _pads(padding_of(s.node.attributes)), s.inputs[1]),
    "remainder": lambda s: s.add("Mod", *s.inputs, fmod=s.node.dtype.startswith("float")),
    "reshape": _with_argument("Reshape", "shape"),
    "scatter_add": _scatter_add,
    "slice": _slice,
    "softmax": _direct("Softmax", axis="axis"),
    "sum": _with_argument("ReduceSum", "axes"),
    "take": _take,
    "transpose": _direct("Transpose", perm="axes"),
    "where": _where,
}
