"""Running graphs."""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean.backends._dispatch import compile_graph
from torchlean.ir._graph import Graph, Node
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import type_name
from torchlean.storage._storage import Storage


class Replay:
    """A graph compiled once, under the current profile, with planned buffers.

    Its first inputs are `state`, and its first outputs are the state's next values.
    """

    def __init__(self, graph: Graph, state: Sequence[Tensor] = ()) -> None:
        carried = len(state)
        inputs, outputs = ([graph.nodes[i] for i in ids] for ids in (graph.inputs, graph.outputs))
        self._carried, self._inputs = _outlines(inputs[:carried]), _outlines(inputs[carried:])
        self._outputs = _outlines(outputs[carried:])
        _storages(_outlines(outputs[:carried]), state)
        self.plan = compile_graph(graph, carried)
        self.load(state)

    def load(self, state: Sequence[Tensor]) -> None:
        self.plan.load(_storages(self._carried, state))

    def run(self, *inputs: Tensor) -> list[Tensor]:
        """From the other inputs to the other outputs. The state stays until `commit`."""
        return _tensors(self._outputs, self.plan.run(_storages(self._inputs, inputs)))

    def leading(self, inputs: Sequence[Tensor]) -> list[Storage]:
        """The first few of the other inputs, checked, for a caller that runs `plan` itself."""
        return _storages(self._inputs[: len(inputs)], inputs)

    def commit(self) -> None:
        self.plan.commit()

    def state(self) -> list[Tensor]:
        return _tensors(self._carried, self.plan.state())


def interpret(graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Op by op, so that a tape or a tracer sees each."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    last_reader = {p: index for index, node in enumerate(graph.nodes) for p in node.inputs}
    for index, node in enumerate(graph.nodes):
        if index in graph.values:
            values[index] = Tensor._around(graph.values[index], np.dtype(node.dtype))
        elif node.inputs:
            operands = [values[parent] for parent in node.inputs]
            values[index] = operands[0]._emit(node.op, operands, node.attributes)
            for parent in set(node.inputs).difference(graph.outputs):
                if last_reader[parent] == index:
                    del values[parent]
    return [values[index] for index in graph.outputs]


def _outlines(nodes: Sequence[Node]) -> list[Tensor]:
    return [Tensor(None, node.shape, np.dtype(node.dtype)) for node in nodes]


def _storages(wanted: Sequence[Tensor], given: Sequence[Tensor]) -> list[Storage]:
    # Compiled kernels trust these sizes.
    for outline, item in zip(wanted, given, strict=True):
        if (outline.shape, outline.dtype) != (item.shape, item.dtype):
            expected, found = (f"{type_name(t.dtype)} {list(t.shape)}" for t in (outline, item))
            raise InputError(f"the graph has {expected} where it was given {found}")
    return [item.storage for item in given]


def _tensors(outlines: Sequence[Tensor], storages: Sequence[Storage]) -> list[Tensor]:
    return [Tensor(s, like.shape, like.dtype) for like, s in zip(outlines, storages, strict=True)]
