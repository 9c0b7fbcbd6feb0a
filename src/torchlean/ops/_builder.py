"""Building a well-shaped graph, node by node."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from torchlean._errors import InputError, located
from torchlean._meter import tick, ticking
from torchlean._types import Array, Shape
from torchlean.ir._graph import CONSTANT, INPUT, Graph, Node
from torchlean.ops._op import OPS
from torchlean.ops._value import Value
from torchlean.storage._scalars import DType, convert, type_name


def is_frozen(value: Array) -> bool:
    """Whether a graph can hold it without a copy."""
    return not value.flags.writeable and value.flags.c_contiguous


class GraphBuilder:
    """Layout ops on constants are folded. Float arithmetic never is: it would hide a rounding."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.values: dict[int, Array] = {}

    def input(self, shape: Shape, name: str = "", dtype: str = "float32") -> int:
        return self._append(Node(INPUT, (), shape, dtype=dtype, name=name))

    def constant(self, value: Array, name: str = "") -> int:
        self.values[len(self.nodes)] = value if is_frozen(value) else np.array(value, order="C")
        return self._append(Node(CONSTANT, (), value.shape, dtype=value.dtype.name, name=name))

    def folds(self, op: str, inputs: Sequence[int]) -> bool:
        return OPS[op].moves_only and all(index in self.values for index in inputs)

    def apply(self, op_name: str, inputs: Sequence[int], name: str = "", **attributes: Any) -> int:
        op = OPS[op_name]
        shape = op.shape([self.nodes[index].shape for index in inputs], attributes)
        dtype = op.dtype([np.dtype(self.nodes[index].dtype) for index in inputs], attributes)
        if self.folds(op_name, inputs):
            folded = op.evaluate([self.values[index] for index in inputs], attributes)
            return self.constant(np.asarray(folded), name or self.nodes[inputs[0]].name)
        if 0 in shape:
            raise InputError(f"its result, of shape {list(shape)}, has no elements")
        return self._append(Node(op_name, tuple(inputs), shape, attributes, type_name(dtype), name))

    def inline(self, graph: Graph, inputs: Sequence[int]) -> list[int]:
        """Add the nodes of `graph`, with these in place of its inputs. Returns its outputs."""
        new = dict(zip(graph.inputs, inputs, strict=True))
        for index, node in enumerate(ticking(graph.nodes)):
            with located(graph._label(index)):
                if node.op == CONSTANT:
                    new[index] = self.constant(graph.values[index], node.name)
                elif node.op != INPUT:
                    operands = [new[parent] for parent in node.inputs]
                    new[index] = self.apply(node.op, operands, node.name, **node.attributes)
        return [new[index] for index in graph.outputs]

    def finish(self, outputs: Sequence[int]) -> Graph:
        """Keeps the inputs and what the outputs depend on, in an order fixed by the structure."""
        order = {index: None for index, node in enumerate(self.nodes) if node.op == INPUT}
        stack = list(reversed(outputs))
        while stack:
            tick()
            missing = [parent for parent in self.nodes[stack[-1]].inputs if parent not in order]
            if missing:
                stack.extend(reversed(missing))
            else:
                order.setdefault(stack.pop())
        new = {old: index for index, old in enumerate(order)}
        nodes = (self.nodes[old] for old in ticking(order))
        return Graph(
            tuple(replace(node, inputs=tuple(new[i] for i in node.inputs)) for node in nodes),
            tuple(new[index] for index in outputs),
            {new[old]: value for old, value in self.values.items() if old in new},
        )

    def _append(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


class Symbol(Value):
    """A node of a graph being built. Each op applied to it adds another."""

    __slots__ = ("builder", "dtype", "index", "shape")

    def __init__(self, builder: GraphBuilder, index: int) -> None:
        self.builder, self.index = builder, index
        self.shape, self.dtype = builder.nodes[index].shape, np.dtype(builder.nodes[index].dtype)

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Self:
        inputs = [operand.index for operand in operands]
        return type(self)(self.builder, self.builder.apply(op, inputs, **attributes))

    def _constant(self, values: Any, dtype: DType) -> Self:
        return type(self)(self.builder, self.builder.constant(convert(values, dtype)))
