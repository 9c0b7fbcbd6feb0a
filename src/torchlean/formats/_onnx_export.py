"""Writing a Graph as an ONNX model."""

from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath, write_bytes
from torchlean.formats._onnx_proto import make_tensor, messages, type_code
from torchlean.formats._onnx_rewriting import for_onnx
from torchlean.formats._onnx_writers import WRITERS, Site
from torchlean.formats._rewriting import Names, lowered
from torchlean.ir._graph import Graph, Node

OPSET, IR_VERSION = 20, 9

_MOST_WEIGHT_BYTES = 2_100_000_000  # a protocol buffer ends at 2³¹


def write_onnx(graph: Graph, path: FilePath) -> None:
    with located(path):
        data = format_onnx(graph)
    write_bytes(path, data)


def format_onnx(graph: Graph) -> bytes:
    graph = lowered(graph, for_onnx)
    if sum(value.nbytes for value in graph.values.values()) > _MOST_WEIGHT_BYTES:
        raise InputError("the weights exceed the 2 GB of one ONNX file; save it as .graph")
    model = messages().ModelProto(ir_version=IR_VERSION, producer_name="torchlean")
    model.opset_import.add(domain="", version=OPSET)
    proto, names = model.graph, Names()
    proto.name = "model"
    tensors, outputs = _tensor_names(graph, names)
    for index, node in enumerate(graph.nodes):
        with located(f"node '{node.name or index}' ({node.op})"):
            if index in graph.values:
                proto.initializer.append(make_tensor(graph.values[index], tensors[index]))
            elif not node.inputs:
                _declare(proto.input, tensors[index], node)
            else:
                WRITERS[node.op](Site(proto, names, graph, tensors, index))
                result = proto.node[-1]
                result.name = result.output[0] = tensors[index]
                if index in graph.outputs:
                    result.output[0] = tensors[index] = outputs[graph.outputs.index(index)]
    for index, name in zip(graph.outputs, outputs, strict=True):
        if tensors[index] != name:
            proto.node.add(op_type="Identity", name=name, input=[tensors[index]], output=[name])
        _declare(proto.output, name, graph.nodes[index])
    _drop_unread(proto)
    return bytes(model.SerializeToString())


def _tensor_names(graph: Graph, names: Names) -> tuple[list[str], list[str]]:
    """For each node, and for each output. Inputs and parameters choose first."""
    nodes = graph.nodes
    order = sorted(range(len(nodes)), key=lambda i: (not nodes[i].name, bool(nodes[i].inputs)))
    claimed = {i: names.claim(nodes[i].name or f"{nodes[i].op}_{i}") for i in order}
    numbers = range(len(graph.outputs)) if graph.outputs[1:] else [""]
    return [claimed[i] for i in range(len(nodes))], [names.claim(f"output{n}") for n in numbers]


def _declare(values: Any, name: str, node: Node) -> None:
    if not node.size:
        raise InputError(f"'{name}' has no elements, which readers take for an unknown size")
    declared = values.add(name=name).type.tensor_type
    declared.elem_type = type_code(node.dtype)
    declared.shape.SetInParent()
    for size in node.shape:
        declared.shape.dim.add(dim_value=size)


def _drop_unread(proto: Any) -> None:
    """Not, And and Or leave their `where`'s constants behind, and runtimes warn of those."""
    read = {name for node in proto.node for name in node.input}
    for position in reversed(range(len(proto.initializer))):
        if proto.initializer[position].name not in read:
            del proto.initializer[position]
