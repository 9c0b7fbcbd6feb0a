"""Our own file for a graph. docs/interop.md describes the format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, write_bytes
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.formats._checked import CheckedBuilder
from torchlean.formats._container import as_pairs, pack, unpack
from torchlean.formats._validation import is_storable, require_valid
from torchlean.ir._graph import CONSTANT, INPUT, Graph, Node, graph_digest, whole_digest
from torchlean.ops._signature import TYPES

KIND, VERSION = "graph", 2

_FIELDS = {INPUT: {"shape", "dtype"}, CONSTANT: {"dtype"}}
_COMPUTED_FIELDS = {"inputs", "attributes"}


def write_graph(graph: Graph, path: FilePath) -> None:
    with located(path):
        data = packed_graph(graph)
    write_bytes(path, data)


def packed_graph(graph: Graph) -> bytes:
    entries = [_entry(graph, index) for index in range(len(graph.nodes))]
    tables = {str(index): as_pairs(value) for index, value in graph.values.items()}
    header = {"nodes": entries, "outputs": graph.outputs, **_digests(graph)}
    _rebuilt(tables, header)  # so that no file is written that cannot be read
    # Only notes need the second version, so earlier releases can read any other graph.
    return pack(KIND, VERSION if "notes" in header else 1, tables, header)


def _digests(graph: Graph) -> dict[str, str]:
    has_notes = any(node._is_note for node in graph.nodes)
    return {"digest": graph_digest(graph), **({"notes": whole_digest(graph)} if has_notes else {})}


def _entry(graph: Graph, index: int) -> dict[str, Any]:
    node = graph.nodes[index]
    fields = {field: getattr(node, field) for field in _FIELDS.get(node.op, _COMPUTED_FIELDS)}
    if node.inputs:
        fields["attributes"] = dict(node.attributes)
        if not is_storable(node.op):
            raise InputError(f"node '{node.name or index}' ({node.op}): it cannot be saved")
    return {"op": node.op, "name": node.name, **dict(sorted(fields.items()))}


def read_graph(path: FilePath) -> Graph:
    data = read_bytes(path)
    with located(path):
        return unpacked_graph(data)


def unpacked_graph(data: bytes) -> Graph:
    return _rebuilt(*unpack(KIND, VERSION, data))


def _rebuilt(tables: Mapping[str, Array], header: Mapping[str, Any]) -> Graph:
    """No shape or type of a computed node is stored: each follows from the op's own rules."""
    entries, outputs = (_with_tuples(header.get(name)) for name in ("nodes", "outputs"))
    if type(entries) is not tuple:
        raise InputError("a damaged graph: its nodes are not a list")
    builder = CheckedBuilder()
    for index, entry in enumerate(ticking(entries)):
        known = type(entry) is dict and type(entry.get("op")) is str
        if not known or not (entry["op"] in _FIELDS or is_storable(entry["op"])):
            raise InputError(f"node {index}: its op is not one that this torchlean knows")
        with located(f"node {index} ({entry['op']})"):
            _add(builder, entry, tables.get(str(index)))
    if set(tables) != set(map(str, builder.values)):
        raise InputError("a damaged graph: it has tensors that belong to no constant")
    with located("the outputs"):
        graph = builder.finish(_earlier(outputs, builder.nodes))
    if _digests(graph) != {key: header[key] for key in ("digest", "notes") if key in header}:
        raise InputError("a damaged graph: it does not match its digest")
    return graph


def _add(builder: CheckedBuilder, entry: dict[str, Any], table: Array | None) -> None:
    op = entry["op"]
    _require_fields(entry, {"op", "name", *_FIELDS.get(op, _COMPUTED_FIELDS)})
    name = entry["name"]
    if type(name) is not str:
        raise InputError("its name is not a string")
    if op in _FIELDS and entry["dtype"] not in TYPES:
        raise InputError(f"its type is not one of {', '.join(TYPES)}")
    if op == INPUT:
        builder.input(entry["shape"], name, entry["dtype"])
    elif op == CONSTANT:
        builder.constant(_value(table, np.dtype(entry["dtype"])), name)
    else:
        inputs, attributes = _earlier(entry["inputs"], builder.nodes), entry["attributes"]
        if type(attributes) is not dict:
            raise InputError("its attributes are not an object")
        # Before they become keywords, which could clash with the builder's own.
        require_valid(op, [builder.nodes[index] for index in inputs], attributes)
        if builder.folds(op, inputs):
            # Folding it would let a small file fill the memory.
            raise InputError("it only moves constants, and must be stored as a constant")
        builder.apply(op, inputs, name, **attributes)


def _value(table: Array | None, dtype: np.dtype) -> Array:
    if table is None:
        raise InputError("its tensor is missing")
    if dtype.kind == "c" and table.shape[-1:] == (2,) and table.dtype == np.finfo(dtype).dtype:
        return table.view(dtype)[..., 0]
    if table.dtype != dtype:
        raise InputError(f"its tensor holds {table.dtype}, not {dtype}")
    return table


def _earlier(ids: Any, nodes: list[Node]) -> tuple[int, ...]:
    if type(ids) is not tuple or not all(type(i) is int and 0 <= i < len(nodes) for i in ids):
        raise InputError("expected a list of the numbers of earlier nodes")
    return ids


def _require_fields(entry: Any, fields: set[str]) -> None:
    if type(entry) is not dict or set(entry) != fields:
        raise InputError(f"expected exactly the fields {', '.join(sorted(fields))}")


def _with_tuples(item: Any) -> Any:
    if type(item) is dict:
        return {key: _with_tuples(value) for key, value in item.items()}
    return tuple(map(_with_tuples, item)) if type(item) in (list, tuple) else item
