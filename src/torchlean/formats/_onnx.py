"""Reading an ONNX model into a Graph."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, cast

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._meter import ticking
from torchlean._types import Array, Shape
from torchlean.formats._onnx_call import Call, OnnxBuilder, Reader, Scope
from torchlean.formats._onnx_proto import (
    BFLOAT16,
    STRING,
    attribute_value,
    element_type,
    external_file,
    messages,
    parse_model,
    tensor_value,
)
from torchlean.formats._onnx_readers import computes_new_floats, reader_of
from torchlean.formats._onnx_schemas import domain_of, opsets_of, require_schema
from torchlean.ir._graph import Graph


def read_onnx(path: FilePath, hidden: Sequence[str] = ()) -> Graph:
    """The tensors named in `hidden` become more outputs. A path may carry `dims`."""
    model = read_onnx_model(path)
    with located(path):
        return model.graph(model.shapes(getattr(path, "dims", None)), hidden)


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
        self._opsets = _opsets(model)
        self._functions = {(domain_of(f), f.name, f.overload): f for f in _copies(model.functions)}
        self._bfloat16 = {t.name for t in model.graph.initializer if t.data_type == BFLOAT16}
        self._weights: dict[str, Array] = {}
        for tensor in ticking(model.graph.initializer):
            with located(f"initializer '{tensor.name}'"):
                if tensor.name in self._weights:
                    raise InputError("it is defined twice")
                if tensor.data_type != STRING:
                    self._weights[tensor.name] = tensor_value(tensor, folder)
        model.graph.ClearField("initializer")
        # Old exporters list the weights among the inputs.
        inputs = [value for value in model.graph.input if value.name not in self._weights]
        self.listed = [(str(v.name), self._weights.get(v.name)) for v in model.graph.input]
        """Every input's name, with its default if an initializer gives it one."""
        if not inputs:
            raise InputError("the model has no input")
        self.declared = [_declared_shape(value) for value in inputs]
        """Of each input; a symbolic dimension is None."""
        self.named = [[d.dim_param for d in value.type.tensor_type.shape.dim] for value in inputs]
        """The name of each dimension, if it has one."""
        self._structure = model.graph.SerializeToString()
        self._latest: tuple[Sequence[Shape], Graph] | None = None

    def shapes(self, dims: Mapping[str, int] | None) -> Sequence[Shape]:
        if not dims:
            return ()
        from torchlean.formats._sizes import shapes_with

        return shapes_with(self, dims)

    def admits(self, shapes: Sequence[Shape]) -> bool:
        return all(map(_admits, self.declared, shapes))

    def sized(self, shapes: Sequence[Shape]) -> Graph | None:
        """The graph for inputs of these shapes; None if the model is not made for them."""
        if not self.admits(shapes):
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

    def graph(
        self, shapes: Sequence[Shape] = (), hidden: Sequence[str] = (), freed: Collection[str] = ()
    ) -> Graph:
        """Without `shapes`, a symbolic dimension is 1. `freed` inputs lose their defaults."""
        proto, builder = messages().GraphProto.FromString(self._structure), OnnxBuilder()
        for name in hidden:
            proto.output.add(name=name)
        ids, short = dict[str, int](), set(self._bfloat16)
        for name, weight in ticking(self._weights.items()):
            with located(f"initializer '{name}'"):
                ids |= {} if name in freed else {name: builder.stored(weight, str(name))}
        inputs = [value for value in proto.input if value.name not in ids]
        shapes = shapes or [tuple(size or 1 for size in _declared_shape(item)) for item in inputs]
        for value, shape in zip(inputs, shapes, strict=True):
            with located(f"input '{value.name}'"):
                if value.name in ids:
                    raise InputError("it is defined twice")
                dtype = element_type(value.type.tensor_type.elem_type).name
                ids[value.name] = builder.input(shape, str(value.name), dtype)
                if value.type.tensor_type.elem_type == BFLOAT16:
                    short.add(value.name)
                    ids[value.name] = builder.apply("round_to_bfloat16", [ids[value.name]])
        # A classifier's label may be a string. Its scores say as much.
        numeric = [v.name for v in proto.output if v.type.tensor_type.elem_type != STRING]
        scope = Scope(builder, self._opsets, self._functions, ids, short, _read_nodes)
        outputs = _read_nodes(scope, proto.node, numeric or [value.name for value in proto.output])
        shapes_open = builder.open_shapes
        return builder.finish([shapes_open.closed(i) if i in shapes_open else i for i in outputs])


def _copies(functions: Sequence[Any]) -> list[Any]:
    """So that the model's weights can be freed."""
    return [type(item).FromString(item.SerializeToString()) for item in functions]


def _admits(declared: tuple[int | None, ...], shape: Shape) -> bool:
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(wanted in (None, size) for wanted, size in pairs)


def _opsets(model: Any) -> dict[str, int]:
    found = opsets_of(model)
    is_needed = not found or not all(map(domain_of, model.graph.node))
    if "" not in found and is_needed and model.ir_version >= 3:  # which brought opsets
        raise InputError("it names no opset, so the meaning of its ops is open")
    for function in model.functions:
        if not domain_of(function):
            raise InputError(f"it defines an op {function.name} of its own, which is not supported")
    return found


def _declared_shape(value: Any) -> tuple[int | None, ...]:
    tensor_type = value.type.tensor_type
    if not tensor_type.HasField("shape"):
        raise InputError(f"input '{value.name}': it has no declared shape")
    # Some exporters write 0 or −1 for a size that is open.
    return tuple(max(dimension.dim_value, 0) or None for dimension in tensor_type.shape.dim)


def _read_nodes(scope: Scope, nodes: Sequence[Any], wanted: Sequence[str]) -> list[int]:
    builder = scope.builder
    for node in ticking(_needed_nodes(nodes, wanted, scope.ids)):
        # Protobuf gives bytes for a name that is not UTF-8.
        builder.reading = str(node.name or node.output[0])
        with located(f"node '{builder.reading}' ({node.op_type})"):
            made = _read_node(node, scope)
            if scope.bfloat16 or any(BFLOAT16 in (a.i, a.t.data_type) for a in node.attribute):
                from torchlean.formats._onnx_bfloat16 import results_in_bfloat16

                made = results_in_bfloat16(node, made, builder, scope.bfloat16)
        scope.ids.update(zip(node.output, made, strict=False))
    return [scope.lookup(name) for name in wanted]


def _needed_nodes(
    listed: Sequence[Any], wanted: Sequence[str], given: dict[str, int]
) -> Iterator[Any]:
    """The nodes that the outputs depend on, parents first, whatever their order in the file."""
    nodes = list(ticking(listed))
    producers: dict[str, int] = {}
    for index, node in enumerate(ticking(nodes)):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise InputError(f"the tensor '{name}' is defined twice")
            producers[name] = index
    sorter, seen = TopologicalSorter[int](), set[int]()
    stack = [producers[name] for name in wanted if name in producers]
    for index in ticking(stack):  # which grows
        if index not in seen:
            seen.add(index)
            sources = list(nodes[index].input)
            if nodes[index].op_type in ("If", "Loop"):
                from torchlean.formats._onnx_control import outer_names

                sources += set(outer_names(nodes[index])) - set(nodes[index].output)
            parents = [producers[name] for name in sources if name in producers]
            sorter.add(index, *parents)
            stack += parents
    try:
        yield from (nodes[index] for index in sorter.static_order())
    except CycleError:
        raise InputError("the graph has a cycle") from None


def _read_node(node: Any, scope: Scope) -> list[int]:
    domain = domain_of(node)
    if function := scope.functions.get((domain, node.op_type, node.overload)):
        from torchlean.formats._onnx_control import read_function

        return read_function(scope, function, node)
    if not domain and (read := reader_of(node.op_type)) is not None:
        require_schema(node)
        widens = computes_new_floats(node.op_type)
    else:
        from torchlean.formats._onnx_further import checked_entry

        read, widens, _ = checked_entry(node, domain, scope.opsets.get(domain, 1))
    inputs = [scope.lookup(source) if source else None for source in node.input]
    attributes = {attribute.name: attribute_value(attribute) for attribute in node.attribute}
    call = Call(
        scope, inputs, attributes, len(node.output), scope.opsets.get("", 1), node.doc_string
    )
    try:
        if widens and call.has(0) and call.dtype() == "float16":
            read = partial(_in_float32, read)
        return _listed(_with_open_shapes(node.op_type, call, read))
    except InputError:
        raise
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise InputError(f"its inputs or attributes are malformed: {error}") from None


def _with_open_shapes(op: str, call: Call, read: Reader) -> int | list[int]:
    builder = call.builder
    opens = op == "Slice" and any(
        call.known(at) is None for at in call.inputs[1:3] if at is not None
    )
    if opens and not builder.open_shapes:
        from torchlean.formats._onnx_slices import OpenShapes

        builder.open_shapes = OpenShapes(builder)
    if opens or any(index in builder.open_shapes for index in call.inputs):
        return cast(int, builder.open_shapes.read(op, call, read))
    return read(call)


def _in_float32(read: Reader, call: Call) -> list[int]:
    """As onnxruntime computes on float16: in float32, from one such op to the next."""
    builder = call.builder
    wide = [None if index is None else builder.widened(index) for index in call.inputs]
    return list(map(builder.narrowed, _listed(read(replace(call, inputs=wide)))))


def _listed(made: int | list[int]) -> list[int]:
    return made if isinstance(made, list) else [made]
