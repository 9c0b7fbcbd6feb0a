from collections.abc import Sequence

from torchlean.backends._native._engine import Foreign, run_native
from torchlean.backends._plan import Plan
from torchlean.ir._graph import Graph
from torchlean.ops._registry import OPS
from torchlean.storage._storage import Storage, adopt


class Interpreted(Plan):
    def __init__(self, graph: Graph, carried: int, foreign: Foreign) -> None:
        self._foreign = foreign
        self._graph, self._carried = graph, carried

    def load(self, state: Sequence[Storage]) -> None:
        self._state = self._next = list(state)

    def run(self, inputs: Sequence[Storage]) -> list[Storage]:
        graph = self._graph
        values = dict(zip(graph.inputs, [*self._state, *inputs], strict=True))
        values |= {i: adopt(v.reshape(-1), v.dtype) for i, v in graph.values.items()}
        for index, node in enumerate(graph.nodes):
            if index not in values:
                arrays = [values[p]._elements().reshape(graph.nodes[p].shape) for p in node.inputs]
                made = run_native(OPS[node.op], arrays, node.attributes, self._foreign)
                values[index] = adopt(made.reshape(-1), made.dtype)
        outputs = [values[index] for index in graph.outputs]
        self._next = outputs[: self._carried]
        return outputs[self._carried :]

    def commit(self) -> None:
        self._state = self._next

    def state(self) -> list[Storage]:
        return self._state
