"""A graph as a runtime's optimiser sees it."""

from collections.abc import Iterator

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.ir._graph import INPUT, Graph
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS


class Structure:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.nodes = graph, graph.nodes
        self.readers: list[list[int]] = [[] for _ in graph.nodes]
        self.is_static: list[bool] = []
        """It depends on no input, so a runtime computes it once and takes it as a constant."""
        for index, node in enumerate(ticking(graph.nodes)):
            self.is_static.append(node.op != INPUT and all(self.is_static[p] for p in node.inputs))
            for parent in set(node.inputs):
                self.readers[parent].append(index)
        self._values = dict(graph.values)

    def kind(self, index: int) -> Kind | None:
        return OPS[self.nodes[index].op].bounded_as if self.nodes[index].inputs else None

    def value(self, index: int) -> Array:
        """Of a static node, in the reference execution."""
        needed, stack = set[int](), [index]
        while stack:
            if (at := stack.pop()) not in self._values and at not in needed:
                needed.add(at)
                stack += self.nodes[at].inputs
        for at in ticking(sorted(needed)):
            operands = [self._values[parent] for parent in self.nodes[at].inputs]
            with np.errstate(all="ignore"):
                found = OPS[self.nodes[at].op].evaluate(operands, self.nodes[at].attributes)
            self._values[at] = np.asarray(found)
        return self._values[index]

    def is_transparent(self, index: int) -> bool:
        """An optimiser may remove it, or move it out of the way."""
        node, kind = self.nodes[index], self.kind(index)
        if kind is None:
            return False
        source = self.nodes[node.inputs[0]]
        converts = kind is Kind.CAST and "float" in node.dtype and "float" in source.dtype
        moves = kind is Kind.LAYOUT and node.size == source.size
        return converts or moves or kind is Kind.BFLOAT16 or node._is_note

    def source(self, index: int) -> int:
        while self.is_transparent(index):
            index = self.nodes[index].inputs[0]
        return index

    def operands(self, index: int) -> list[int]:
        return [self.source(parent) for parent in self.nodes[index].inputs]

    def uses(self, index: int) -> Iterator[int]:
        """The nodes that read it, through transparent ones."""
        stack = [index]
        while stack:
            at = stack.pop()
            for reader in self.readers[at]:
                if not self.is_transparent(reader):
                    yield reader
                elif self.nodes[reader].inputs[0] == at:
                    stack.append(reader)

    def number(self, index: int) -> float | None:
        """If it is static, and one number."""
        is_one = self.is_static[index] and self.nodes[index].size == 1
        return float(self.value(index).item()) if is_one else None
