"""Reading an ONNX model into a Graph."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._meter import ticking
from torchlean._types import Array, Shape
from torchlean.formats._onnx_call import Call, OnnxBuilder, Reader
from torchlean.formats._onnx_proto import (
    attribute_value,
    element_type,
    external_file,
    messages,
    parse_model,
    tensor_value,
)
from torchlean.formats._onnx_readers import computes_new_floats, reader_of
from torchlean.formats._onnx_schemas import require_known_opset, require_schema
from torchlean.ir._graph import Graph

_DOMAINS = ("", "ai.onnx")


def read_onnx(path: FilePath, hidden: Sequence[str] = ()) -> Graph:
    """The tensors named in `hidden` become more outputs."""
    model = read_onnx_model(path)
    with located(path):
        return model.graph(hidden=hidden)


def read_onnx_model(path: FilePath) -> "OnnxModel":
    proto = _read_proto(path)
    with located(path):
        return OnnxModel(proto, Path(path).parent)


def _read_proto(path: FilePath) -> Any:
    data = read_bytes(path)
    with located(path):
        return parse_model(data)


def parse_onnx(data: bytes) -> Graph:
    return OnnxModel(parse_model(data), None).graph()


def external_files(path: Path) -> list[Path]:
    """Those that hold its weights."""
    tensors = _read_proto(path).graph.initializer
    return sorted({external_file(t, path.parent) for t in tensors if t.data_location == t.EXTERNAL})


class OnnxModel:
    """A model whose symbolic dimensions are still open."""

    def __init__(self, model: Any, folder: Path | None) -> None:
        self._opset = _opset(model)
        self._weights: dict[str, Array] = {}
        for tensor in ticking(model.graph.initializer):
            with located(f"initializer '{tensor.name}'"):
                if tensor.name in self._weights:
                    raise InputError("it is defined twice")
                self._weights[tensor.name] = tensor_value(tensor, folder)
        model.graph.ClearField("initializer")
        # Old exporters list the weights among the inputs.
        inputs = [value for value in model.graph.input if value.name not in self._weights]
        if not inputs:
            raise InputError("the model has no input")
        self.declared = [_declared_shape(value) for value in inputs]
        """Of each input; a symbolic dimension is None."""
        self._structure = model.graph.SerializeToString()
        self._latest: tuple[Sequence[Shape], Graph] | None = None

    def sized(self, shapes: Sequence[Shape]) -> Graph | None:
        """The graph for inputs of these shapes; None if the model is not made for them."""
        if not all(map(_admits, self.declared, shapes)):
            return None
        if (latest := self._latest) is None or latest[0] != shapes:
            try:
                self._latest = latest = shapes, self.graph(shapes)
            except InputError:
                if self._takes_one_row_only():
                    return None
                raise
        return latest[1]

    def _takes_one_row_only(self) -> bool:
        """Exporters declare an open batch even where a constant inside fixes it at 1."""
        two_rows = [
            tuple(size or 1 + (axis == 0) for axis, size in enumerate(shape))
            for shape in self.declared
        ]
        try:
            self.graph(two_rows)
        except InputError:
            return True
        return False

    def graph(self, shapes: Sequence[Shape] = (), hidden: Sequence[str] = ()) -> Graph:
        """Without `shapes`, a symbolic dimension counts as 1, as in VNN-LIB."""
        proto, builder = messages().GraphProto.FromString(self._structure), OnnxBuilder()
        for name in hidden:
            proto.output.add(name=name)
        ids: dict[str, int] = {}
        for name, weight in ticking(self._weights.items()):
            with located(f"initializer '{name}'"):
                ids[name] = builder.stored(weight, str(name))
        inputs = [value for value in proto.input if value.name not in ids]
        shapes = shapes or [tuple(size or 1 for size in shape) for shape in self.declared]
        for value, shape in zip(inputs, shapes, strict=True):
            with located(f"input '{value.name}'"):
                if value.name in ids:
                    raise InputError("it is defined twice")
                dtype = element_type(value.type.tensor_type.elem_type).name
                ids[value.name] = builder.input(shape, str(value.name), dtype)
        for node in ticking(_needed_nodes(proto, ids)):
            # Protobuf gives bytes for a name that is not UTF-8.
            builder.reading = str(node.name or node.output[0])
            with located(f"node '{builder.reading}' ({node.op_type})"):
                made = _read_node(node, self._opset, builder, ids)
            ids.update(zip(node.output, made, strict=False))
        return builder.finish([_lookup(ids, value.name) for value in proto.output])


def _admits(declared: tuple[int | None, ...], shape: Shape) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(wanted in (None, size) for wanted, size in pairs)


def _opset(model: Any) -> int:
    versions = {entry.version for entry in model.opset_import if entry.domain in _DOMAINS}
    if len(versions) > 1:
        raise InputError(f"it names several opsets: {sorted(versions)}")
    if not versions and model.ir_version >= 3:  # which brought opsets
        raise InputError("it names no opset, so the meaning of its ops is open")
    version = max(versions, default=1)
    require_known_opset(version)
    for function in model.functions:
        if function.domain in _DOMAINS and reader_of(function.name):
            raise InputError(f"it defines an op {function.name} of its own, which is not supported")
    return int(version)


def _declared_shape(value: Any) -> tuple[int | None, ...]:
    tensor_type = value.type.tensor_type
    if not tensor_type.HasField("shape"):
        raise InputError(f"input '{value.name}': it has no declared shape")
    # Some exporters write 0 or −1 for a size that is open.
    return tuple(max(dimension.dim_value, 0) or None for dimension in tensor_type.shape.dim)


def _needed_nodes(proto: Any, given: dict[str, int]) -> Iterator[Any]:
    """The nodes that the outputs depend on, parents first, whatever their order in the file."""
    nodes = list(ticking(proto.node))
    producers: dict[str, int] = {}
    for index, node in enumerate(ticking(nodes)):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise InputError(f"the tensor '{name}' is defined twice")
            producers[name] = index
    sorter, seen = TopologicalSorter[int](), set[int]()
    stack = [producers[value.name] for value in proto.output if value.name in producers]
    for index in ticking(stack):  # which grows
        if index not in seen:
            seen.add(index)
            parents = [producers[name] for name in nodes[index].input if name in producers]
            sorter.add(index, *parents)
            stack += parents
    try:
        yield from (nodes[index] for index in sorter.static_order())
    except CycleError:
        raise InputError("the graph has a cycle") from None


def _read_node(node: Any, opset: int, builder: OnnxBuilder, ids: dict[str, int]) -> list[int]:
    if node.domain not in _DOMAINS:
        raise InputError(f"the op {node.op_type} of the domain {node.domain} is not supported")
    if (read := reader_of(node.op_type)) is None:
        raise InputError(f"the op {node.op_type} is not supported")
    require_schema(node)
    inputs = [_lookup(ids, source) if source else None for source in node.input]
    attributes = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
    call = Call(builder, inputs, attributes, len(node.output), opset, node.doc_string)
    try:
        if call.has(0) and call.dtype() == "float16" and computes_new_floats(node.op_type):
            return _in_float32(read, call)
        return _listed(read(call))
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise InputError(f"its inputs or attributes are malformed: {error}") from None


def _in_float32(read: Reader, call: Call) -> list[int]:
    """As onnxruntime computes on float16: in float32, from one such op to the next."""
    builder = call.builder
    wide = [None if index is None else builder.widened(index) for index in call.inputs]
    return list(map(builder.narrowed, _listed(read(replace(call, inputs=wide)))))


def _listed(made: int | list[int]) -> list[int]:
    return made if isinstance(made, list) else [made]


def _lookup(ids: dict[str, int], name: str) -> int:
    if name not in ids:
        raise InputError(f"the tensor '{name}' is not defined, or is of a kind not supported")
    return ids[name]
