"""A network as a list of nodes."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from torchlean._display import Displayed
from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Array, Shape

INPUT = "input"
CONSTANT = "constant"
NOTE = "note_"
"""How the names of the ops of `ops/_notes.py` start."""


@dataclass(frozen=True, eq=False)
class Node:
    """One tensor. Its id is its position in the graph, and `inputs` are earlier ids."""

    op: str
    inputs: tuple[int, ...]
    shape: Shape
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dtype: str = "float32"
    name: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def _is_note(self) -> bool:
        return self.op.startswith(NOTE)


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Displayed):
    """A network with fixed shapes. `values` holds the array of each constant node, by id.

    A property's X_i and Y_j index the inputs and the outputs, flattened row-major and joined.
    """

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    values: Mapping[int, Array]

    def __post_init__(self) -> None:
        for index, node in enumerate(ticking(self.nodes)):
            if not all(0 <= parent < index for parent in node.inputs):
                raise InputError(f"node {index} ({node.op}) reads a node that is not before it")
            if (node.op == CONSTANT) != (index in self.values):
                raise InputError(f"node {index} ({node.op}): exactly the constants have values")
        for index, value in self.values.items():
            if (value.shape, value.dtype.name) != (
                self.nodes[index].shape,
                self.nodes[index].dtype,
            ):
                raise InputError(f"constant {index} has a value of another shape or type")
            value.setflags(write=False)
        if not self.outputs or not all(0 <= index < len(self.nodes) for index in self.outputs):
            raise InputError("a graph needs at least one output, and each must be a node")

    def __repr__(self) -> str:
        return (
            f"<Graph: {self.input_size} inputs, {self.output_size} outputs, "
            f"{len(self.nodes)} nodes>"
        )

    def _label(self, index: int) -> str:
        """How a message names a node."""
        return f"node '{self.nodes[index].name or index}' ({self.nodes[index].op})"

    @cached_property
    def inputs(self) -> tuple[int, ...]:
        return tuple(index for index, node in enumerate(self.nodes) if node.op == INPUT)

    @property
    def input_size(self) -> int:
        return sum(self.nodes[index].size for index in self.inputs)

    @property
    def output_size(self) -> int:
        return sum(self.nodes[index].size for index in self.outputs)


def without_notes(graph: Graph) -> Graph:
    if not any(node._is_note for node in graph.nodes):
        return graph
    nodes, new = list[Node](), list[int]()
    for node in ticking(graph.nodes):
        if node._is_note:
            new.append(new[node.inputs[0]])
        else:
            new.append(len(nodes))
            nodes.append(replace(node, inputs=tuple(new[parent] for parent in node.inputs)))
    values = {new[index]: value for index, value in graph.values.items()}
    return Graph(tuple(nodes), tuple(new[index] for index in graph.outputs), values)


def graph_digest(graph: Graph) -> str:
    """SHA-256 of what the graph computes, without its names. Stored certificates depend on it."""
    return whole_digest(without_notes(graph))


def whole_digest(graph: Graph) -> str:
    """The same, with its notes."""
    described = (
        json.dumps([n.op, n.inputs, n.shape, n.dtype, dict(n.attributes)], sort_keys=True)
        for n in ticking(graph.nodes)
    )
    digest = hashlib.sha256(f"[[{', '.join(described)}], {json.dumps(graph.outputs)}]".encode())
    for _, value in ticking(sorted(graph.values.items())):
        flat = np.ravel(value.astype(value.dtype.newbyteorder("<"), copy=False))
        digest.update(flat.view(np.uint8).data)
    return digest.hexdigest()
