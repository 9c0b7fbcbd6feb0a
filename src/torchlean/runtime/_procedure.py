"""A function that reads and assigns cells, as a graph that keeps their values between runs."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from torchlean.ir._graph import Graph
from torchlean.runtime._cell import AWAY, Cell, Draft, Keeper, overlaid
from torchlean.runtime._recording import listening, restoring_listeners
from torchlean.runtime._replay import Replay
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trace import Tracer
from torchlean.storage._storage import Storage


class Traced(NamedTuple):
    """The graph takes `written`, `read` and the arguments. It gives `written` and one result."""

    graph: Graph
    written: list[Cell]
    read: list[Cell]

    def same_as(self, other: "Traced") -> bool:
        def outline(traced: Traced) -> tuple[object, ...]:
            graph = traced.graph
            nodes = [(n.op, n.inputs, n.shape, n.dtype, n.attributes) for n in graph.nodes]
            constants = {index: value.tobytes() for index, value in graph.values.items()}
            return nodes, graph.outputs, constants, traced.written, traced.read

        return outline(self) == outline(other)


class _CellsAsInputs(Draft):
    """So that no cell becomes a constant, not even one of a model that only the loss knows."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer
        self.blanks: dict[Cell, Tensor] = {}

    def blank(self, cell: Cell) -> Tensor:
        if cell not in self.blanks:
            self.blanks[cell] = self._tracer.input(Tensor(None, cell.shape, cell.dtype), "")
        return self.blanks[cell]

    def read(self, cell: Cell) -> Tensor:
        return self.values[cell] if cell in self.values else self.blank(cell)


def trace_procedure(function: Callable[..., Tensor], examples: Sequence[Tensor]) -> Traced:
    tracer = Tracer()
    cells = _CellsAsInputs(tracer)
    arguments = [tracer.input(example, "") for example in examples]
    with restoring_listeners(), listening((), tracer), overlaid(cells):
        result = function(*arguments)
    written = list(cells.values)
    read = [cell for cell in cells.blanks if cell not in cells.values]
    inputs = [tracer.node(item) for item in (*map(cells.blank, written + read), *arguments)]
    outputs = [tracer.node(item) for item in (*cells.values.values(), result)]
    return Traced(_as_recorded(tracer, inputs, outputs), written, read)


def _as_recorded(tracer: Tracer, inputs: list[int], outputs: list[int]) -> Graph:
    """In the order that eager code ran in, where a backward pass frees values as it goes."""
    nodes, values = tracer.builder.nodes, tracer.builder.values
    needed = set(outputs)
    for index in reversed(range(len(nodes))):
        if index in needed:
            needed.update(nodes[index].inputs)
    new = {old: at for at, old in enumerate(inputs + sorted(needed.difference(inputs)))}
    return Graph(
        tuple(replace(nodes[old], inputs=tuple(new[i] for i in nodes[old].inputs)) for old in new),
        tuple(new[index] for index in outputs),
        {new[old]: value for old, value in values.items() if old in new},
    )


class Procedure(Keeper):
    """A compiled `Traced`. What it wrote stays in its plan until someone reads one of the cells."""

    def __init__(self, traced: Traced) -> None:
        self._written, self._read = traced.written, traced.read
        self._replay = Replay(traced.graph, [cell.value for cell in self._written])
        self._keeping = self._ahead = False
        self.lock = threading.RLock()
        """Hold it from `run` to `commit`: another thread may be reading the weights."""

    def run(self, arguments: list[Storage]) -> Storage:
        """The arguments have the traced shapes and types. The cells stay until `commit`."""
        if not self._keeping:
            self._keep()
        if self._read:
            arguments = self._replay.leading([cell.value for cell in self._read]) + arguments
        return self._replay.plan.run(arguments)[0]

    def commit(self) -> None:
        self._ahead = True
        self._replay.plan.commit()

    def publish(self) -> None:
        with self.lock:
            if self._ahead:
                for cell, value in zip(self._written, self._replay.state(), strict=True):
                    cell.published = value
                self._ahead = False

    def release(self) -> None:
        with self.lock:
            self.publish()
            self._keeping = False
            for cell in self._written:
                if cell.keeper is self:
                    cell.keeper = None

    def _keep(self) -> None:
        for cell in self._written:
            if cell.keeper is not None:
                cell.keeper.release()
        self._replay.load([cell.value for cell in self._written])
        for cell in self._written:
            cell.keeper = self
        self._ahead = True
        for cell in self._written:
            cell.published = AWAY
        self._keeping = True
