"""Building a well-shaped graph, node by node."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ir._graph import CONSTANT, INPUT, Graph, Node
from torchlean.ops._registry import OPS


class GraphBuilder:
    """Layout ops on constants are folded. Float arithmetic never is: it would hide a rounding."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.values: dict[int, Array] = {}

    def input(self, shape: Shape, name: str = "") -> int:
        return self._append(Node(INPUT, (), shape, name=name))

    def constant(self, value: Array, name: str = "") -> int:
        self.values[len(self.nodes)] = np.array(value, order="C")
        return self._append(Node(CONSTANT, (), value.shape, dtype=value.dtype.name, name=name))

    def apply(self, op_name: str, inputs: Sequence[int], name: str = "", **attributes: Any) -> int:
        op = OPS[op_name]
        shape = op.shape([self.nodes[index].shape for index in inputs], attributes)
        if op.moves_only and all(index in self.values for index in inputs):
            return self.constant(op.evaluate([self.values[i] for i in inputs], attributes), name)
        for index in inputs:
            self._require_float32(index)
        if 0 in shape:
            raise InputError(f"its result, of shape {list(shape)}, has no elements")
        return self._append(Node(op_name, tuple(inputs), shape, attributes, name=name))

    def finish(self, outputs: Sequence[int]) -> Graph:
        """Keeps the inputs and what the outputs depend on, in an order fixed by the structure."""
        for index in outputs:
            self._require_float32(index)
        order = {index: None for index, node in enumerate(self.nodes) if node.op == INPUT}
        stack = list(reversed(outputs))
        while stack:
            missing = [parent for parent in self.nodes[stack[-1]].inputs if parent not in order]
            if missing:
                stack.extend(reversed(missing))
            else:
                order.setdefault(stack.pop())
        new = {old: index for index, old in enumerate(order)}
        nodes = (self.nodes[old] for old in order)
        return Graph(
            tuple(replace(node, inputs=tuple(new[i] for i in node.inputs)) for node in nodes),
            tuple(new[index] for index in outputs),
            {new[old]: value for old, value in self.values.items() if old in new},
        )

    def _append(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _require_float32(self, index: int) -> None:
        node = self.nodes[index]
        if node.dtype != "float32":
            raise InputError(f"'{node.name}' has type {node.dtype}; only float32 is supported")
        if index in self.values and not np.isfinite(self.values[index]).all():
            kind = "NaN" if np.isnan(self.values[index]).any() else "infinite"
            raise InputError(f"the constant '{node.name}' holds {kind} values")
