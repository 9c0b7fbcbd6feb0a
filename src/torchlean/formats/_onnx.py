"""Reading an ONNX model into a Graph."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._types import Shape
from torchlean.formats._onnx_call import Call, OnnxBuilder
from torchlean.formats._onnx_ops import READERS
from torchlean.formats._onnx_proto import attribute_value, element_type, parse_model, tensor_value
from torchlean.ir._graph import Graph

_DOMAINS = ("", "ai.onnx")


def read_onnx(path: FilePath, hidden: Sequence[str] = ()) -> Graph:
    """The tensors named in `hidden` become more outputs."""
    data = read_bytes(path)
    with located(path):
        return parse_onnx(data, Path(path).parent, hidden)


def parse_onnx(data: bytes, folder: Path | None = None, hidden: Sequence[str] = ()) -> Graph:
    model = parse_model(data)
    for name in hidden:
        model.graph.output.add(name=name)
    proto, builder = model.graph, OnnxBuilder()
    opset = max((o.version for o in model.opset_import if o.domain in _DOMAINS), default=1)
    ids: dict[str, int] = {}
    for tensor in proto.initializer:
        with located(f"initializer '{tensor.name}'"):
            if tensor.name in ids:
                raise InputError("it is defined twice")
            ids[tensor.name] = builder.stored(tensor_value(tensor, folder), str(tensor.name))
    # Old exporters list the weights among the inputs.
    inputs = [value for value in proto.input if value.name not in ids]
    if not inputs:
        raise InputError("the model has no input")
    for value in inputs:
        with located(f"input '{value.name}'"):
            declared = value.type.tensor_type
            dtype = element_type(declared.elem_type).name
            ids[value.name] = builder.input(_input_shape(declared), str(value.name), dtype)
    for node in _needed_nodes(proto, ids):
        # Protobuf gives bytes for a name that is not UTF-8.
        builder.reading = str(node.name or node.output[0])
        with located(f"node '{builder.reading}' ({node.op_type})"):
            ids.update(zip(node.output, _read_node(node, opset, builder, ids), strict=False))
    return builder.finish([_lookup(ids, value.name) for value in proto.output])


def _input_shape(tensor_type: Any) -> Shape:
    if not tensor_type.HasField("shape"):
        raise InputError("it has no declared shape")
    # A symbolic dimension counts as 1, as in VNN-LIB.
    return tuple(max(dimension.dim_value, 1) for dimension in tensor_type.shape.dim)


def _needed_nodes(proto: Any, given: dict[str, int]) -> Iterator[Any]:
    """The nodes that the outputs depend on, parents first, whatever their order in the file."""
    nodes = list(proto.node)
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise InputError(f"the tensor '{name}' is defined twice")
            producers[name] = index
    parents: dict[int, list[int]] = {}
    stack = [producers[value.name] for value in proto.output if value.name in producers]
    while stack:
        if (index := stack.pop()) not in parents:
            parents[index] = [producers[name] for name in nodes[index].input if name in producers]
            stack += parents[index]
    try:
        return (nodes[index] for index in list(TopologicalSorter(parents).static_order()))
    except CycleError:
        raise InputError("the graph has a cycle") from None


def _read_node(node: Any, opset: int, builder: OnnxBuilder, ids: dict[str, int]) -> list[int]:
    if node.domain not in _DOMAINS:
        raise InputError(f"the op {node.op_type} of the domain {node.domain} is not supported")
    if node.op_type not in READERS:
        raise InputError(f"the op {node.op_type} is not supported")
    inputs = [_lookup(ids, source) if source else None for source in node.input]
    attributes = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
    call = Call(builder, inputs, attributes, len(node.output), opset, node.doc_string)
    try:
        made = READERS[node.op_type](call)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise InputError(f"its inputs or attributes are malformed: {error}") from None
    return made if isinstance(made, list) else [made]


def _lookup(ids: dict[str, int], name: str) -> int:
    if name not in ids:
        raise InputError(f"the tensor '{name}' is not defined, or is of a kind not supported")
    return ids[name]
